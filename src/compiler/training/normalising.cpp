#include "compiler/training/normalising.hpp"

#include "compiler/graph/exchange.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/normalising_map.hpp"
#include "compute/ops/shared_moments.hpp"
#include "compute/ops/traits.hpp"

namespace gsyn {
namespace {

class Normalising {
 public:
  Normalising(Unrolling& unrolling, const Path& path, Range steps, const Operand& activity)
      : unrolling_(unrolling),
        deliver_(unrolling.graph.delivers[path.deliver]),
        steps_(steps),
        op_(traits_of(deliver_.task.op).batch_norm.value()),
        inputs_(deliver_.task.inputs) {
    op_.training = unrolling.takes_statistics(deliver_);
    op_.tracking.momentum = 1;
    inputs_[BatchNorm::activity] = cells(activity);
  }

  void forward(const Path& path) {
    const std::vector<Operand> statistics{gradient_of(BatchNorm::mean), gradient_of(BatchNorm::variance)};
    add(is_shared() ? Task{TrackTotals{op_.tracking}, {add_totals({})}, statistics}
                    : Task{op_.tracking, {inputs_[BatchNorm::activity]}, statistics});
    const auto map =
        unrolling_.graph.scans[deliver_.scan].parameters.begin() + static_cast<Index>(path.first_coefficient);
    add({NormalisingMap{op_.epsilon, deliver_.scale(), unrolling_.training.loss.schedule,
                        inputs_[BatchNorm::activity].layout.extent.cells()},
         {inputs_[BatchNorm::scale], inputs_[BatchNorm::shift], statistics[0], statistics[1]},
         {map, map + 3}});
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
      add({NormaliseByTotals{op_.epsilon},
           {inputs_[BatchNorm::activity], cells(channel), inputs_[BatchNorm::scale], inputs_[BatchNorm::shift], totals},
           {cells(pre)},
           blend});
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

// Adds (x − mean) · gain + offset to a channel.
std::shared_ptr<const equations::Step> with_map(const equations::Step& step, std::size_t channel) {
  using equations::Op;
  equations::Step made{.channel_count = step.channel_count + 1, .coefficient_count = step.coefficient_count + 3};
  equations::Program& program = made.program;
  const auto coefficient = [&](std::size_t k) {
    return equations::Term{&program, program.leaf(Op::coefficient, step.coefficient_count + k)};
  };
  const equations::Term x{&program, program.leaf(Op::channel, step.channel_count)};
  const equations::Term mapped = (x - coefficient(0)).with(Op::fma, coefficient(1), coefficient(2));
  made.results = program.rewrite(step.program, step.results, [&](const equations::Node& node, equations::Id /*old*/) {
    const equations::Term own{&program, program.make(node)};
    return node.op == Op::channel && node.index() == channel ? (own + mapped).id : own.id;
  });
  return std::make_shared<const equations::Step>(std::move(made));
}

}  // namespace

void fold_normalisations(Unrolling& unrolling) {
  Graph& graph = unrolling.graph;
  for (ScanId i = 0; i < graph.scans.size(); ++i) {
    Scan& scan = graph.scans[i];
    for (Path& path : unrolling.scans[i].paths) {
      const Deliver& deliver = graph.delivers[path.deliver];
      if (!unrolling.takes_statistics(deliver)) continue;
      Update update = unrolling.update_of(i);
      path.own_channel = scan.channels.size();
      path.first_coefficient = update.coefficients.size();
      update.general = with_map(*update.general, deliver.channel);
      update.special = with_map(*update.special, deliver.channel);
      update.coefficients.resize(path.first_coefficient + 3, {.scope = Coefficient::Scope::line});
      const Dims& extent = graph.streams[i].extent;
      scan.parameters.resize(path.first_coefficient);
      while (scan.parameters.size() < update.coefficients.size())
        scan.parameters.push_back(graph.buffers.add_tensor(Layout::flat(extent.x * extent.f).extent, *deliver.owner));
      scan.channels.push_back({{}, Layout::nhwc(extent)});
      unrolling.scans[i].held_channels.push_back(false);
      scan.update = update;
      scan.relays = false;
    }
  }
}

Operand normalise_by_batch(Unrolling& unrolling, const Path& path) {
  const Operand activity = unrolling.as_floats(path.pre, unrolling.stored(path), unrolling.sample, false);
  Normalising(unrolling, path, unrolling.sample, activity).forward(path);
  return activity;
}

void add_normalising_gradients(Unrolling& unrolling, const Path& path, Range steps, const Operand& channel,
                               const Operand& pre, double beta) {
  const std::vector<Operand>& arrays = unrolling.graph.delivers[path.deliver].task.inputs;
  if (!pre.buffer && !unrolling.gradient_of(arrays[BatchNorm::scale]).buffer &&
      !unrolling.gradient_of(arrays[BatchNorm::shift]).buffer)
    return;
  const Operand stored = unrolling.stored(path);
  const Operand activity = unrolling.as_floats(path.pre, stored, steps, with_steps_as_cells(stored, steps).has_value());
  Normalising(unrolling, path, steps, activity).backward(channel, pre, beta);
}

}  // namespace gsyn
