#pragma once

#include "compute/ops/gemm_input.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {

/// The work that turns activity into a GemmInput, where that is floats or needs padding.
struct Marking {
  View<const float> activity;
  Storage storage = Storage::real;  ///< of what lies there
  Layout source;
  bool padded = false;
  Spatial shift{};
  std::uint32_t* bits = nullptr;
  float* values = nullptr;  ///< set where the padded copy is needed
  Index frame = 0;          ///< of `bits` and `values`, in elements
  Index elements = 0;

  /// Element `i` of the source, where that is the activity itself.
  GSYN_HOST_DEVICE float plain_at(Index step, Index i) const {
    return i < elements ? activity.data()[step * activity.layout.frame + i] : 0;
  }

  /// Where the activity has element `i` of a padded copy, or -1, and how many elements of its cell start there.
  GSYN_HOST_DEVICE std::pair<Index, Index> find_padded(Index step, Index i) const {
    Dims cell = unravel(i, source.extent);
    cell = {cell.n, cell.z - shift[0], cell.y - shift[1], cell.x - shift[2], cell.f};
    const bool exists = i < elements && activity.extent().holds_cell(cell);
    return {exists ? activity.layout.at(cell) + step * activity.layout.frame : -1, source.extent.f - cell.f};
  }

  GSYN_HOST_DEVICE float value_at(Index place) const {
    if (place < 0) return 0;
    return is_packed(storage) ? static_cast<float>(reader().count(place)) : activity.buffer[place];
  }

  /// The word of a padded copy of bits that starts with element `i`.
  GSYN_HOST_DEVICE std::uint32_t padded_word(Index step, Index i) const {
    std::uint32_t word = 0;
    for (Index done = 0; done < Segment::longest;) {
      const auto [place, length] = find_padded(step, i + done);
      if (place >= 0) word |= (reader().bits(place) & Segment::mask_of(length)) << done;
      done += length;
    }
    return word;
  }

  GSYN_HOST_DEVICE PackedReader reader() const {
    return {reinterpret_cast<const std::uint32_t*>(activity.buffer), storage};
  }
};

/// Finds a product's input in the first operand, or makes it in scratch memory.
class GemmSource {
 public:
  /// A frame's length is a multiple of this many elements.
  static constexpr Index frame_unit = 256;

  /// Counts are read in aligned groups.
  static bool can_read(const ImplicitGemm& gemm, Storage storage) {
    return storage != Storage::counts || gemm.groups == 1 || gemm.taps.f % packed_group == 0;
  }
  /// How the kernels find it. A padded copy is made as if from floats.
  static Storage read_as(const ImplicitGemm& gemm, Storage storage) {
    if (!gemm.padded || !is_packed(storage)) return storage;
    return storage == Storage::bits ? Storage::spikes : Storage::real;
  }

  GemmSource(const ImplicitGemm& gemm, const Signature& signature, Kernel& kernel);

  /// What must run before the input is read, if anything.
  std::optional<Marking> marking(const Binding& io) const;
  GemmInput input(const Binding& io) const;

 private:
  Marking shape_;
  Storage storage_;
  Index bits_offset_ = -1;
  Index values_offset_ = -1;
};

}  // namespace gsyn
