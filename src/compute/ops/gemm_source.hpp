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

  /// Element `i` of the source, where that is a padded copy.
  GSYN_HOST_DEVICE float padded_at(Index step, Index i) const {
    if (i >= elements) return 0;
    Dims cell = unravel(i, source.extent);
    cell = {cell.n, cell.z - shift[0], cell.y - shift[1], cell.x - shift[2], cell.f};
    if (!activity.extent().holds_cell(cell)) return 0;
    const Index at = activity.layout.at(cell) + step * activity.layout.frame;
    if (!is_packed(storage)) return activity.buffer[at];
    return static_cast<float>(PackedReader{reinterpret_cast<const std::uint32_t*>(activity.buffer), storage}.count(at));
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
