#include <algorithm>
#include <cmath>

#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "frontends/nir/importing.hpp"

namespace gsyn::nir {
namespace {

constexpr Index most_listed_synapses = Index{1} << 26;

std::vector<float> singles(const Array& array) {
  std::vector<float> values(array.values.size());
  std::ranges::transform(array.values, values.begin(), [](double value) { return static_cast<float>(value); });
  return values;
}

// make(i) gives synapse i.
template <class Make>
Operation listed(const std::string& name, Index count, const Make& make) {
  if (count > most_listed_synapses)
    throw InputError(fmt::format("it needs a list of {} synapses, expected at most 2^26", count));
  std::vector<Synapse> synapses(count);
  for (Index i = 0; i < count; ++i) synapses[i] = make(i);
  return Operation::sparse(name, std::move(synapses));
}

Signal through(const Node& node, Term term, Operation operation, Extents shape) {
  term.operation = std::move(operation);
  return {node.name, std::move(shape), {std::move(term)}};
}

void add_bias(const Node& node, Index count, Operation& operation, Draft& draft) {
  if (!node.has("bias") || node["bias"].is(0)) return;
  std::vector<float> bias = singles(node["bias"]);
  if (bias.size() == 1) bias.resize(count, float{bias[0]});
  if (std::ssize(bias) != count)
    throw InputError(fmt::format("bias: found the shape {}, expected [{}]", format_list(node["bias"].shape), count));
  operation.keys.set("bias", draft.file(node.name + "_bias", {count}, std::move(bias)));
  operation.has_bias = true;
}

// A matrix acts on the last axis. Leading axes of its own give each row of the input another matrix.
Signal import_matrix(const Node& node, const Signal& input, Importing& state) {
  const Array& weight = node["weight"];
  if (weight.shape.size() < 2)
    throw InputError(fmt::format("weight: found the shape {}, expected [out, in]", format_list(weight.shape)));
  const Index in = weight.shape.back();
  const Index out = weight.shape[weight.shape.size() - 2];
  const Index matrices = std::ssize(weight.values) / in / out;
  Extents shape = without_leading_ones(input.shape);
  if (shape.size() > 1 && shape.back() != in && count_of(shape) == in)
    state.notes.push_back(fmt::format("{} takes its input of shape {} flattened", node.subject(), format_list(shape)));
  if (count_of(shape) == in) shape = {in};
  const Index rows = count_of(shape) / in;
  if (shape.empty() || shape.back() != in || (matrices > 1 && matrices != rows))
    throw Misfit(fmt::format("its weight of shape {} takes {} values", format_list(weight.shape), matrices * in));
  shape.back() = out;

  Operation matrix{node.name};
  if (rows == 1) {
    matrix.keys.set("type", "dense")
        .set("weights", state.draft.file(node.name + "_weights", {out, in}, singles(weight)));
    add_bias(node, out, matrix, state.draft);
    return through(node, state.draft.held(input), matrix, shape);
  }
  const Term source = state.draft.held(input);
  Signal result =
      through(node, source,
              listed(node.name, checked_count(std::array{rows, out, in}),
                     [&](Index i) {
                       return Synapse{i / in / out * in + i % in, i / in, weight[i % std::ssize(weight.values)]};
                     }),
              shape);
  if (!node.has("bias") || node["bias"].is(0)) return result;
  // A list of synapses has no bias, so a matrix on one silent neuron brings it.
  Node with_bias{node.name, node.type, {{"bias", per_element(node, "bias", shape, state)}}};
  matrix.keys.set("type", "dense").set("weights", 0);
  add_bias(with_bias, rows * out, matrix, state.draft);
  result.terms.push_back({state.draft.held({node.name + "_silent", {1}}).layer, 0, 1, matrix});
  return result;
}

// Of a convolution or a pooling. Each list has an entry for each spatial axis.
struct Sliding {
  Extents kernel;
  Extents stride;
  Extents dilation;
  std::vector<Extents> padding{};

  void pad(const Node& node, const Extents& in) {
    const auto axes = std::ssize(kernel);
    if (!node.padding.empty() && node.padding != "same" && node.padding != "valid")
      throw InputError(fmt::format("padding: found {}, expected numbers, same or valid", quote(node.padding)));
    const Extents given = node.has("padding") ? node.wholes("padding", 0, axes) : Extents(axes);
    for (Index axis = 0; axis < axes; ++axis) {
      const Index covered = (ceil_div(in[axis + 1], stride[axis]) - 1) * stride[axis] + width(axis);
      const Index total = node.padding == "same" ? std::max<Index>(covered - in[axis + 1], 0) : 2 * given[axis];
      padding.push_back({total / 2, total - total / 2});
    }
  }

  Index width(Index axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }

  Extents padded(Extents shape) const {
    for (std::size_t axis = 0; axis < padding.size(); ++axis) shape[axis + 1] += padding[axis][0] + padding[axis][1];
    return shape;
  }

