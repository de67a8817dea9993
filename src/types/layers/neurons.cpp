#include "types/layers/neurons.hpp"

#include <set>

#include "compute/ops/update.hpp"
#include "core/text.hpp"
#include "equations/evaluate.hpp"
#include "neurons/precision.hpp"
#include "types/layers/trained_parameters.hpp"

namespace gsyn {
namespace {

using equations::Id;
using equations::NeuronType;

// The value of each root for each neuron. A root that needs only values by feature is by feature too.
std::vector<PerNeuron> evaluate(const equations::Program& program, std::span<const Id> roots,
                                const std::vector<PerNeuron>& parameters, const std::vector<PerNeuron>& states = {}) {
  const auto values_of = [&](const equations::Node& leaf) -> const PerNeuron& {
    return (leaf.op == equations::Op::state ? states : parameters)[leaf.index()];
  };
  std::map<std::size_t, std::vector<std::size_t>> roots_by_count;
  for (std::size_t r = 0; r < roots.size(); ++r) {
    std::size_t count = 1;
    for (const Id id : program.needed_by(roots.subspan(r, 1))) {
      if (program[id].op == equations::Op::parameter || program[id].op == equations::Op::state)
        count = std::max(count, values_of(program[id]).values().size());
    }
    roots_by_count[count].push_back(r);
  }
  std::vector<std::vector<double>> values(roots.size());
  for (const auto& [count, group] : roots_by_count) {
    std::vector<Id> own;
    for (const std::size_t r : group) own.push_back(roots[r]);
    equations::Evaluator evaluator(program, own);
    for (std::size_t i = 0; i < count; ++i) {
      evaluator.run([&](const equations::Node& leaf) { return values_of(leaf)[i]; });
      for (const std::size_t r : group) values[r].push_back(evaluator[roots[r]]);
    }
  }
  std::vector<PerNeuron> results;
  results.reserve(values.size());
  for (std::vector<double>& each : values) results.emplace_back(std::move(each));
  return results;
}

class LayerNeurons {
 public:
  LayerNeurons(const LayerKeys& keys, const NeuronType& type, const ParameterValues& values)
      : keys_(keys), type_(type), parameters_(type.parameters.size() + 1, keys.dt) {
    const ParameterValues given_starts = read_starts();
    for (std::size_t p = 0; p < type.parameters.size(); ++p) {
      const equations::Declared& parameter = type.parameters[p];
      const auto start = given_starts.find(first_state());
      if (values.contains(parameter.name)) {
        parameters_[p] = values.at(parameter.name);
      } else if (parameter.name == "start" && start != given_starts.end()) {
        parameters_[p] = start->second;
      } else {
        parameters_[p] = read_parameter(parameter);
        is_free_[p] = parameter.name != "start";
        if (parameter.expression && (!keys.params.has(parameter.name) || parameter.name == "start"))
          tie(*parameter.expression);
      }
    }
    for (const equations::Declared& state : type.states) {
      const bool is_given =
          given_starts.contains(state.name) && !(state.name == first_state() && type.parameter("start"));
      starts_.push_back(is_given ? given_starts.at(state.name) : value_of(*state.expression));
      if (!is_given) tie(*state.expression);
    }
  }

  Dynamics dynamics(std::string_view live) const {
    const Shape& shape = keys_.layer.shape;
    const std::vector<std::size_t> slow = slow_states();
    equations::Hoisted hoisted = hoist(with_low_parts(type_, slow), type_.parameter(live));
    Dynamics made{{}, type_.channels, names_of(type_.states), hoisted.step.spikes()};
    Update update = Update::of(std::move(hoisted.step));
    update.sites = {RandomStream(keys_.model.simulation.seed, keys_.layer.name).key(), keys_.dt};
    const std::vector<PerNeuron> values = evaluate(hoisted.parameters, hoisted.coefficients, parameters_);
    if (!keys_.trained().empty()) made.trained = train(hoisted);
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (made.trained && std::ranges::count(made.trained->coefficients, k) > 0) {
        const Index count = made.trained->count;
        update.coefficients.push_back(
            {0, count == shape.neurons() ? Coefficient::Scope::neuron : Coefficient::Scope::line});
        made.parameters.emplace_back(Weights::of(WeightShape::flat(count, "neurons"), std::vector<float>(count)));
        continue;
      }
      const bool by_line = std::ssize(values[k].values()) == shape.features;
      NeuronValues own = values[k].repeated_to(by_line ? shape.space.back() * shape.features : shape.neurons());
      if (own.by_neuron && own.by_neuron->shape.rows() > shape.neurons())
        keys_.params.fail("start", "only start values may differ within the batch, and the equations use this too");
      Coefficient& coefficient = update.coefficients.emplace_back(Coefficient{own.uniform});
      if (own.by_neuron) coefficient.scope = by_line ? Coefficient::Scope::line : Coefficient::Scope::neuron;
      coefficient.is_structural = !own.by_neuron && (own.uniform == 0 || std::isinf(own.uniform) ||
                                                     hoisted.parameters[hoisted.coefficients[k]].is_condition());
      made.parameters.push_back(std::move(own.by_neuron));
    }
    made.update = update;
    for (const PerNeuron& start : starts_) {
      NeuronValues& own = made.starts.emplace_back(start.repeated_to(shape.neurons()));
      own.uniform = maths::flushed(own.uniform);
    }
    made.low_parts = slow;
    made.method = type_.method;
    if (!type_.requirement.empty()) made.breach = "its requirement " + quote(type_.requirement) + " fails";
    for (const std::string& name : type_.conductances) made.conductances.push_back(*Names(type_.channels).find(name));
    return made;
  }

