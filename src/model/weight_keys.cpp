#include "model/weight_keys.hpp"

#include <fmt/core.h>

#include <cmath>

#include "files/formats/npy_reader.hpp"
#include "model/patch_order.hpp"
#include "model/typed_params.hpp"

namespace gsyn {
namespace {

std::vector<Index> position_in(const std::vector<Index>& shape, Index flat) {
  std::vector<Index> position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) position[axis] = flat % shape[axis];
  return position;
}

// `make` gives the weight sets one after another.
Weights from_memory(const WeightShape& shape, Index set, const std::function<std::vector<float>()>& make) {
  return {shape, [=] {
            const std::vector<float> all = make();
            const std::span own =
                std::span(all).subspan(set * shape.layout.extent.count(), shape.layout.extent.count());
            return Weights::of(shape, {own.begin(), own.end()}).open();
          }};
}

Weights from_pvp(Params& params, const std::string& key, const BuildContext& context, const WeightShape& shape,
                 Index set) {
  const std::optional<PatchOrder> order = patch_order_of(shape, context.pre.shape, context.post.shape);
  if (!order)
    params.fail(key,
                "a .pvp file holds centred patches, which needs the usual stride and padding, a kernel of whole "
                "strides, and no groups, dilation or third axis");
  const std::filesystem::path path = params.file(key);
  const auto read = params.about(key, [&] { return patch_file(path, order->geometry, set + 1, -1); });
  params.check_later(key, read);
  return from_memory(shape, 0, [=] {
    const std::vector<float> sets = read();
    return patches_as_stored(*order, std::span(sets).subspan(sets.size() / (set + 1) * set));
  });
}

// With several `sets`, the file has them all, along a leading axis.
Weights from_file(Params& params, const std::string& key, const WeightShape& shape, Index set, Index sets) {
  const std::filesystem::path path = params.file(key);
  const std::vector<Index> found = params.about(key, [&] { return NpyReader(path).shape(); });
  std::vector<Index> stacked = shape.stored;
  stacked.insert(stacked.begin(), sets);
  if (sets > 1 ? found != stacked : found != shape.stored) {
    params.fail(key, fmt::format("{} has shape {}, expected {}, which is {}{}", quote(path.string()),
                                 format_list(found), format_list(sets > 1 ? stacked : shape.stored), shape.stored_axes,
                                 sets > 1 ? " for each delay; or give a list of files" : ""));
  }
  const auto check_values = [path, found] {
    NpyReader(path).for_each_value([&](Index index, float value) {
      if (std::isfinite(value)) return;
      throw InputError(fmt::format("{} has {} at {}, expected finite float32 numbers", quote(path.string()),
                                   std::isnan(value) ? "NaN" : "an infinite or too large value",
                                   format_list(position_in(found, index))));
    });
  };
  if (set == 0) params.check_later(key, check_values);
  return {shape, [path, skipped = set * shape.rows(), length = shape.row_length()]() -> RowReader {
            return [=, reader = std::make_shared<NpyReader>(path)](Index first, Index count, float* out) {
              reader->read_values((skipped + first) * length, count * length, out);
            };
          }};
}

Weights from_formula(const WeightShape& shape, const WeightFormula& formula) {
  const RowReader read = [formula, length = shape.row_length()](Index first, Index count, float* out) {
#pragma omp parallel for if (count * length > 4096)
    for (Index i = 0; i < count * length; ++i) out[i] = static_cast<float>(formula(first * length + i));
  };
  Weights weights{shape, [read] { return RowReader(read); }};
  if (const auto* distribution = formula.target<Distribution>()) weights.drawn = *distribution;
  return weights;
}

Weights read_set(Params& params, const std::string& key, const BuildContext& context, const WeightShape& shape,
                 Index set, Index sets) {
  const Value& value = params.value(key);
  if (Key::number("", "").accepts(value)) return from_formula(shape, Distribution{.centre = *value.number()});
  if (value.is(Value::Kind::list) || value.number()) params.reject(key, value);
  if (const auto array = value.array) {
    if (checked_count(array->shape) != sets * shape.layout.extent.count())
      params.fail(key, "the weights were made for another shape; change the key in the file itself");
    if (set == 0) params.check_later(key, array->make);
    return from_memory(shape, set, array->make);
  }
  if (is_pvp(value.text)) return from_pvp(params, key, context, shape, set);
  if (value.is(Value::Kind::scalar)) {
    for (const InitialiserType& type : context.registry.initialisers.types) {
      if (type.name == value.text)
        params.fail(key, fmt::format("write an initialiser as {{type: {}, ...}}", type.name));
    }
    return from_file(params, key, shape, set, sets);
  }
  TypedParams initialiser(context.registry.initialisers, value, params.subject() + ": " + key, value.location,
                          params.scope());
  const RandomStream random(context.model.simulation.seed, context.connection.name + "/" + key);
  const WeightFormula formula = initialiser.type->build(initialiser.params, shape, random);
  params.resolve(key, initialiser.params.resolved());
  return from_formula(shape, formula);
}

}  // namespace

Key weights_key(std::string name, std::string doc) {
  return Key::custom(std::move(name), std::move(doc), "a .npy file, a number or an initialiser");
}

Keys weight_keys(const std::string& order, const std::string& bias_doc) {
  return {weights_key("weights", "The weights. A .npy file has PyTorch's order of axes: " + order +
                                     ". A .pvp file of weights is accepted too, and gives its last frame."),
          weights_key("bias", bias_doc).optional("none")};
}

Weights read_weights(Params& params, const std::string& key, const BuildContext& context, const WeightShape& shape) {
  return read_set(params, key, context, shape, 0, 1);
}

Weights read_like_weights(Params& params, const std::string& key, const BuildContext& context) {
  const Connection& c = context.connection;
  return read_set(params, key, context, c.lowered.weights->shape, c.set, c.sets);
}

void read_bias_key(Params& params, const BuildContext& context, const WeightShape& shape, Lowered& lowered) {
  if (params.has("bias") && context.connection.set == 0)
    lowered.bias = read_weights(params, "bias", context, shape.bias());
}

void read_weight_keys(Params& params, const BuildContext& context, const WeightShape& shape, Lowered& lowered) {
  const std::string key = "weights";
  const Connection& c = context.connection;
  if (Value list = params.value(key); list.is(Value::Kind::list) && params.value("delay").is(Value::Kind::list)) {
    if (std::ssize(list.items) != c.sets)
      params.fail(key, fmt::format("found {} sets, expected one for each of the {} delays", list.items.size(), c.sets));
    Params own = params.item(key, c.set);
    lowered.weights = read_weights(own, key, context, shape);
    list.items[c.set] = own.value(key);
    params.resolve(key, list);
  } else {
    lowered.weights = read_set(params, key, context, shape, c.set, c.sets);
  }
  read_bias_key(params, context, shape, lowered);
}

}  // namespace gsyn
