#include "files/formats/pvp_writer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "core/error.hpp"

namespace gsyn {
namespace {

std::uint8_t compressed_weight(float weight, const PvpStamp& range) {
  const double least = range.least;
  const double level = std::floor(255 * (weight - least) / (range.most - least) + 0.5);
  // A flat frame gives NaN here.
  return level > 0 ? static_cast<std::uint8_t>(std::min(level, 255.0)) : 0;
}

}  // namespace

PvpStamp stamp_of_weights(double time, std::span<const float> frame, std::span<const std::uint8_t> live) {
  PvpStamp stamp{time, std::numeric_limits<float>::infinity(), -std::numeric_limits<float>::infinity()};
  for (std::size_t i = 0; i < frame.size(); ++i) {
    if (!live.empty() && live[i % live.size()] == 0) continue;
    stamp.least = std::min(stamp.least, frame[i]);
    stamp.most = std::max(stamp.most, frame[i]);
  }
  return stamp.least <= stamp.most ? stamp : PvpStamp{time};
}

PvpWriter::PvpWriter(OutputFile file, PvpHeader header, Index frames_so_far) : file_(std::move(file)), header_(header) {
  try {
    check_pvp_extents(header_);
  } catch (const InputError& error) {
    throw InputError(std::string("a .pvp file cannot hold an array that ") + error.what());
  }
  header_.frames = frames_so_far;
  if (file_.kept_bytes() == 0 && !header_.has_weights()) file_.append(format_pvp_header(header_));
  flush();
}

void PvpWriter::require_whole(std::span<const float> frame) const {
  if (std::ssize(frame) != header_.frame_values()) throw std::logic_error("a frame does not fit its .pvp file");
}

void PvpWriter::append(double time, std::span<const float> frame) {
  if (header_.has_weights()) {
    append_weights(time, frame, {});
    return;
  }
  require_whole(frame);
  append_activity(time, frame);
}

void PvpWriter::append_activity(double time, std::span<const float> values) {
  while (!values.empty()) {
    if (taken_ == 0) begin_activity(time);
    const auto part = values.first(std::min(std::ssize(values), header_.frame_values() - taken_));
    if (header_.is_sparse()) {
      for (std::size_t i = 0; i < part.size(); ++i) {
        if (part[i] == 0) continue;
        ++entries_;
        append_bytes(bytes_, static_cast<std::uint32_t>(taken_ + i));
        if (header_.kind == PvpHeader::Kind::sparse) append_bytes(bytes_, part[i]);
      }
    } else {
      file_.append(std::as_bytes(part));
    }
    values = values.subspan(part.size());
    taken_ += std::ssize(part);
    if (taken_ == header_.frame_values()) end_activity();
  }
}

void PvpWriter::begin_activity(double time) {
  if (header_.frames == std::numeric_limits<std::int32_t>::max())
    throw std::runtime_error("a .pvp file cannot count more than 2147483647 frames");
  file_.append(std::as_bytes(std::span(&time, 1)));
  bytes_.clear();
  entries_ = 0;
}

void PvpWriter::end_activity() {
  if (header_.is_sparse()) {
    file_.append(std::as_bytes(std::span(&entries_, 1)));
    file_.append(bytes_);
  }
  taken_ = 0;
  ++header_.frames;
}

void PvpWriter::append_weights(double time, std::span<const float> frame, std::span<const std::uint8_t> live) {
  append_stamped(stamp_of_weights(time, frame, live), frame, live);
}

void PvpWriter::append_stamped(const PvpStamp& stamp, std::span<const float> frame,
                               std::span<const std::uint8_t> live) {
  require_whole(frame);
  if (!header_.has_weights() || (!live.empty() && live.size() * header_.arbors != frame.size()))
    throw std::logic_error("weights do not fit their .pvp file");
  file_.append(format_pvp_header(header_, stamp));
  const auto patch_values = static_cast<std::size_t>(header_.patch_values());
  for (std::size_t first = 0; first < frame.size(); first += patch_values) {
    bytes_.clear();
    append_bytes(bytes_, static_cast<std::uint16_t>(header_.patch_x));
    append_bytes(bytes_, static_cast<std::uint16_t>(header_.patch_y));
    append_bytes(bytes_, std::uint32_t{0});
    const auto flags = live.empty() ? live : live.subspan(first % live.size());
    for (std::size_t i = 0; i < patch_values; ++i) {
      if (!flags.empty() && flags[i] == 0) {
        bytes_.append(header_.item_bytes(), '\0');
      } else if (header_.compressed) {
        append_bytes(bytes_, compressed_weight(frame[first + i], stamp));
      } else {
        append_bytes(bytes_, frame[first + i]);
      }
    }
    file_.append(bytes_);
  }
  ++header_.frames;
}

void PvpWriter::flush() {
  if (header_.has_weights()) {
    file_.flush();
  } else {
    file_.rewrite_start(format_pvp_header(header_));
  }
}

void PvpWriter::close() {
  flush();
  file_.close();
}

}  // namespace gsyn
