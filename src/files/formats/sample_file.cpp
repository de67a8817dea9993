#include "files/formats/sample_file.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {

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

}  // namespace gsyn
