#include "compute/ops/staging.hpp"

#include <algorithm>

namespace gsyn {
namespace {

Layout flattened(const Layout& layout) {
  Layout rows = Layout::nhwc({layout.extent.n, 1, 1, 1, layout.extent.per_sample()});
  rows.offset = layout.is_nhwc() ? layout.offset : 0;
  return rows;
}

Staging flat_rows(const Layout& operand, Kernel& kernel, const Mover& mover) {
  const Framing framing = Framing::whole(operand);
  return operand.is_nhwc() ? Staging(operand, framing) : Staging(operand, framing, Staging::Order::nhwc, kernel, mover);
}

// A slice's plan holds for every slice, so its offset is given the worst alignment among them.
Signature sliced(Signature signature, Index slice, Index count) {
  for (Layout* layout : {&signature.inputs.front(), &signature.outputs.front()}) {
    *layout = layout->crop_batch(0, count);
    layout->offset |= slice * layout->stride.n;
  }
  return signature;
}

}  // namespace

Framing Framing::trimmed(const Layout& wide, const Window& window, const Dims& narrow) {
  Spatial covered = wide.extent.space();
  for (int axis = 0; axis < spatial_axes; ++axis) {
    const WindowAxis& along = window.axes[axis];
    const Index outputs = narrow.space()[axis];
    if (along.outputs_within(covered[axis] + along.padding) > outputs) {
      covered[axis] = std::max<Index>(along.span(outputs) - along.padding, 1);
    }
  }
  return {covered};
}

Framing Framing::padded(const Layout& wide, const Window& window, const Dims& narrow) {
  Framing framing{wide.extent.space(), window.padding()};
  for (int axis = 0; axis < spatial_axes; ++axis) {
    framing.space[axis] = window.axes[axis].span(narrow.space()[axis]);
    framing.covered[axis] = std::clamp<Index>(framing.space[axis] - framing.shift[axis], 0, framing.covered[axis]);
  }
  return framing;
}

Staging::Staging(const Layout& operand, const Framing& framing)
    : framing_(framing), seen_(operand.crop_space({}, framing.covered)) {}

Staging::Staging(const Layout& operand, const Framing& framing, Order order, Kernel& kernel, Mover mover)
    : framing_(framing),
      seen_(order == Order::nchw ? Layout::nchw(framing.extent(operand), operand.type)
                                 : Layout::nhwc(framing.extent(operand), operand.type)),
      order_(order),
      scratch_offset_(kernel.reserve_scratch(seen_.bytes())),
      mover_(std::move(mover)) {}

Staging Staging::packed(const Layout& operand, const Framing& framing, Order order, Kernel& kernel,
                        const Mover& mover) {
  const bool as_it_is = framing.covered == operand.extent.space() && framing.space == framing.covered;
  if (as_it_is && operand.is_aligned() && (order == Order::nchw ? operand.is_nchw() : operand.is_nhwc()))
    return {operand, framing};
  return {operand, framing, order, kernel, mover};
}

View<void> Staging::staged_part(const Binding& io) const {
  return staged(io).with(seen_.crop_space(framing_.shift, framing_.covered));
}

const void* Staging::read(const View<const void>& in, const Binding& io) const {
  if (scratch_offset_ < 0) return in.data();
  if (framing_.space != framing_.covered) mover_.fill(staged(io), 0, Blend::overwrite());
  mover_.copy(in.with(in.layout.crop_space({}, framing_.covered)), staged_part(io), Blend::overwrite());
  return staged(io).data();
}

void Staging::write(const View<void>& out, Blend blend, const Binding& io, const Compute& compute) const {
  if (scratch_offset_ < 0) return compute(out.data(), blend);
  if (framing_.covered != out.extent().space() && blend.beta != 1) {
    // The cells that no window covers still take their share of beta.
    mover_.fill(out, 0, blend);
    blend.beta = 1;
  }
  const bool accumulates = order_ == Order::nchw;
  if (accumulates && blend.beta != 0) read(out, io);
  compute(staged(io).data(), accumulates ? blend : Blend::overwrite());
  mover_.copy(staged_part(io), out.with(out.layout.crop_space({}, framing_.covered)),
              accumulates ? Blend::overwrite() : blend);
}

TransposedWeights::TransposedWeights(const Signature& signature, const Mover& mover, Kernel& kernel) {
  const Layout& given = signature.inputs[1];
  if (kernel.scratch_bytes + given.bytes() > signature.workspace_limit) return;
  const Index outputs = given.extent.n;
  const Dims step = Layout::nhwc(given.extent).stride;
  packed_ = {given.extent, {1, step.z * outputs, step.y * outputs, step.x * outputs, outputs}, 0, 0, given.type};
  kernel.packed_bytes = given.bytes();
  kernel.pack = [packed = packed_, mover](const Binding& io) {
    const View<const void>& weights = io.inputs[1];
    if (!weights.layout.is_nhwc()) return mover.copy(weights, {io.packed, packed}, Blend::overwrite());
    // As a change of layout, which goes by tiles.
    const Dims matrix{1, 1, 1, packed.extent.n, packed.extent.per_sample()};
    Layout rows = Layout::nhwc(matrix, packed.type);
    rows.offset = weights.layout.offset;
    mover.copy(weights.with(rows), {io.packed, Layout::nchw(matrix, packed.type)}, Blend::overwrite());
  };
}

std::optional<Kernel> with_flat_operands(const Signature& signature, const Mover& mover, const Planner& plan_flat) {
  Signature flat = signature;
  flat.inputs[0] = flattened(signature.inputs[0]);
  flat.outputs[0] = flattened(signature.outputs[0]);
  if (!signature.outputs[0].is_nhwc()) flat.blend = Blend::overwrite();
  std::optional<Kernel> kernel = plan_flat(flat);
  if (!kernel) return std::nullopt;
  const Staging source = flat_rows(signature.inputs[0], *kernel, mover);
  const Staging target = flat_rows(signature.outputs[0], *kernel, mover);
  kernel->launch = [=, product = kernel->launch, blend = signature.blend](const Binding& io) {
    target.write(io.output(0), blend, io, [&](void* result, Blend /*planned*/) {
      Binding rows = io;
      rows.inputs[0] = {static_cast<const float*>(source.read(io.input(0), io)) - flat.inputs[0].offset,
                        flat.inputs[0]};
      rows.outputs[0] = {static_cast<float*>(result) - flat.outputs[0].offset, flat.outputs[0]};
      product(rows);
    });
  };
  return kernel;
}

std::optional<Kernel> in_batch_slices(const Signature& signature, Index largest_slice, const Planner& plan_slice) {
  const Index batch = signature.inputs[0].extent.n;
  if (batch <= largest_slice) return plan_slice(signature);
  if (largest_slice < 1) return std::nullopt;
  const Index slice = ceil_div(batch, ceil_div(batch, largest_slice));
  const Index last = batch - (batch - 1) / slice * slice;
  std::optional<Kernel> kernel = plan_slice(sliced(signature, slice, slice));
  const std::optional<Kernel> rest = plan_slice(sliced(signature, slice, last));
  if (!kernel || !rest) return std::nullopt;
  kernel->scratch_bytes = std::max(kernel->scratch_bytes, rest->scratch_bytes);
  kernel->launch = [=, full = kernel->launch, final = rest->launch](const Binding& io) {
    Binding part = io;
    for (Index first = 0; first < batch; first += slice) {
      const Index count = std::min(slice, batch - first);
      part.inputs[0].layout = io.inputs[0].layout.crop_batch(first, count);
      part.outputs[0].layout = io.outputs[0].layout.crop_batch(first, count);
      (count == slice ? full : final)(part);
    }
  };
  return kernel;
}

std::optional<Kernel> with_nhwc_weights(const Signature& signature, const Mover& mover, const Planner& plan) {
  const Layout& given = signature.inputs[1];
  if (given.is_nhwc()) return plan(signature);
  Signature with_copy = signature;
  with_copy.inputs[1] = Layout::nhwc(given.extent, given.type);
  std::optional<Kernel> kernel = plan(with_copy);
  if (!kernel) return std::nullopt;
  const Index offset = round_up(kernel->packed_bytes, Layout::alignment);
  const auto rebound = [offset, layout = with_copy.inputs[1]](Binding io) {
    io.inputs[1] = {io.packed + offset, layout};
    return io;
  };
  kernel->packed_bytes = offset + given.bytes();
  kernel->launch = [rebound, launch = kernel->launch](const Binding& io) { launch(rebound(io)); };
  kernel->pack = [=, pack = kernel->pack](const Binding& io) {
    const Binding inner = rebound(io);
    mover.copy(io.inputs[1], {io.packed + offset, inner.inputs[1].layout}, Blend::overwrite());
    if (pack) pack(inner);
  };
  return kernel;
}

}  // namespace gsyn