 private:
  std::string first_state() const { return type_.states.empty() ? "" : type_.states[0].name; }

  // Other values follow from the parameters in this expression.
  void tie(Id expression) {
    for (const Id id : type_.step.program.needed_by(std::span(&expression, 1))) {
      if (const equations::Node& node = type_.step.program[id]; node.op == equations::Op::parameter)
        is_free_[node.index()] = false;
    }
  }

  TrainedParameters train(const equations::Hoisted& hoisted) const {
    return train_parameters(keys_, hoisted, find_trained(keys_, type_, is_free_), parameters_,
                            [this](const equations::Program& program, std::span<const Id> roots) {
                              return evaluate(program, roots, parameters_);
                            });
  }

  PerNeuron value_of(Id expression) const {
    return evaluate(type_.step.program, std::span(&expression, 1), parameters_, starts_)[0];
  }

  // A default that is a file or a distribution becomes the layer's own key, so that it is resolved like one.
  PerNeuron read_parameter(const equations::Declared& parameter) const {
    Params& params = keys_.params;
    const std::string& name = parameter.name;
    const Key* key = params.find_key(name);
    if (!params.has(name) && !parameter.expression) params.resolve(name, parameter.value);
    if (!params.has(name) || (name == "start" && lists_states())) return value_of(*parameter.expression);
    if (key->kind == Key::Kind::boolean) return params.boolean(name) ? 1 : 0;
    return key->kind == Key::Kind::number ? keys_.read(name) : value_of(*parameter.expression);
  }

  bool lists_states() const {
    return keys_.params.has("start") && keys_.params.value("start").is(Value::Kind::map) &&
           keys_.params.value("start").entry("type") == nullptr;
  }

  // By state. The key start alone is for the first.
  ParameterValues read_starts() const {
    Params& params = keys_.params;
    if (type_.states.empty()) return {};
    const bool is_listed = lists_states();
    const bool is_single = params.has("start") && !is_listed;
    Value listed = is_listed ? params.value("start") : Value::map();
    bool has_defaults = false;
    Keys keys;
    for (const equations::Declared& state : type_.states) {
      keys.push_back(neuron_key(state.name, "").optional("as defined"));
      if (state.expression || listed.entry(state.name) != nullptr) continue;
      listed.set(state.name, state.value);
      has_defaults = true;
    }
    if (is_single && !has_defaults) return {{first_state(), keys_["start"]}};
    if (is_single) listed.set(first_state(), params.value("start"));
    Params own(listed, keys, params.subject() + ": start", params.location("start"), params.scope());
    ParameterValues starts;
    for (const Entry& entry : listed.entries)
      starts[entry.key] = keys_.read(own, entry.key, entry.key == first_state() ? "start" : "start/" + entry.key);
    if (!listed.entries.empty()) params.resolve("start", own.resolved());
    return starts;
  }

  // It looks at the neurons with each parameter's extremes, and at some more.
  std::vector<std::size_t> slow_states() const {
    constexpr std::size_t spread = 16;
    std::set<std::size_t> neurons{0};
    for (const PerNeuron& parameter : parameters_) {
      const std::vector<double>& values = parameter.values();
      if (values.size() == 1 || std::ssize(values) > keys_.layer.shape.neurons()) continue;
      const auto [least, most] = std::ranges::minmax_element(values);
      neurons.insert(
          {static_cast<std::size_t>(least - values.begin()), static_cast<std::size_t>(most - values.begin())});
      for (std::size_t i = 0; i < spread; ++i) neurons.insert(i * values.size() / spread);
    }
    const auto of_neuron = [](const std::vector<PerNeuron>& all, std::size_t neuron) {
      std::vector<double> own(all.size());
      std::ranges::transform(all, own.begin(), [neuron](const PerNeuron& each) { return each[neuron]; });
      return own;
    };
    std::vector<std::size_t> slow = accumulating_states(type_);
    std::erase_if(slow, [&](std::size_t state) {
      return std::ranges::none_of(neurons, [&](std::size_t neuron) {
        return is_slow(type_, state, of_neuron(parameters_, neuron), of_neuron(starts_, neuron));
      });
    });
    return slow;
  }

  const LayerKeys& keys_;
  const NeuronType& type_;
  std::vector<PerNeuron> parameters_;                                  // and dt
  std::vector<bool> is_free_ = std::vector<bool>(parameters_.size());  // whether each could be trained
  std::vector<PerNeuron> starts_;
};

}  // namespace

Dynamics dynamics_of(const LayerKeys& keys, const NeuronType& type, const ParameterValues& values,
                     std::string_view live) {
  return LayerNeurons(keys, type, values).dynamics(live);
}

}  // namespace gsyn
