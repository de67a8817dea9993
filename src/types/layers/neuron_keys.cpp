#include "types/layers/neuron_keys.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/formats/npy_reader.hpp"

namespace gsyn {
namespace {

std::vector<double> read_file(const std::filesystem::path& path, const Key& key, const Shape& shape, Index batch) {
  NpyReader reader(path);
  std::vector<Index> found = reader.shape();
  if (std::ssize(found) == shape.rank) found.push_back(1);
  std::vector<Index> batched = shape.extents();
  batched.insert(batched.begin(), batch);
  const bool is_by_element = key.name == "start" && reader.shape() == batched;
  if (reader.shape() != std::vector{shape.features} && found != shape.extents() && !is_by_element) {
    throw InputError(fmt::format("{} has shape {}, expected [{}] for the features, or {} for the neurons",
                                 quote(path.string()), format_list(reader.shape()), shape.features, shape.text()));
  }
  std::vector<double> values;
  reader.for_each_value<double>([&](Index index, double value) {
    if (!(value >= key.least_number && value <= key.most_number)) {
      throw InputError(fmt::format("{} has {} as its value number {}, expected {} within float32's range",
                                   quote(path.string()), value, index,
                                   key.expectation.substr(0, key.expectation.rfind(','))));
    }
    values.push_back(value);
  });
  return values;
}

// A product or a quotient of two keys may lie beyond float32.
float rounded(double value) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (std::abs(value) > std::numeric_limits<float>::max()) return value > 0 ? infinity : -infinity;
  return static_cast<float>(value);
}

}  // namespace

NeuronValues PerNeuron::on(const Shape& shape) const {
  if (is(values_[0])) return {rounded(values_[0])};
  const RowReader read = [all = std::make_shared<const PerNeuron>(*this)](Index first, Index count, float* out) {
    for (Index i = 0; i < count; ++i) out[i] = rounded((*all)[first + i]);
  };
  return {0, Weights{WeightShape::flat(std::max<Index>(shape.neurons(), std::ssize(values_)), "neurons"),
                     [read] { return RowReader(read); }}};
}

PerNeuron LayerKeys::operator[](const std::string& key) const {
  if (const std::optional<double> number = params.value(key).number()) return *number;
  if (const auto array = params.value(key).array) {
    const Index count = checked_count(array->shape);
    if (count != layer.shape.features && count != layer.shape.neurons() * batch)
      params.fail(key, "the values were made for another shape or batch; change that in the file itself");
    const std::vector<float> values = params.about(key, array->make);
    return PerNeuron(std::vector<double>(values.begin(), values.end()));
  }
  const std::filesystem::path path = params.file(key);
  return PerNeuron(params.about(key, [&] { return read_file(path, *params.find_key(key), layer.shape, batch); }));
}

void LayerKeys::only_for(const std::string& key, bool holds, const std::string& condition) const {
  if (!holds && params.given(key)) params.fail(key, "this key is only for " + condition);
}

}  // namespace gsyn
