#include "types/layers/trained_parameters.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "equations/evaluate.hpp"

namespace gsyn {
namespace {

using equations::Id;
using equations::Op;

[[noreturn]] void refuse(const LayerKeys& keys, const ParameterChoice& choice, const std::string& reason) {
  throw InputError(choice.location,
                   fmt::format("training: parameters: {}: {}", quote(keys.layer.name + "." + choice.name), reason));
}

TrainedParameters::Parameter parameter_of(const LayerKeys& keys, const ParameterChoice& choice,
                                          const PerNeuron& given) {
  const Shape& shape = keys.layer.shape;
  const Index found = std::ssize(given.values());
  const Index count =
      std::array{found, Index{1}, shape.features, shape.neurons()}.at(static_cast<std::size_t>(choice.sharing));
  if (count < found && !given.is_uniform())
    refuse(keys, choice, fmt::format("the layer gives it {} values, so it cannot be trained as {}", found, count));
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) values[i] = equations::nearest_float(given[i]);
  WeightShape stored = WeightShape::flat(count, "neurons");
  if (count > shape.features) stored.stored = stored.fine = shape.extents();
  Weights weights = Weights::of(stored, std::move(values));
  weights.adapts = true;
  // A time constant below one step makes neurons unstable.
  const Key& key = *keys.params.find_key(choice.name);
  const bool is_time = choice.name.starts_with("tau") && given.least() > 0;
  const double least =
      is_time ? std::min(keys.dt, given.least()) : (key.least_number > 0 ? given.least() / 1000 : key.least_number);
  return {choice.name, weights, static_cast<float>(least), static_cast<float>(key.most_number)};
}

}  // namespace

std::vector<std::size_t> find_trained(const LayerKeys& keys, const equations::NeuronType& type,
                                      const std::vector<bool>& is_free) {
  std::vector<std::string> possible;
  for (std::size_t p = 0; p < type.parameters.size(); ++p) {
    const Key* key = keys.params.find_key(type.parameters[p].name);
    if (key != nullptr && key->takes_array && is_free[p]) possible.push_back(key->name);
  }
  std::vector<std::size_t> found;
  for (const ParameterChoice& choice : keys.trained()) {
    if (std::ranges::count(possible, choice.name) == 0) {
      refuse(
          keys, choice,
          (keys.params.find_key(choice.name) != nullptr ? "other values follow from it, so it has no gradient; " : "") +
              (possible.empty() ? "this layer has no parameter to train" : expected_one_of(choice.name, possible)));
    }
    found.push_back(*type.parameter(choice.name));
  }
  return found;
}

TrainedParameters train_parameters(const LayerKeys& keys, const equations::Hoisted& hoisted,
                                   std::span<const std::size_t> trained, const std::vector<PerNeuron>& values,
                                   const EvaluateRoots& evaluate) {
  const Shape& shape = keys.layer.shape;
  TrainedParameters made;
  equations::Step step{.channel_count = trained.size()};
  equations::Program& program = step.program;
  const std::vector<Id> roots =
      program.rewrite(hoisted.parameters, hoisted.coefficients, [&](const equations::Node& node, Id /*old*/) {
        const auto place = node.op == Op::parameter ? std::ranges::find(trained, node.index()) : trained.end();
        if (place != trained.end()) return program.leaf(Op::channel, place - trained.begin());
        if (std::ranges::all_of(node.operands, [&program](Id id) { return program[id].fixed; }))
          return program.make(node);
        if (node.op == Op::propagator) return expand_propagator(program, node);
        return node.op == Op::single ? node.operands[0] : program.make(node);
      });
  step.results = {program.constant(0), program.truth(true)};
  for (std::size_t k = 0; k < roots.size(); ++k) {
    if (program[roots[k]].fixed) continue;
    made.coefficients.push_back(k);
    step.results.push_back(program.as_number(roots[k]));
  }
  equations::Hoisted derived = hoist(step, {});
  const std::vector<PerNeuron> fixed = evaluate(derived.parameters, derived.coefficients);

  Index longest = 1;
  for (const PerNeuron& each : fixed) longest = std::max(longest, std::ssize(each.values()));
  for (std::size_t i = 0; i < trained.size(); ++i) {
    made.parameters.push_back(parameter_of(keys, keys.trained()[i], values[trained[i]]));
    longest = std::max(longest, made.parameters.back().values.shape.rows());
  }
  made.count = longest <= shape.features ? shape.space.back() * shape.features : shape.neurons();
  made.derive = Update::of(std::move(derived.step));
  for (const PerNeuron& each : fixed) {
    NeuronValues own = each.repeated_to(made.count);
    made.derive.coefficients.push_back(
        {own.uniform, own.by_neuron ? Coefficient::Scope::neuron : Coefficient::Scope::layer});
    made.arrays.push_back(std::move(own.by_neuron));
  }
  return made;
}

}  // namespace gsyn
