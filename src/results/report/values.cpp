#include "results/report/values.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"
#include "files/formats/pvp_reader.hpp"

namespace gsyn::report {

Values::Values(std::filesystem::path path, std::vector<Index> shape, Index block_length, Read read)
    : path_(std::move(path)),
      shape_(std::move(shape)),
      size_(std::ranges::count(shape_, 0) > 0 ? 0 : checked_count(shape_)),
      block_length_(block_length),
      read_(std::move(read)) {}

Values Values::of_npy(const std::filesystem::path& path) {
  constexpr Index block_length = Index{1} << 14;
  const auto reader = std::make_shared<NpyReader>(path);
  return {path, reader->shape(), block_length,
          [reader](Index first, std::span<float> into) { reader->read_values(first, std::ssize(into), into.data()); }};
}

Values Values::of_pvp(const std::filesystem::path& path) {
  // Its frames are read whole.
  constexpr Index longest_frame = Index{1} << 25;
  const auto reader = std::make_shared<PvpReader>(path);
  const PvpHeader& header = reader->header();
  const Index length = header.frame_values();
  if (length > longest_frame)
    throw InputError(
        fmt::format("{} has frames of {} values; the limit is {}", quote(path.string()), length, longest_frame));
  Values values(path,
                header.has_weights() ? std::vector{header.frames, header.arbors * header.arbor_patches(),
                                                   header.patch_y, header.patch_x, header.patch_f}
                                     : std::vector{header.frames, header.ny, header.nx, header.nf},
                length,
                [reader, length](Index first, std::span<float> into) { reader->read(first / length, into.data()); });
  values.time_of_ = [reader](Index frame) { return reader->stamp(frame).time; };
  return values;
}

void Values::reject(const std::string& expected) const {
  throw InputError(fmt::format("{} has shape {}, expected {}", quote(path_.string()), format_list(shape_), expected));
}

void Values::load(Index index) {
  if (index < 0 || index >= size_) reject(fmt::format("more than {} values", index));
  first_ = index / block_length_ * block_length_;
  block_.resize(std::min(block_length_, size_ - first_));
  read_(first_, block_);
}

}  // namespace gsyn::report
