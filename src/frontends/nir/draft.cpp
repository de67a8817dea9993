#include "frontends/nir/draft.hpp"

#include <algorithm>
#include <cctype>

namespace gsyn::nir {

Operation Operation::sparse(std::string name, std::vector<Synapse> synapses) {
  Operation operation{.name = std::move(name),
                      .synapses = std::make_shared<const std::vector<Synapse>>(std::move(synapses))};
  operation.keys.set("type", "sparse");
  return operation;
}

bool Signal::has_bias() const {
  return std::ranges::any_of(terms, [](const Term& term) { return term.operation && term.operation->has_bias; });
}

// Names become those of files and parts of --set keys, so only plain characters stay.
std::string Draft::new_name(const std::string& kind, const std::string& wanted) {
  constexpr std::size_t longest = 80;
  std::string plain = wanted.empty() ? "_" : wanted.substr(0, longest);
  std::ranges::replace_if(
      plain, [&](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; }, '_');
  std::string name = plain;
  while (uses_of_name_[{kind, name}] > 0) name = fmt::format("{}_{}", plain, ++uses_of_name_[{kind, plain}]);
  ++uses_of_name_[{kind, name}];
  return name;
}

std::optional<Shape> Draft::needed_shape(const Term& term) const {
  return term.operation ? term.operation->post : shape(term.layer);
}

void Draft::fit(Signal& signal, const Shape& shape) {
  for (Term& term : signal.terms) {
    if (needed_shape(term).value_or(shape) == shape) continue;
    std::vector<Synapse> synapses(shape.neurons());
    for (Index i = 0; i < shape.neurons(); ++i) synapses[i] = {i, i};
    term = held({signal.name, signal.shape, {term}});
    term.operation = Operation::sparse(name(term.layer) + "_reshaped", std::move(synapses));
  }
}

std::size_t Draft::add_layer(const std::string& name, const std::string& type, Signal input,
                             std::optional<Shape> shape) {
  for (const Term& term : input.terms) shape = shape ? shape : needed_shape(term);
  const Shape chosen = shape.value_or(layer_for(input.shape));
  fit(input, chosen);
  layers_.push_back({new_name("layer", name), chosen});
  layers_.back().keys.set("type", type).set("shape", chosen.extents());
  for (const Term& term : input.terms) connect(term, layers_.size() - 1, 0);
  return layers_.size() - 1;
}

Term Draft::held(const Signal& signal, const std::optional<Shape>& wanted) {
  if (signal.is_plain() && wanted.value_or(shape(signal.terms[0].layer)) == shape(signal.terms[0].layer))
    return signal.terms[0];
  return {add_layer(signal.name, "linear", signal, wanted)};
}

void Draft::close_loop(Signal signal, std::size_t layer) {
  fit(signal, Shape(shape(layer)));
  for (const Term& term : signal.terms) connect(term, layer, 1);
}

void Draft::connect(const Term& term, std::size_t layer, Index extra_steps) {
  Mapping keys{SourceLocation{}};
  keys.set("type", term.operation ? term.operation->keys.value().entry("type")->value.text : "identity");
  keys.set("pre", name(term.layer)).set("post", name(layer));
  if (term.operation) {
    for (const Entry& entry : term.operation->keys.value().entries) keys.set(entry.key, entry.value);
    if (term.operation->synapses) keys.set("synapses", synapse_file(*term.operation, shape(term.layer), shape(layer)));
  }
  keys.set_unless("scale", static_cast<float>(term.scale), 1);
  // A layer sees the step before of itself and of those after it.
  keys.set_unless("delay", term.delay + extra_steps - (term.layer < layer ? 0 : 1), 0);
  connections_.add(
      new_name("connection", term.operation ? term.operation->name : name(term.layer) + "_to_" + name(layer)), keys);
}

Value Draft::synapse_file(const Operation& operation, const Shape& pre, const Shape& post) {
  // Their numbers are written in float32.
  if (std::max(pre.neurons(), post.neurons()) > Index{1} << 24)
    throw InputError("it needs a list of synapses, for which a layer has at most 2^24 neurons");
  const bool has_delays = std::ranges::any_of(*operation.synapses, &Synapse::delay);
  std::vector<float> rows;
  for (const Synapse& synapse : *operation.synapses) {
    rows.insert(rows.end(), {static_cast<float>(pre.neuron_at(synapse.from)),
                             static_cast<float>(post.neuron_at(synapse.to)), static_cast<float>(synapse.weight)});
    if (has_delays) rows.push_back(static_cast<float>(synapse.delay));
  }
  return file(operation.name + "_synapses", {std::ssize(*operation.synapses), has_delays ? 4 : 3}, std::move(rows));
}

void Draft::set_per_neuron(std::size_t layer, const std::string& key, const Array& array) {
  if (array.is_uniform()) {
    const bool is_single = array.type == Array::Type::float32;
    keys(layer).set(key, is_single ? value_of(static_cast<float>(array[0])) : value_of(array[0]));
    return;
  }
  std::vector<float> values(shape(layer).neurons());
  for (Index i = 0; i < std::ssize(values); ++i) values[shape(layer).neuron_at(i)] = static_cast<float>(array[i]);
  keys(layer).set(key, file(name(layer) + "_" + key, shape(layer).extents(), std::move(values)));
}

Value Draft::file(const std::string& name, Extents shape, std::vector<float> values) {
  Value value = Value::scalar(new_name("file", name) + ".npy");
  value.array =
      std::make_shared<const HeldArray>(HeldArray{std::move(shape), [all = std::move(values)] { return all; }});
  return value;
}

void Draft::add_probe(const std::string& name, const Mapping& keys) { probes_.add(new_name("probe", name), keys); }

Value Draft::params(const Mapping& simulation) const {
  Mapping layers{SourceLocation{}};
  for (const Drafted& layer : layers_) layers.add(layer.name, layer.keys);
  Mapping root{SourceLocation{}};
  root.add("simulation", simulation);
  root.add("layers", layers);
  root.add("connections", connections_);
  root.add("probes", probes_);
  return root.value();
}

}  // namespace gsyn::nir
