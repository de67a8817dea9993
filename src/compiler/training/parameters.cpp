#include "compiler/training/parameters.hpp"

#include <fmt/core.h>

#include "compute/ops/bias.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

bool has_gradient(const Unrolling& unrolling, ScanId i, std::size_t parameter) {
  return unrolling.gradient_of(unrolling.graph.layers[i].trained[parameter]).buffer.has_value();
}

// Each parameter, as long as the coefficients' arrays.
std::vector<Operand> repeated_parameters(Unrolling& unrolling, ScanId i) {
  const Scan& scan = unrolling.graph.scans[i];
  std::vector<Operand> repeated;
  for (const Operand& values : unrolling.graph.layers[i].trained) {
    const Index length = values.layout.extent.count();
    const Dims extent{1, 1, 1, scan.trained->count / length, length};
    const Operand copy = unrolling.temporary(extent, {}, *scan.owner);
    unrolling.add_once({.op = Copy{},
                        .inputs = {values.with(values.layout.broadcast(extent))},
                        .outputs = {copy},
                        .owner = scan.owner});
    repeated.push_back(copy.with(Layout::flat(extent.count())));
  }
  return repeated;
}

}  // namespace

Task sum_of_repeats(const Operand& terms, const Operand& output, const Part& owner) {
  const Index length = output.layout.extent.count();
  return {.op = BiasGradient{},
          .inputs = {terms.with(Layout::nhwc({1, 1, 1, terms.layout.extent.count() / length, length}))},
          .outputs = {output},
          .blend = Blend::add(),
          .owner = &owner};
}

std::vector<std::size_t> trained_coefficients(const Unrolling& unrolling, ScanId i) {
  const TrainedParameters& trained = *unrolling.graph.scans[i].trained;
  const equations::Step& derive = *trained.derive.general;
  const auto is_trained = [&](equations::Id id) {
    const equations::Node& node = derive.program[id];
    return node.op == equations::Op::channel && has_gradient(unrolling, i, node.index());
  };
  std::vector<std::size_t> coefficients = trained.coefficients;
  for (std::size_t k = 0; k < coefficients.size(); ++k) {
    if (std::ranges::none_of(derive.program.needed_by(derive.states().subspan(k, 1)), is_trained))
      coefficients[k] = equations::Wanted::no_coefficient;
  }
  return coefficients;
}

void derive_coefficients(Unrolling& unrolling, ScanId i) {
  const Scan& scan = unrolling.graph.scans[i];
  const Operand unused = unrolling.temporary(Layout::flat(scan.trained->count).extent, {}, *scan.owner);
  Task task{.op = scan.trained->derive,
            .inputs = repeated_parameters(unrolling, i),
            .outputs = {unused, unrolling.spare_monitor()},
            .owner = scan.owner};
  append(task.inputs, unrolling.graph.layers[i].deriving);
  for (const std::size_t k : scan.trained->coefficients) task.outputs.push_back(scan.parameters[k]);
  unrolling.add_once(task);
}

void add_parameter_gradients(Unrolling& unrolling, ScanId i, const std::vector<Operand>& gradients) {
  const Scan& scan = unrolling.graph.scans[i];
  const TrainedParameters& trained = *scan.trained;
  const std::size_t count = trained.parameters.size();
  using Channel = equations::Wanted::Channel;
  equations::Wanted wanted{{}, {}, {}, true};
  for (std::size_t p = 0; p < count; ++p)
    wanted.channels.push_back(has_gradient(unrolling, i, p) ? Channel::each_step : Channel::no);
  for (const Operand& gradient : gradients) wanted.discrete_states.push_back(!gradient.buffer);
  const std::string subject = fmt::format("layer {} cannot be trained", quote(scan.owner->name));
  UpdateGradient op{trained.derive, trained.derive, Layout::flat(trained.count).extent,
                    std::vector<float>(gradients.size())};
  op.backward.general = op.backward.special = std::make_shared<const equations::Step>(
      with_location(scan.owner->location, subject, [&] { return differentiate(*op.forward.general, wanted, {}); }));

  Task task{.op = op,
            .inputs = std::vector<Operand>(UpdateGradient::first_channel),
            .outputs = std::vector<Operand>(gradients.size()),
            .owner = scan.owner};
  append(task.inputs, repeated_parameters(unrolling, i));
  append(task.inputs, unrolling.graph.layers[i].deriving);
  task.inputs.resize(op.first_carried());
  append(task.inputs, gradients);
  task.inputs.resize(task.inputs.size() + count);
  for (std::size_t p = 0; p < count; ++p) {
    const bool is_written = op.backward.general->writes(gradients.size() + p);
    // A host gets zeros, as from its own framework.
    if (!is_written && !unrolling.training.host)
      throw InputError(scan.owner->location,
                       fmt::format("{}: its parameter {} has no gradient", subject, quote(trained.parameters[p].name)));
    task.outputs.push_back(is_written ? unrolling.temporary(op.extent, {}, *scan.owner) : Operand{});
  }
  if (std::ranges::any_of(task.outputs, [](const Operand& output) { return output.buffer.has_value(); }))
    unrolling.add_once(task);
  for (std::size_t p = 0; p < count; ++p) {
    const Operand gradient = unrolling.gradient_of(unrolling.graph.layers[i].trained[p]);
    if (const Operand& terms = task.outputs[gradients.size() + p]; terms.buffer)
      unrolling.add_once(sum_of_repeats(terms, gradient, *scan.owner));
  }
}

}  // namespace gsyn
