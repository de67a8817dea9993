// The `events` route for deliveries into memory, and its adaptive form.

#include "compute/cpu/event_delivery.hpp"

#include "compute/cpu/cpu_backend.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/cpu/parallel.hpp"
#include "compute/cpu/vectors.hpp"

namespace gsyn::cpu {
namespace {

// About where events and oneDNN took equally long; see docs/performance.md. Wide vectors help oneDNN more, and packed
// input must be unpacked for it.
double event_density(Storage storage) {
  if (is_packed(storage)) return 0.7;
  return vector_lanes() == 16 ? 0.3 : 0.5;
}

// oneDNN has a kernel for depthwise convolutions in a plane, which merged groups beat only up to 3×3.
bool is_better_depthwise(const ImplicitGemm& gemm) {
  const bool is_depthwise = gemm.merged > 1 && gemm.taps.f == gemm.merged && gemm.cell_columns() == gemm.merged;
  return is_depthwise && gemm.taps.z == 1 && (gemm.taps.cells() > 9 || gemm.phases_of_cells());
}

// Calls store(step, row with its first column in `f`, sums, count) for each tile. Columns count through all groups.
template <class Store>
void for_each_tile(const EventSums& sums, const EventSums::Pass& pass, Index steps, const Store& store) {
  const ImplicitGemm& gemm = sums.gemm();
  const Index group_tiles = ceil_div(gemm.rows.f, sums.tile_columns());
  const Dims cells = Dims::of(steps * gemm.rows.n, gemm.rows.space(), 1);
  const Index tiles = gemm.groups * group_tiles;
  const Index together = rows_together(tiles * cells.count(), 1);
  const Index batches = ceil_div(cells.count(), together);
  // Rows follow each other within a tile, whose weights so stay in the cache.
  parallel_for(tiles * batches, together * (gemm.depth() + widest_tile), [&](Index task) {
    const Index group = task / batches / group_tiles;
    const Index first_column = task / batches % group_tiles * sums.tile_columns();
    const Index first = task % batches * together;
    const Index count = std::min(together, cells.count() - first);
    std::array<std::pair<Index, Dims>, EventSums::rows_at_once> places;
    std::array<EventSums::Row, EventSums::rows_at_once> rows;
    for (Index i = 0; i < count; ++i) {
      Dims row = unravel(first + i, cells);
      const Index step = row.n / gemm.rows.n;
      row = Dims::of(row.n - step * gemm.rows.n, row.space(), group);
      rows[i] = sums.row_at(pass, step, row);
      row.f = group * gemm.rows.f + first_column;
      places[i] = {step, row};
    }
    alignas(Layout::alignment) std::array<float, EventSums::rows_at_once * widest_tile> tile_sums;
    sums.sum(pass, std::span(rows).first(count), group, first_column, tile_sums.data());
    for (Index i = 0; i < count; ++i) {
      store(places[i].first, places[i].second, &tile_sums[i * widest_tile],
            std::min<Index>(sums.tile_columns(), gemm.rows.f - first_column));
    }
  });
}

void deliver_in_place(const EventSums& sums, const EventSums::Pass& pass, Index steps, const View<float>& out,
                      BlendIn<float> blend) {
  for_each_tile(sums, pass, steps, [&out, blend](Index step, const Dims& at, const float* values, Index count) {
    float* target = &out.at_step(step)[at];
    for (Index i = 0; i < count; ++i) blend.store(target[i], values[i]);
  });
}

// A tile of a strided transpose may have the columns of several cells.
void deliver_by_phase(const EventSums& sums, const EventSums::Pass& pass, Index steps, const View<float>& out,
                      BlendIn<float> blend) {
  const ImplicitGemm& gemm = sums.gemm();
  const Phases phases = gemm.phases_of_cells().value();
  for_each_tile(sums, pass, steps, [&, blend](Index step, const Dims& row, const float* values, Index count) {
    const Index group = row.f / gemm.rows.f;
    for (Index done = 0; done < count;) {
      const auto column = static_cast<int>(row.f - group * gemm.rows.f + done);
      const Index length = std::min<Index>(phases.columns - column % phases.columns, count - done);
      Dims cell = Dims::of(row.n, row.space(), group * phases.columns + column % phases.columns);
      if (phases.find_cell(column / phases.columns, out.extent(), cell.z, cell.y, cell.x)) {
        float* target = &out.at_step(step)[cell];
        for (Index i = 0; i < length; ++i) blend.store(target[i], values[done + i]);
      }
      done += length;
    }
  });
}

std::optional<Kernel> plan_delivery(const KernelTable& table, Method method, const AnyOp& op,
                                    const Signature& signature) {
  const std::optional<ImplicitGemm> gemm =
      ImplicitGemm::of(op, signature.inputs[0], signature.outputs[0], signature.storage);
  if (!gemm) return std::nullopt;
  Kernel kernel;
  const auto delivery = EventDelivery::plan(table, method, op, *gemm, signature, kernel);
  if (!delivery) return std::nullopt;
  Layout rows = Layout::nhwc(Dims::of(gemm->rows.n, gemm->rows.space(), gemm->groups * gemm->rows.f));
  rows.frame = rows.extent.count();
  const bool by_phase = gemm->phases_of_cells() && signature.outputs[0].stride.f == 1;
  const Index rows_offset = by_phase || gemm->in_place(signature.outputs[0])
                                ? -1
                                : kernel.reserve_scratch(float_bytes(signature.steps * rows.frame));

  kernel.launch = [=, blend = signature.blend](const Binding& io) {
    const View<float> out = io.output(0);
    const EventSums& sums = delivery->sums();
    const std::optional<EventSums::Pass> pass = delivery->start(io);
    if (!pass) {
      for (Index step = 0; step < io.steps; ++step) delivery->deliver_densely(io, step, out.at_step(step));
    } else if (by_phase) {
      deliver_by_phase(sums, *pass, io.steps, out, blend);
    } else if (const std::optional<Layout> direct = sums.gemm().in_place(out.layout)) {
      deliver_in_place(sums, *pass, io.steps, out.with(*direct), blend);
    } else {
      const View<float> staged{io.scratch_at(rows_offset), rows};
      deliver_in_place(sums, *pass, io.steps, staged, Blend::overwrite());
      for (Index step = 0; step < io.steps; ++step) {
        for_each_element(out.extent(), [&, from = staged.at_step(step), to = out.at_step(step)](const Dims& at) {
          blend.store(to[at], from[sums.gemm().locate(at, to.extent(), sums.gemm().rows.f)]);
        });
      }
    }
  };
  return kernel;
}

}  // namespace

Index rows_together(Index count, Index rows) {
  return std::max<Index>(std::min(EventSums::rows_at_once / rows, count / (4 * Index{cpu_threads()})), 1);
}

std::shared_ptr<const EventDelivery> EventDelivery::plan(const KernelTable& table, Method method, const AnyOp& op,
                                                         const ImplicitGemm& gemm, const Signature& signature,
                                                         Kernel& kernel) {
  if (!GemmSource::can_read(gemm, signature.storage)) return nullptr;
  std::optional<Kernel> dense;
  if (method == Method::adaptive) {
    Signature one_step{signature.inputs, signature.outputs, signature.blend};
    if (is_packed(signature.storage)) one_step.inputs[0].offset = 0;
    dense = table.plan(op, one_step, onednn_route);
    if (!dense) return nullptr;
    kernel = *dense;
    kernel.last_resort = has_narrow_groups(gemm) || is_better_depthwise(gemm);
  }
  auto delivery = std::make_shared<const EventDelivery>(dense, gemm, signature, kernel);
  kernel.takes_blocks = true;
  kernel.pack = [delivery, pack_dense = kernel.pack](const Binding& io) {
    if (pack_dense) pack_dense(io);
    delivery->sums().pack(io);
  };
  return delivery;
}

EventDelivery::EventDelivery(std::optional<Kernel> dense, const ImplicitGemm& gemm, const Signature& signature,
                             Kernel& kernel)
    : dense_(std::move(dense)), sums_(gemm, signature, kernel), storage_(signature.storage) {
  if (dense_ && is_packed(signature.storage))
    unpacked_offset_ = kernel.reserve_scratch(float_bytes(signature.inputs[0].span()));
}

std::optional<EventSums::Pass> EventDelivery::start(const Binding& io) const {
  const EventSums::Pass pass = sums_.start(io);
  if (dense_ && sums_.active_share(pass.input, io.steps) >= event_density(storage_)) return std::nullopt;
  if (io.tally != nullptr) io.tally->event_steps += io.steps;
  return pass;
}

void EventDelivery::deliver_densely(const Binding& io, Index step, const View<float>& out) const {
  Binding single{{io.inputs[0].at_step(step), io.inputs[1]}, {{out.buffer, out.layout}}, io.scratch, io.packed};
  if (unpacked_offset_ >= 0) {
    const Layout layout = single.inputs[0].layout;
    const PackedReader reader{io.input<std::uint32_t>(0).buffer, storage_};
    float* values = io.scratch_at(unpacked_offset_);
    parallel_for(layout.span(), 1, [=](Index i) { values[i] = static_cast<float>(reader.count(layout.offset + i)); });
    single.inputs[0] = {values, {layout.extent, layout.stride}};
  }
  dense_.value().launch(single);
}

void add_event_kernels(KernelTable& table, const GemmRoute& route) {
  table.add_gemms(route.name, mover(), std::bind_front(plan_delivery, std::cref(table), route.method));
}

}  // namespace gsyn::cpu
