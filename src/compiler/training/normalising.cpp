#include "compiler/training/normalising.hpp"

#include "compiler/graph/exchange.hpp"
#include "compute/ops/shared_moments.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

class Normalising {
 public:
  Normalising(Unrolling& unrolling, const Path& path, Range steps)
      : unrolling_(unrolling),
        deliver_(unrolling.graph.delivers[path.deliver]),
        steps_(steps),
        op_(traits_of(deliver_.task.op).batch_norm.value()),
        inputs_(deliver_.task.inputs) {
    op_.training = unrolling.takes_statistics(deliver_);
    op_.tracking.momentum = 1;
    const Operand stored = unrolling.stored(path);
    inputs_[BatchNorm::activity] =
        cells(unrolling.as_floats(path.pre, stored, steps, with_steps_as_cells(stored, steps).has_value()));
  }

  void forward(const Operand& channel, double beta) {
    const Blend blend{deliver_.scale(), beta};
    const std::vector<Operand> statistics{gradient_of(BatchNorm::mean), gradient_of(BatchNorm::variance)};
    if (!is_shared()) return add({op_, inputs_, {cells(channel), statistics[0], statistics[1]}, blend});
    const Operand totals = add_totals({});
    add({TrackTotals{op_.tracking}, {totals}, statistics});
    add(by_totals({}, totals, cells(channel), blend));
  }

  void backward(const Operand& channel, Operand pre, double beta) {
    const bool has_reader = pre.buffer.has_value();
    if (!has_reader) pre = unrolling_.temporary(channel.layout.extent, steps_, *deliver_.owner);
    const Blend blend{deliver_.scale(), has_reader ? beta : 0};
    const std::vector<Operand> gradients{gradient_of(BatchNorm::scale), gradient_of(BatchNorm::shift)};
    if (is_shared()) {
      const Operand totals = add_totals(cells(channel));
      // The ranks will add these up.
      const double share = deliver_.scale() / static_cast<double>(unrolling_.graph.coords.split.ranks());
      add({GradientsOfTotals{op_.epsilon}, {totals}, gradients, {share, 1}});
      add(by_totals(cells(channel), totals, cells(pre), blend));
    } else {
      inputs_.push_back(std::exchange(inputs_[BatchNorm::activity], cells(channel)));
      add({BatchNormBackward{op_, {deliver_.scale(), 1}}, inputs_, {cells(pre), gradients[0], gradients[1]}, blend});
    }
    if (has_reader) clear_spare_elements(cells(pre));
  }

 private:
  bool is_shared() const { return op_.training && unrolling_.graph.coords.split.ranks() > 1; }
  Operand cells(const Operand& operand) const { return with_steps_as_cells(operand, steps_).value(); }
  void add(Task task) const { unrolling_.add_once(on_behalf(*deliver_.owner, {std::move(task)}).front()); }

  // The ops write both of a pair, even if one is frozen.
  Operand gradient_of(BatchNorm::Input array) const {
    const Operand gradient = unrolling_.gradient_of(inputs_[array]);
    return gradient.buffer ? gradient
                           : unrolling_.graph.buffers.add_tensor(inputs_[array].layout.extent, *deliver_.owner);
  }

  Operand add_totals(const Operand& gradient) const {
    const Index features = inputs_[BatchNorm::activity].layout.extent.f;
    const Index bytes = features * Index{sizeof(Totals)};
    Operand totals{unrolling_.graph.buffers.add(bytes, deliver_.owner), Layout::flat(features)};
    add({FeatureTotals{}, {inputs_[BatchNorm::activity], gradient}, {totals}});
    add(message(SumOverRanks{batch_axis, bytes, true}, totals));
    return totals;
  }

  Task by_totals(const Operand& gradient, const Operand& totals, const Operand& out, Blend blend) const {
    return {NormaliseByTotals{op_.epsilon},
            {inputs_[BatchNorm::activity], gradient, inputs_[BatchNorm::scale], inputs_[BatchNorm::shift], totals},
            {out},
            blend};
  }

  // The means of the live elements' gradients reach them too.
  void clear_spare_elements(const Operand& gradient) const {
    const SampleSchedule& schedule = unrolling_.training.loss.schedule;
    Dims extent = gradient.layout.extent;
    const Index first =
        std::max<Index>((schedule.samples - 1) % schedule.batch + 1 - unrolling_.graph.tick.first_element, 0);
    extent.n -= first;
    if (extent.n > 0) add({ClearSpare{first}, {}, {gradient.crop({first}, extent)}});
  }

  Unrolling& unrolling_;
  const Deliver& deliver_;
  Range steps_;
  BatchNorm op_;
  std::vector<Operand> inputs_;
};

}  // namespace

void normalise_by_batch(Unrolling& unrolling, const Path& path, const Operand& channel, double beta) {
  Normalising(unrolling, path, unrolling.sample).forward(channel, beta);
}

void add_normalising_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel,
                               const Operand& pre, double beta) {
  const std::vector<Operand>& arrays = unrolling.graph.delivers[path.deliver].task.inputs;
  if (pre.buffer || unrolling.gradient_of(arrays[BatchNorm::scale]).buffer ||
      unrolling.gradient_of(arrays[BatchNorm::shift]).buffer)
    Normalising(unrolling, path, steps).backward(channel, pre, beta);
}

}  // namespace gsyn
