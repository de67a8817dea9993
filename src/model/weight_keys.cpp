#include "model/weight_keys.hpp"

#include <fmt/core.h>

#include <cmath>

#include "formats/npy_reader.hpp"
#include "model/typed_params.hpp"

namespace gsyn {
namespace {

std::vector<Index> position_in(const std::vector<Index>& shape, Index flat) {
  std::vector<Index> position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) position[axis] = flat % shape[axis];
  return position;
}

Weights from_file(Params& params, const std::string& key, const WeightShape& shape) {
  const std::filesystem::path path = params.file(key);
  const std::vector<Index> found = params.about(key, [&] { return NpyReader(path).shape(); });
  if (found != shape.stored) {
    params.fail(key, fmt::format("{} has shape {}, expected {}, which is {}", quote(path.string()), format_list(found),
                                 format_list(shape.stored), shape.stored_axes));
  }
  params.check_later(key, [path, found] {
    NpyReader(path).for_each_value([&](Index index, float value) {
      if (std::isfinite(value)) return;
      throw InputError(fmt::format("{} has {} at {}, expected finite float32 numbers", quote(path.string()),
                                   std::isnan(value) ? "NaN" : "an infinite or too large value",
                                   format_list(position_in(found, index))));
    });
  });
  return {shape,
          [path]() -> RowReader { return std::bind_front(&NpyReader::read_rows, std::make_shared<NpyReader>(path)); }};
}

Weights from_formula(const WeightShape& shape, const WeightFormula& formula) {
  const RowReader read = [formula, length = shape.row_length()](Index first, Index count, float* out) {
#pragma omp parallel for if (count * length > 4096)
    for (Index i = 0; i < count * length; ++i) out[i] = static_cast<float>(formula(first * length + i));
  };
  return {shape, [read] { return RowReader(read); }};
}

Weights read_weights(Params& params, const std::string& key, const Ends& ends, const WeightShape& shape) {
  const Value& value = params.value(key);
  if (Key::number("", "").accepts(value)) {
    return from_formula(shape, [constant = *value.number()](Index /*index*/) { return constant; });
  }
  if (value.is(Value::Kind::list) || value.number()) params.reject(key, value);
  if (value.is(Value::Kind::scalar)) {
    for (const InitialiserType& type : ends.registry.initialisers.types) {
      if (type.name == value.text)
        params.fail(key, fmt::format("write an initialiser as {{type: {}, ...}}", type.name));
    }
    return from_file(params, key, shape);
  }
  TypedParams initialiser(ends.registry.initialisers, value, params.subject() + ": " + key, value.place,
                          params.scope());
  const RandomStream random(ends.model.simulation.seed, ends.connection.name + "/" + key);
  const WeightFormula formula = initialiser.type->build(initialiser.params, shape, random);
  params.resolve(key, initialiser.params.resolved());
  return from_formula(shape, formula);
}

}  // namespace

Keys weight_keys(const std::string& order, const std::string& bias_doc) {
  const std::string expectation = "a .npy file, a number or an initialiser";
  return {Key::custom("weights", "A file is in PyTorch's order: " + order + ".", expectation),
          Key::custom("bias", bias_doc, expectation).optional("none")};
}

void read_weight_keys(Params& params, const Ends& ends, const WeightShape& shape, Wiring& wiring) {
  wiring.weights = read_weights(params, "weights", ends, shape);
  if (params.has("bias")) wiring.bias = read_weights(params, "bias", ends, shape.bias(ends.post.shape));
}

}  // namespace gsyn
