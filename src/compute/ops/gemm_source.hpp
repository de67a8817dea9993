#pragma once

#include <cstring>

#include "compute/ops/implicit_gemm.hpp"
#include "compute/ops/packed.hpp"

namespace gsyn {

/// A product's input for one block, in the two forms that its kernels read. Both are indexed as ImplicitGemm::source
/// is.
struct GemmInput {
  const std::uint32_t* bits = nullptr;  ///< set for each non-zero element
  Index first_bit = 0;
  Index bit_frame = 0;
  const float* values = nullptr;  ///< null for spikes
  Index value_frame = 0;
  bool of_counts = false;  ///< whether `bits` has a count for each element, and every segment starts on a group

  GSYN_HOST_DEVICE Index bit(Index step, Index element) const { return first_bit + step * bit_frame + element; }

  /// The bits of a segment that starts at bit `at`.
  GSYN_HOST_DEVICE std::uint32_t bits_of(Index at, const Segment& segment) const {
    const std::uint32_t* low = bits + (at >> 5);
    return static_cast<std::uint32_t>((std::uint64_t{low[1]} << 32U | low[0]) >> (at & 31)) & segment.mask;
  }

  /// Writes its counts, 16 to a word, with zeros after its last.
  void read_counts(Index at, const Segment& segment, std::uint64_t* counts) const {
    std::memcpy(counts, bits + (at >> 3), 2 * sizeof(*counts));
    if (segment.mask == ~0U) return;
    const int length = std::popcount(segment.mask);
    if (length < 16) counts[0] &= (std::uint64_t{1} << 4 * length) - 1;
    counts[1] &= (std::uint64_t{1} << 4 * std::max(length - 16, 0)) - 1;
  }
};

/// One of the segments whose inputs are counted to choose a Method. They are spread evenly over a block's steps, rows
/// and segments, so a halo counts as often as it is read.
struct DensitySample {
  static constexpr int count = 1024;

  Index step;
  Dims row;  ///< its `f` is the group
  Index segment;

  GSYN_HOST_DEVICE DensitySample(const ImplicitGemm& gemm, Index steps, Index segments, std::uint32_t number) {
    // Each axis steps by the fraction of another prime's square root.
    const auto along = [number](std::uint32_t fraction, Index length) {
      return static_cast<Index>(std::uint64_t{(number + 1) * fraction} * static_cast<std::uint32_t>(length) >> 32U);
    };
    step = along(0x6A09E667, steps);
    row = {along(0xBB67AE85, gemm.rows.n), along(0x3C6EF372, gemm.rows.z), along(0xA54FF53A, gemm.rows.y),
           along(0x510E527F, gemm.rows.x), along(0x9B05688C, gemm.groups)};
    segment = along(0x5BE0CD19, segments);
  }
};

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
