#include "types/layers/neuron_keys.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "equations/evaluate.hpp"
#include "files/formats/npy_reader.hpp"
#include "model/typed_params.hpp"
#include "types/initialisers/initialisers.hpp"

namespace gsyn {
namespace {

using Values = std::vector<double>;

std::string expectation_of_one(const Key& key) { return key.expectation.substr(0, key.expectation.find(", or")); }
bool suits(const Key& key, double value) { return value >= key.least_number && value <= key.most_number; }

Values read_file(const std::filesystem::path& path, const Key& key, const Shape& shape, std::optional<Index> batch) {
  NpyReader reader(path);
  std::vector<Index> found = reader.shape();
  if (std::ssize(found) == shape.rank) found.push_back(1);
  std::vector<Index> batched = shape.extents();
  batched.insert(batched.begin(), batch.value_or(0));
  if (reader.shape() != std::vector{shape.features} && found != shape.extents() &&
      !(batch && reader.shape() == batched)) {
    throw InputError(fmt::format("{} has shape {}, expected [{}] for the features, or {} for the neurons",
                                 quote(path.string()), format_list(reader.shape()), shape.features, shape.text()));
  }
  Values values;
  reader.for_each_value<double>([&](Index index, double value) {
    if (!suits(key, value)) {
      throw InputError(fmt::format("{} has {} as its value number {}, expected {} within float32's range",
                                   quote(path.string()), value, index, expectation_of_one(key)));
    }
    values.push_back(value);
  });
  return values;
}

Values read_list(const Params& params, const Key& key, const Shape& shape) {
  const std::vector<Value>& items = params.value(key.name).items;
  if (std::ssize(items) != shape.features && std::ssize(items) != shape.neurons()) {
    params.fail(key.name, fmt::format("found {} values, expected {}", items.size(),
                                      shape.features == shape.neurons()
                                          ? fmt::format("{}, one for each neuron", shape.features)
                                          : fmt::format("{} for the features, or {} for the neurons", shape.features,
                                                        shape.neurons())));
  }
  Values values;
  for (const Value& item : items) {
    if (!item.number() || !suits(key, *item.number())) {
      throw InputError(item.location, fmt::format("{}: {}: found {}, expected {}", params.subject(), key.name,
                                                  item.description(), expectation_of_one(key)));
    }
    values.push_back(*item.number());
  }
  return values;
}

Values draw(Params& params, const Key& key, Index count, const RandomStream& random) {
  static const Catalogue<InitialiserType> distributions = [] {
    Registry registry;
    add_initialisers(registry);
    return registry.initialisers;
  }();
  TypedParams own(distributions, params.value(key.name), params.subject() + ": " + key.name, params.location(key.name),
                  params.scope());
  const WeightFormula formula = own.type->build(own.params, WeightShape::flat(count, "neurons"), random);
  params.resolve(key.name, own.params.resolved());
  Values values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = formula(i);
    if (suits(key, values[i])) continue;
    params.fail(key.name, fmt::format("it draws {:g} for neuron {}, expected {}; give the distribution bounds",
                                      values[i], i, expectation_of_one(key)));
  }
  return values;
}

}  // namespace

NeuronValues PerNeuron::repeated_to(Index least_count) const {
  if (is_uniform()) return {equations::nearest_float(values_[0])};
  const RowReader read = [all = std::make_shared<const PerNeuron>(*this)](Index first, Index count, float* out) {
    for (Index i = 0; i < count; ++i) out[i] = equations::nearest_float((*all)[first + i]);
  };
  return {0, Weights{WeightShape::flat(std::max<Index>(least_count, std::ssize(values_)), "neurons"),
                     [read] { return RowReader(read); }}};
}

std::span<const ParameterChoice> LayerKeys::trained() const {
  const auto found = model.parameter_choices.find(layer.name);
  return found != model.parameter_choices.end() ? found->second : std::span<const ParameterChoice>();
}

PerNeuron LayerKeys::operator[](const std::string& key) const {
  if (std::ranges::count(trained(), key, &ParameterChoice::name) > 0)
    params.fail(key, "it cannot be trained, since this type derives other values from it; a type of your own can");
  return read(key);
}

PerNeuron LayerKeys::read(Params& owner, const std::string& key, const std::string& path) const {
  const Value& value = owner.value(key);
  const Key& rule = *owner.find_key(key);
  const Index batch = model.simulation.batch;
  if (const std::optional<double> number = value.number()) return *number;
  if (const auto array = value.array) {
    const Index count = checked_count(array->shape);
    if (count != layer.shape.features && count != layer.shape.neurons() * batch)
      owner.fail(key, "the values were made for another shape or batch; change that in the file itself");
    const std::vector<float> values = owner.about(key, array->make);
    return PerNeuron(Values(values.begin(), values.end()));
  }
  if (value.is(Value::Kind::list)) return PerNeuron(read_list(owner, rule, layer.shape));
  if (value.is(Value::Kind::map))
    return PerNeuron(draw(owner, rule, layer.shape.neurons(), {model.simulation.seed, layer.name + "/" + path}));
  const std::filesystem::path file = owner.file(key);
  const bool is_start = path == "start" || path.starts_with("start/");
  return PerNeuron(owner.about(
      key, [&] { return read_file(file, rule, layer.shape, is_start ? std::optional(batch) : std::nullopt); }));
}

void LayerKeys::only_for(const std::string& key, bool holds, const std::string& condition) const {
  if (!holds && params.given(key)) params.fail(key, "this key is only for " + condition);
}

}  // namespace gsyn
