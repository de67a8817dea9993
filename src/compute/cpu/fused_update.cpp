// Plans a FusedUpdate on the CPU, and gives its neurons their delivery.

#include "compute/cpu/block_update.hpp"
#include "compute/cpu/event_delivery.hpp"
#include "compute/cpu/kernels.hpp"

namespace gsyn::cpu {
namespace {

using Launch = std::function<void(const NeuronCode&, const Binding&)>;

Launch with_delivery(const FusedUpdate& op, const std::shared_ptr<const EventDelivery>& delivery,
                     const Layout& dense_result) {
  return [=](const NeuronCode& code, const Binding& io) {
    const EventSums& sums = delivery->sums();
    const Index columns = sums.gemm().rows.f;
    Drive drive{.groups = sums.gemm().groups,
                .tile_columns = sums.tile_columns(),
                .bias = Frames<const float>::of(io.input(FusedUpdate::bias)).first};
    if (const std::optional<EventSums::Pass> pass = delivery->start(io)) {
      drive.has_weights = true;
      drive.cost = sums.gemm().depth();
      drive.sum = [&](std::span<const Dims> cells, Range steps, Index column, float* out) {
        std::array<EventSums::Row, EventSums::rows_at_once> rows;
        std::size_t count = 0;
        for (Index step = steps.begin; step < steps.end; ++step) {
          for (const Dims& cell : cells) rows[count++] = sums.row_at(*pass, step, cell);
        }
        sums.sum(*pass, std::span(rows).first(count), cells[0].f, column, out);
      };
      return update_block(code, op, io, drive);
    }
    const View<float> result{io.scratch_at(0), dense_result};
    drive.sum = [&](std::span<const Dims> cells, Range /*step*/, Index column, float* out) {
      for (Dims at : cells) {
        at.f = at.f * columns + column;
        std::copy_n(&result[at], std::min(drive.tile_columns, columns - column), out);
        out += widest_tile;
      }
    };
    for (Index step = 0; step < io.steps; ++step) {
      delivery->deliver_densely(io, step, result);
      update_block(code, op, io.at_step(step), drive);
    }
  };
}

std::optional<Kernel> plan(const KernelTable& table, Method method, const FusedUpdate& op, const Signature& signature) {
  if (!op.update.is<Update>() || op.delivery.has_value() == (method == Method::dense)) return std::nullopt;
  Kernel kernel{.launch = {}, .takes_blocks = !op.delivery};
  if (!op.delivery) {
    NeuronCode::attach(kernel, op.update.as<Update>(),
                       [op](const NeuronCode& code, const Binding& io) { update_block(code, op, io); });
    return kernel;
  }
  const std::optional<ImplicitGemm> gemm = op.gemm(signature);
  if (!gemm) return std::nullopt;
  Layout result = Layout::nhwc(signature.outputs[FusedUpdate::activity].extent);
  Signature plain = signature;
  plain.inputs.resize(2);
  plain.outputs = {result};
  const auto delivery = EventDelivery::plan(table, method, *op.delivery, *gemm, plain, kernel);
  if (!delivery) return std::nullopt;
  // Unfused, the update takes whole lines, which is faster where a cell has too few neurons to fill a vector.
  kernel.last_resort |= result.extent.f < 8 && result.extent.x > 1;
  if (method == Method::adaptive)
    result.offset = kernel.reserve_scratch(float_bytes(result.extent.count())) / float_bytes(1);
  NeuronCode::attach(kernel, op.update.as<Update>(), with_delivery(op, delivery, result));
  return kernel;
}

}  // namespace

void add_fused_update_kernels(KernelTable& table, const GemmRoute& route) {
  table.add<FusedUpdate>(route.name, std::bind_front(plan, std::cref(table), route.method), true);
}

}  // namespace gsyn::cpu
