#include "compiler/training/parameters.hpp"

#include <fmt/core.h>

#include "compute/ops/bias.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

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
  equations::Wanted wanted{std::vector(count, equations::Wanted::Channel::each_step), {}, {}, true};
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
    if (!op.backward.general->writes(gradients.size() + p))
      throw InputError(scan.owner->location,
                       fmt::format("{}: its parameter {} has no gradient", subject, quote(trained.parameters[p].name)));
    task.outputs.push_back(unrolling.temporary(op.extent, {}, *scan.owner));
  }
  unrolling.add_once(task);
  for (std::size_t p = 0; p < count; ++p) {
    const Operand gradient = unrolling.gradient_of(unrolling.graph.layers[i].trained[p]);
    unrolling.add_once(sum_of_repeats(task.outputs[gradients.size() + p], gradient, *scan.owner));
  }
}

}  // namespace gsyn
