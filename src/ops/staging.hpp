#pragma once

#include <functional>
#include <optional>

#include "ops/kernel.hpp"
#include "ops/window.hpp"

namespace gsyn {

/// A device's own copy and fill.
struct Mover {
  std::function<void(const View<const float>&, const View<float>&, Blend)> copy;
  std::function<void(const View<float>&, float, Blend)> fill;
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
  using Compute = std::function<void(float* result, Blend blend)>;
  enum class Order { nhwc, nchw };

  /// In place. The framing adds no zeros and, for an output, covers the whole operand.
  Staging(const Layout& operand, const Framing& framing);
  /// Through scratch memory that it reserves in `kernel`.
  Staging(const Layout& operand, const Framing& framing, Order order, Kernel& kernel, Mover mover);

  /// The layout that the library sees.
  const Layout& layout() const { return seen_; }
  const float* read(const View<const float>& in, const Binding& io) const;
  /// A staged NCHW output is loaded first and `compute` blends into it. A staged NHWC output is overwritten by
  /// `compute`, and blended on the way back.
  void write(const View<float>& out, Blend blend, const Binding& io, const Compute& compute) const;

 private:
  View<float> staged(const Binding& io) const { return {io.scratch_at(scratch_offset_), seen_}; }
  View<float> staged_part(const Binding& io) const;

  Framing framing_;
  Layout seen_;
  Order order_ = Order::nhwc;
  Index scratch_offset_ = -1;
  Mover mover_;
};

/// Makes `kernel` keep its weights as [the rest, outputs], so that the weights of one input are contiguous.
Kernel with_transposed_weights(Kernel kernel, const Signature& signature, const Mover& mover);

using Planner = std::function<std::optional<Kernel>(const Signature&)>;

/// Plans a matrix product with `plan_flat`, which is given one packed row for each sample of the input and the output.
std::optional<Kernel> with_flat_operands(const Signature& signature, const Mover& mover, const Planner& plan_flat);

/// Plans `plan_slice` for at most `largest_slice` samples, and runs it over the whole batch.
std::optional<Kernel> in_batch_slices(const Signature& signature, Index largest_slice, const Planner& plan_slice);

}  // namespace gsyn
