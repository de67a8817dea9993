#include "files/formats/sample_file.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

// It may work in place. The loop has no exit, so that it is vectorised.
template <class Value>
bool flag_spikes(const Value* values, Index count, Value height, std::uint8_t* out) {
  std::uint8_t others = 0;
  for (Index i = 0; i < count; ++i) {
    const std::uint8_t is_spike = values[i] == height ? 1 : 0;
    others |= is_spike ^ (values[i] != 0 ? 1 : 0);
    out[i] = is_spike;
  }
  return others == 0;
}

}  // namespace

SampleFile::SampleFile(const std::filesystem::path& path, double scale) : scale_(scale) {
  if (!is_pvp(path)) {
    shape_ = npy_.emplace(path, scale).shape();
    return;
  }
  const PvpHeader& header = pvp_.emplace(path).header();
  if (header.has_weights())
    throw InputError(fmt::format("{} holds {}; expected activity", quote(path.string()), header.description()));
  shape_ = {header.frames, header.ny, header.nx, header.nf};
}

void SampleFile::read_values(Index first, Index count, float* out) {
  if (npy_) {
    npy_->read_values(first, count, out);
    return;
  }
  const Index length = pvp_->header().frame_values();
  if (first % length != 0 || count % length != 0) throw std::logic_error("a .pvp file was asked for part of a frame");
  for (Index done = 0; done < count; done += length) pvp_->read((first + done) / length, out + done);
  if (scale_ == 1) return;
  for (float& value : std::span(out, count)) {
    const auto scaled = static_cast<float>(value * scale_);
    overflowed_ = overflowed_ || (std::isinf(scaled) && !std::isinf(value));
    value = scaled;
  }
}

bool SampleFile::read_flags(Index first, Index count, float height, std::uint8_t* out) {
  if (const std::optional<std::uint8_t> byte = npy_ ? npy_->byte_for(height) : std::nullopt) {
    npy_->read_items(first, std::as_writable_bytes(std::span(out, count)));
    // Other bytes can mean the same, as any does for true, so the values have the last word.
    if (flag_spikes(out, count, *byte, out)) return true;
  }
  const Index at_once = round_up(std::min(count, Index{1} << 16), granule());
  values_.resize(std::max(std::ssize(values_), at_once));
  for (Index done = 0; done < count; done += at_once) {
    const Index length = std::min(at_once, count - done);
    read_values(first + done, length, values_.data());
    if (!flag_spikes(values_.data(), length, height, out + done)) return false;
  }
  return true;
}

}  // namespace gsyn
