#include "compute/ops/movement.hpp"

#include <cstring>

#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"

namespace gsyn::cpu {
namespace {

template <class T>
void blend_run(const T* in, Index in_step, T* out, Index out_step, Index count, BlendIn<Wide<T>> blend) {
  if (in_step == 1 && out_step == 1 && blend == BlendIn<Wide<T>>::overwrite()) {
    // Words of packed activity are moved as floats, and arithmetic would change those that look like NaN.
    std::memmove(out, in, count * sizeof(T));
  } else if (in_step == 1 && out_step == 1) {
    for (Index i = 0; i < count; ++i) blend.store(out[i], static_cast<Wide<T>>(in[i]));
  } else {
    for (Index i = 0; i < count; ++i) blend.store(out[i * out_step], static_cast<Wide<T>>(in[i * in_step]));
  }
}

template <class T>
View<T> ring_slot(View<T> ring, Index slot) {
  ring.layout.offset += slot * ring.extent().count();
  return ring;
}

void fill_halo(const FillHalo& op, const Binding& io, Blend /*blend*/) {
  const View<float> store = io.output(0);
  const Dims& whole = store.extent();
  const Dims lines{whole.n, whole.z, whole.y, 1, 1};
  const Range inner{op.halo.before[2], whole.x - op.halo.after[2]};
  const auto copy_cells = [&](const Dims& to, Index cells) {
    blend_run(&store[op.source(to, whole)], store.stride().f, &store[to], store.stride().f, cells * whole.f,
              Blend::overwrite());
  };
  const Index together = store.layout.has_packed_rows() ? inner.size() : 1;
  parallel_for(lines.count(), (whole.x - inner.size() + 1) * whole.f, [&](Index line) {
    Dims at = unravel(line, lines);
    for (at.x = 0; at.x < inner.begin; ++at.x) copy_cells(at, 1);
    for (const bool is_halo = op.source(at, whole) != at; is_halo && at.x < inner.end; at.x += together)
      copy_cells(at, together);
    for (at.x = inner.end; at.x < whole.x; ++at.x) copy_cells(at, 1);
  });
}

void fold_halo(const FoldHalo& op, const Binding& io, Blend blend) {
  const View<const float> whole = io.input(0);
  const View<float> out = io.output(0);
  for_each_element(out.extent(), [&](const Dims& at) { blend.store(out[at], op.at<double>(at, out.extent(), whole)); });
}

void read_ring(const RingRead& op, const Binding& io, Blend /*blend*/) {
  const Index slot = op.slot(io.clock->step);
  if (slot < 0) return fill(io.output(0), 0, Blend::overwrite());
  copy(ring_slot(io.input(0), slot), io.output(0), Blend::overwrite());
}

void write_ring(const RingWrite& op, const Binding& io, Blend /*blend*/) {
  copy(io.input(0), ring_slot(io.output(0), op.ring.slot(io.clock->step)), Blend::overwrite());
}

void tick(const Tick& op, const Binding& io, Blend /*blend*/) {
  Index& started = *io.output<Index>(0).data();
  for (Index i = 0; i < io.steps; ++i)
    op.set(started++, io.input<SampleSchedule>(0).data(), io.output<Clock>(1).data() + i);
}

template <class T>
void copy_as(const View<const T>& in, const View<T>& out, Blend blend) {
  const Dims& extent = out.extent();
  const Dims rows{extent.n, extent.z, extent.y, 1, 1};
  const bool packed_rows = in.layout.has_packed_rows() && out.layout.has_packed_rows();
  parallel_for(rows.count(), extent.x * extent.f, [&](Index row) {
    Dims at = unravel(row, rows);
    if (packed_rows) return blend_run(&in[at], 1, &out[at], 1, extent.x * extent.f, blend);
    for (; at.x < extent.x; ++at.x) blend_run(&in[at], in.stride().f, &out[at], out.stride().f, extent.f, blend);
  });
}

template <class Op>
void copy_operand(const Op& /*op*/, const Binding& io, Blend blend) {
  copy(io.inputs[0], io.outputs[0], blend);
}

}  // namespace

void copy(const View<const void>& in, const View<void>& out, Blend blend) {
  with_element(out.layout.type, [&]<class T>(T) { copy_as(in.as<T>(), out.as<T>(), blend); });
}

void fill(const View<void>& out, float value, Blend blend) {
  with_element(out.layout.type, [&]<class T>(T) {
    const T element = narrow<T>(value);
    copy_as<T>({&element, Layout::flat(1).broadcast(out.extent())}, out.as<T>(), blend);
  });
}

void add_movement_kernels(KernelTable& table) {
  table.add_direct<Copy>(reference_route, copy_operand<Copy>);
  table.add_direct<ChangeLayout>(reference_route, copy_operand<ChangeLayout>);
  table.add_direct<Fill>(reference_route,
                         [](const Fill& op, const Binding& io, Blend blend) { fill(io.output(0), op.value, blend); });
  table.add_direct<FillHalo>(reference_route, fill_halo);
  table.add_direct<FoldHalo>(reference_route, fold_halo);
  table.add_direct<RingRead>(reference_route, read_ring);
  table.add_direct<RingWrite>(reference_route, write_ring);
  table.add_blocked<Tick>(reference_route, tick);
}

}  // namespace gsyn::cpu
