#include "files/formats/pvp_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

constexpr Index pvp_bytes_at_once = Index{1} << 20;
constexpr Index sparse_head_bytes = sizeof(double) + sizeof(std::int32_t);

// What is wrong with a file's content, as opposed to a failure to read it, which names the file already.
template <class Action>
auto naming_file(const InputFile& file, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with("cannot read")) throw;
    throw InputError(quote(file.path().string()) + " " + error.what());
  }
}

}  // namespace

PvpReader::PvpReader(const std::filesystem::path& path) : file_(path) {
  naming_file(file_, [this] {
    PvpStamp first;
    header_ = read_pvp_header(file_, 0, first);
    if (header_.has_weights()) {
      count_weight_frames(file_.size());
    } else if (header_.is_sparse()) {
      find_sparse_frames(file_.size());
    } else {
      count_dense_frames(file_.size());
    }
  });
}

void PvpReader::count_dense_frames(Index file_bytes) const {
  const Index data_bytes = file_bytes - header_.header_bytes();
  const Index whole = data_bytes / header_.frame_bytes();
  if (whole == header_.frames && data_bytes % header_.frame_bytes() == 0) return;
  throw InputError(fmt::format("{}: it has {} bytes of data, and {} frames of {} need {:.0f}",
                               whole < header_.frames ? "is cut off" : "is longer than its header says", data_bytes,
                               header_.frames, format_list(std::array{header_.ny, header_.nx, header_.nf}),
                               static_cast<double>(header_.frames) * static_cast<double>(header_.frame_bytes())));
}

// Calls visit(index, value).
template <class Visit>
void PvpReader::for_each_entry(Index frame, const Visit& visit) {
  const Index neurons = header_.frame_values();
  const Index entry_bytes = header_.item_bytes();
  const Index end = sparse_offsets_[frame + 1];
  for (Index at = sparse_offsets_[frame] + sparse_head_bytes; at < end; at += pvp_bytes_at_once) {
    raw_.resize(std::min(pvp_bytes_at_once, end - at));
    file_.read_at(at, raw_);
    for (Index i = 0; i < std::ssize(raw_); i += entry_bytes) {
      const Index index = load_bytes<std::uint32_t>(&raw_[i]);
      if (index >= neurons) {
        throw InputError(
            fmt::format("has neuron index {} in frame {}; expected an index below {}", index, frame, neurons));
      }
      visit(index, header_.kind == PvpHeader::Kind::sparse ? load_bytes<float>(&raw_[i + 4]) : 1.0F);
    }
  }
}

void PvpReader::find_sparse_frames(Index file_bytes) {
  Index at = header_.header_bytes();
  if (header_.frames > (file_bytes - at) / sparse_head_bytes) {
    throw InputError(fmt::format("is cut off: it has {} bytes of data, and {} sparse frames need at least {}",
                                 file_bytes - at, header_.frames, header_.frames * sparse_head_bytes));
  }
  sparse_offsets_.push_back(at);
  for (Index frame = 0; frame < header_.frames; ++frame) {
    std::array<std::byte, sparse_head_bytes> head{};
    if (at + sparse_head_bytes <= file_bytes) file_.read_at(at, head);
    const Index count = load_bytes<std::int32_t>(&head[sizeof(double)]);
    if (count < 0 || count > header_.frame_values()) {
      throw InputError(fmt::format("has {} entries in frame {}; expected from 0 to {}, one for each neuron", count,
                                   frame, header_.frame_values()));
    }
    at += sparse_head_bytes + count * header_.item_bytes();
    if (at > file_bytes) {
      throw InputError(fmt::format("is cut off: it has {} bytes, and {} whole frames of the {} in its header",
                                   file_bytes, frame, header_.frames));
    }
    sparse_offsets_.push_back(at);
    for_each_entry(frame, [](Index, float) {});
  }
  if (at < file_bytes) {
    throw InputError(fmt::format("is longer than its header says: it has {} bytes, and its {} frames end after {}",
                                 file_bytes, header_.frames, at));
  }
}

void PvpReader::count_weight_frames(Index file_bytes) {
  const Index frame_bytes = header_.frame_bytes();
  if (file_bytes % frame_bytes != 0) {
    throw InputError(fmt::format(
        "is cut off{}: it has {} bytes, and each frame of [arbors, patches, nyp, nxp, nfp] = {} needs {}",
        file_bytes < frame_bytes ? "" : ", or its header does not fit its size", file_bytes,
        format_list(std::array{header_.arbors, header_.patches, header_.patch_y, header_.patch_x, header_.patch_f}),
        frame_bytes));
  }
  const Index frames = file_bytes / frame_bytes;
  for (Index frame = 1; frame < frames; ++frame) {
    bool same = false;
    try {
      PvpStamp unused;
      same = read_pvp_header(file_, frame * frame_bytes, unused) == header_;
    } catch (const InputError&) {
      same = false;
    }
    if (!same) {
      throw InputError(fmt::format("has a header that does not fit its frames: expected one like the first at byte {}",
                                   frame * frame_bytes));
    }
  }
  header_.frames = frames;
}

Index PvpReader::frame_offset(Index frame) const {
  if (frame < 0 || frame >= header_.frames) throw std::out_of_range("a .pvp file was asked for a frame that it lacks");
  if (header_.is_sparse()) return sparse_offsets_[frame];
  return (header_.has_weights() ? 0 : header_.header_bytes()) + frame * header_.frame_bytes();
}

PvpStamp PvpReader::stamp(Index frame) const {
  PvpStamp found;
  if (header_.has_weights()) {
    naming_file(file_, [&] { read_pvp_header(file_, frame_offset(frame), found); });
  } else {
    file_.read_at(frame_offset(frame), std::as_writable_bytes(std::span(&found.time, 1)));
  }
  return found;
}

double PvpReader::read(Index frame, float* out) {
  const PvpStamp found = stamp(frame);
  const std::span<float> values(out, header_.frame_values());
  if (header_.has_weights()) {
    read_patches(frame, found, out);
  } else if (header_.is_sparse()) {
    std::ranges::fill(values, 0.0F);
    naming_file(file_, [&] { for_each_entry(frame, [out](Index index, float value) { out[index] = value; }); });
  } else {
    file_.read_at(frame_offset(frame) + Index{sizeof(double)}, std::as_writable_bytes(values));
  }
  return found.time;
}

void PvpReader::read_patches(Index frame, const PvpStamp& range, float* out) {
  const Index values = header_.patch_values();
  const Index patch_bytes = PvpHeader::patch_head_bytes + values * header_.item_bytes();
  const Index patches = header_.arbors * header_.patches;
  const Index patches_at_once = ceil_div(pvp_bytes_at_once, patch_bytes);
  const double span = static_cast<double>(range.most) - range.least;
  for (Index first = 0; first < patches; first += patches_at_once) {
    raw_.resize(std::min(patches_at_once, patches - first) * patch_bytes);
    file_.read_at(frame_offset(frame) + header_.header_bytes() + first * patch_bytes, raw_);
    for (Index at = PvpHeader::patch_head_bytes; at < std::ssize(raw_); at += patch_bytes, out += values) {
      if (!header_.compressed) {
        std::memcpy(out, &raw_[at], values * sizeof(float));
        continue;
      }
      for (Index i = 0; i < values; ++i)
        out[i] = static_cast<float>(range.least + span * std::to_integer<int>(raw_[at + i]) / 255);
    }
  }
}

}  // namespace gsyn