  Extents result(const Extents& in, Index features) const {
    Extents out = padded(in);
    out[0] = features;
    for (Index axis = 0; axis < std::ssize(kernel); ++axis) {
      if (out[axis + 1] < width(axis)) throw Misfit(fmt::format("its window is {} cells wide", width(axis)));
      out[axis + 1] = (out[axis + 1] - width(axis)) / stride[axis] + 1;
    }
    return out;
  }
};

Extents windowed_shape(const Node& node, const Signal& input) {
  Extents shape = without_leading_ones(input.shape);
  const Index axes = window_axes(node) + 1;
  if (std::ssize(shape) > axes || std::ssize(input.shape) < axes - 1)
    throw Misfit(fmt::format("it takes channels and {} more ax{}s", axes - 1, axes == 2 ? 'i' : 'e'));
  shape.insert(shape.begin(), axes - shape.size(), 1);
  return shape;
}

// The input in a larger layer, with the padding's zeros around it.
Signal embedded(const Node& node, const Signal& input, const Extents& in, Sliding& window, Draft& draft) {
  const Extents padded = window.padded(in);
  const Operation embedding = listed(node.name + "_padding", count_of(in), [&](Index from) {
    Index to = 0;
    Index stride = 1;
    Index rest = from;
    for (std::size_t axis = in.size(); axis-- > 0; rest /= in[axis], stride *= padded[axis])
      to += (rest % in[axis] + (axis > 0 ? window.padding[axis - 1][0] : 0)) * stride;
    return Synapse{from, to};
  });
  std::ranges::fill(window.padding, Extents{0, 0});
  return through({node.name + "_padded", ""}, draft.held(input), embedding, padded);
}

Signal slide(const Node& node, Signal input, Sliding window, Index features, Operation operation, Draft& draft) {
  input.shape = windowed_shape(node, input);
  window.pad(node, input.shape);
  const Extents out = window.result(input.shape, features);
  // A post layer cannot be larger than its pre layer.
  if (!std::equal(out.begin() + 1, out.end(), input.shape.begin() + 1, std::less_equal()))
    input = embedded(node, input, input.shape, window, draft);
  std::vector<Value> padding;
  padding.reserve(window.padding.size());
  for (const Extents& ends : window.padding) padding.push_back(one_or_all(ends));
  operation.keys.set("kernel", window.kernel).set("stride", window.stride).set("padding", padding);
  operation.keys.set_unless("dilation", window.dilation, Extents(window.kernel.size(), 1));
  operation.post = layer_for(out);
  return through(node, draft.held(input, layer_for(input.shape)), std::move(operation), out);
}

Signal import_conv(const Node& node, const Signal& input, Importing& state) {
  const Index axes = window_axes(node);
  const Array& weight = node["weight"];
  Extents stored = weight.shape;
  while (std::ssize(stored) > axes + 2 && stored[0] == 1) stored.erase(stored.begin());
  const auto numbers = [&](const char* field, Index count) {
    return node.has(field) ? node.wholes(field, 1, count) : Extents(count, 1);
  };
  const Index groups = numbers("groups", 1)[0];
  if (std::ssize(stored) != axes + 2 || stored[0] % groups != 0)
    throw InputError(fmt::format("weight: found the shape {}, expected [out, in / groups] and {} more, with {} groups",
                                 format_list(weight.shape), axes, groups));
  const Extents in = windowed_shape(node, input);
  if (in[0] != stored[1] * groups) throw Misfit(fmt::format("it takes {} channels", stored[1] * groups));
  if (node.has("input_shape"))
    state.check_stated(node, "input_shape", node.wholes("input_shape", 0), {in.begin() + 1, in.end()});
  Operation conv{node.name};
  conv.keys.set("type", "conv").set("weights", state.draft.file(node.name + "_weights", stored, singles(weight)));
  add_bias(node, stored[0], conv, state.draft);
  conv.keys.set_unless("groups", groups, 1);
  const Sliding window{{stored.begin() + 2, stored.end()}, numbers("stride", axes), numbers("dilation", axes)};
  return slide(node, input, window, stored[0], conv, state.draft);
}

Signal import_pool(const Node& node, const Signal& input, Importing& state) {
  const Extents kernel = node.wholes("kernel_size", 1, 2);
  Operation pool{node.name};
  pool.keys.set("type", "pool").set("mode", node.type == "SumPool2d" ? "sum" : "average");
  if (node.has("padding") ? !node["padding"].is(0) : node.padding == "same") pool.keys.set("include_border", true);
  const Sliding window{kernel, node.has("stride") ? node.wholes("stride", 1, 2) : kernel, {1, 1}};
  return slide(node, input, window, windowed_shape(node, input)[0], pool, state.draft);
}

Signal import_flatten(const Node& node, const Signal& input, Importing& /*state*/) {
  Signal result = input;
  Extents& shape = result.shape;
  // Its axes are counted in the shape that it stores, which may have a batch of one.
  if (node.has("input_type")) {
    const Extents stored = node.wholes("input_type", 0);
    shape = without_leading_ones(shape);
    shape.insert(shape.begin(), std::max(stored.size(), shape.size()) - shape.size(), 1);
  }
  const auto rank = std::ssize(shape);
  const auto axis = [&](const char* field, Index usual) {
    const Index given = node.has(field) ? node.wholes(field, -rank, 1)[0] : usual;
    return given < 0 ? given + rank : given;
  };
  const Index first = axis("start_dim", 1);
  const Index last = axis("end_dim", -1);
  if (rank == 1 && last == 0) return result;
  if (last >= rank || first > last) throw Misfit(fmt::format("it merges the axes {} to {}", first, last));
  shape[first] = count_of({shape.begin() + first, shape.begin() + last + 1});
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return result;
}

Signal import_scale(const Node& node, const Signal& input, Importing& state) {
  const Array scale = per_element(node, "scale", input.shape, state);
  if (scale.is(1)) return {node.name, input.shape, input.terms};
  Term term = state.draft.held(input);
  if (!scale.is_uniform())
    return through(node, term,
                   listed(node.name, count_of(input.shape),
                          [&](Index i) {
                            return Synapse{i, i, scale[i]};
                          }),
                   input.shape);
  term.scale = scale[0];
  return {node.name, input.shape, {term}};
}

Signal import_delay(const Node& node, const Signal& input, Importing& state) {
  Array steps = per_element(node, "delay", input.shape, state);
  const double longest = steps.is_uniform() ? std::numeric_limits<int>::max() / 2 : Wiring::longest_delay;
  double worst_rounding = 0;
  for (double& delay : steps.values) {
    const double exact = delay / state.dt;
    if (exact < 0 || exact > longest)
      throw InputError(fmt::format("delay: found {:g}, which is {:g} steps; expected 0 to {}", delay, exact, longest));
    delay = std::round(exact);
    worst_rounding = std::max(worst_rounding, std::abs(delay - exact));
  }
  constexpr double noticeable = 0.005;
  if (worst_rounding > noticeable)
    state.notes.push_back(fmt::format("{} is rounded to whole steps, by up to {:.2f}", node.subject(), worst_rounding));
  if (steps.is(0)) return input;
  Term term = state.draft.held(input);
  const auto of = [&steps](Index i) { return static_cast<Index>(steps[i]); };
  if (!steps.is_uniform())
    return through(node, term,
                   listed(node.name, count_of(input.shape),
                          [&](Index i) {
                            return Synapse{i, i, 1, of(i)};
                          }),
                   input.shape);
  term.delay += of(0);
  return {node.name, input.shape, {term}};
}

Signal import_port(const Node& /*node*/, const Signal& input, Importing& /*state*/) { return input; }

}  // namespace

const std::map<std::string, Stateless>& stateless_types() {
  static const std::map<std::string, Stateless> types{
      {"Linear", import_matrix},   {"Affine", import_matrix},  {"Conv1d", import_conv}, {"Conv2d", import_conv},
      {"SumPool2d", import_pool},  {"AvgPool2d", import_pool}, {"Scale", import_scale}, {"Delay", import_delay},
      {"Flatten", import_flatten}, {Node::port, import_port}};
  return types;
}

Index window_axes(const Node& node) { return node.type == "Conv1d" ? 1 : (node.type.ends_with("2d") ? 2 : 0); }

Array per_element(const Node& node, const std::string& field, const Extents& shape, Importing& state) {
  const Array& stored = node[field];
  const Extents own = without_leading_ones(stored.shape);
  // As in NumPy, an extent of 1 stands for any.
  const bool spreads = own.size() <= shape.size() && std::equal(own.rbegin(), own.rend(), shape.rbegin(),
                                                                [](Index a, Index b) { return a == b || a == 1; });
  if (stored.is_uniform()) {
    if (!spreads) state.check_stated(node, field, stored.shape, shape);
    return Array::of(stored[0], stored.type);
  }
  if (!spreads) throw Misfit(fmt::format("its {} has the shape {}", field, format_list(stored.shape)));
  Array full{shape, std::vector<double>(count_of(shape)), stored.type};
  for (Index i = 0; i < std::ssize(full.values); ++i) {
    Index place = 0;
    Index stride = 1;
    Index rest = i;
    for (std::size_t back = 1; back <= own.size(); ++back) {
      const Index extent = shape[shape.size() - back];
      place += rest % extent % own[own.size() - back] * stride;
      stride *= own[own.size() - back];
      rest /= extent;
    }
    full.values[i] = stored[place];
  }
  return full;
}

}  // namespace gsyn::nir
