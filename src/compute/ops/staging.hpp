#pragma once

#include <functional>
#include <optional>

#include "compute/ops/kernel.hpp"
#include "compute/ops/window.hpp"

namespace gsyn {

/// A device's own copy and fill.
struct Mover {
  std::function<void(const View<const void>&, const View<void>&, Blend)> copy;
  std::function<void(const View<void>&, float, Blend)> fill;
};

/// The tensor that a library is shown in place of an operand: the operand's first `covered` cells, placed at `shift`
/// among zeros.
struct Framing {
  Spatial covered;
  Spatial shift{};
  Spatial space = covered;

  static Framing whole(const Layout& operand) { return {operand.extent.space()}; }
  /// Without the cells that lie past the last window, where they would make room for another.
  static Framing trimmed(const Layout& wide, const Window& window, const Dims& narrow);
  /// Exactly the cells under the windows, with the padding written out.
  static Framing padded(const Layout& wide, const Window& window, const Dims& narrow);

  Dims extent(const Layout& operand) const { return Dims::of(operand.extent.n, space, operand.extent.f); }
};

/// Hands one operand to a library: in place, or through scratch memory in a layout that the library accepts.
class Staging {
 public:
  using Compute = std::function<void(void* result, Blend blend)>;
  enum class Order { nhwc, nchw };

  /// In place. The framing adds no zeros and, for an output, covers the whole operand.
  Staging(const Layout& operand, const Framing& framing);
  /// Through scratch memory that it reserves in `kernel`.
  Staging(const Layout& operand, const Framing& framing, Order order, Kernel& kernel, Mover mover);

  /// In place if the operand is packed in this order, aligned and framed as it is.
  static Staging packed(const Layout& operand, const Framing& framing, Order order, Kernel& kernel, const Mover& mover);
  static Staging packed(const Layout& operand, Order order, Kernel& kernel, const Mover& mover) {
    return packed(operand, Framing::whole(operand), order, kernel, mover);
  }

  /// The layout that the library sees.
  const Layout& layout() const { return seen_; }
  const void* read(const View<const void>& in, const Binding& io) const;
  /// A staged NCHW output is loaded first and `compute` blends into it. A staged NHWC output is overwritten by
  /// `compute`, and blended on the way back.
  void write(const View<void>& out, Blend blend, const Binding& io, const Compute& compute) const;

 private:
  View<void> staged(const Binding& io) const { return {io.scratch + scratch_offset_, seen_}; }
  View<void> staged_part(const Binding& io) const;

  Framing framing_;
  Layout seen_;
  Order order_ = Order::nhwc;
  Index scratch_offset_ = -1;
  Mover mover_;
};

/// A kernel's weights with the outputs innermost, so that the weights of one input are contiguous. They are a packed
/// copy or, where the workspace limit forbids one, the weights as they are given.
class TransposedWeights {
 public:
  /// Sets the kernel's `pack`.
  TransposedWeights(const Signature& signature, const Mover& mover, Kernel& kernel);

  bool packed() const { return packed_.present(); }
  View<const void> in(const Binding& io) const {
    return packed() ? View<const void>{io.packed, packed_} : io.inputs[1];
  }

 private:
  Layout packed_;
};

using Planner = std::function<std::optional<Kernel>(const Signature&)>;

/// Plans a matrix product with `plan_flat`, which is given one packed row for each sample of the input and the output.
std::optional<Kernel> with_flat_operands(const Signature& signature, const Mover& mover, const Planner& plan_flat);

/// Plans `plan_slice` for at most `largest_slice` samples of the first input and output, and runs it over the whole
/// batch.
std::optional<Kernel> in_batch_slices(const Signature& signature, Index largest_slice, const Planner& plan_slice);

/// Plans a kernel that needs packed NHWC weights, which are copied if they are given otherwise.
std::optional<Kernel> with_nhwc_weights(const Signature& signature, const Mover& mover, const Planner& plan);

}  // namespace gsyn
