#include <fmt/core.h>

#include "compute/ops/traits.hpp"
#include "compute/wiring/wiring.hpp"
#include "core/text.hpp"
#include "frontends/nir/exporting.hpp"

namespace gsyn::nir {
namespace {

constexpr Index largest_array = Index{1} << 28;

Array zeros(const Extents& shape) {
  if (count_of(shape) > largest_array) throw InputError("NIR would need more than 2^28 weights for it");
  return {shape, std::vector<double>(count_of(shape))};
}

Array stored_values(const Weights& weights, double factor) {
  Array array = zeros(weights.shape.stored);
  std::vector<float> values(array.values.size());
  WeightStream(weights).read(0, std::ssize(values), values.data());
  std::ranges::transform(values, array.values.begin(), [factor](float value) { return value * factor; });
  return array;
}

struct ConnectionExport {
  const Connection& c;
  const Model& model;
  const Shape& pre = model.layers[c.pre].shape;
  const Shape& post = model.layers[c.post].shape;
  double sign = c.channel == 0 ? 1 : -1;
  double factor = sign * c.lowered.scale;

  const Weights& own_weights() const {
    return *(c.lowered.weights_of ? model.connections[*c.lowered.weights_of] : c).lowered.weights;
  }
  Array bias(Index count) const {
    return c.lowered.bias ? Array{{count}, stored_values(*c.lowered.bias, sign).values} : zeros({count});
  }
  Node scaling(const std::string& name, double more = 1) const {
    return {name, "Scale", {{"scale", filled(post, factor * more)}}};
  }

  // One number for each spatial axis of the pre layer.
  template <class Number>
  Extents along(const Window& window, const Number& number) const {
    Extents numbers;
    for (int axis = pre.first_axis(); axis < spatial_axes; ++axis) numbers.push_back(number(window.axes[axis], axis));
    return numbers;
  }
  Extents along(const Window& window, Index WindowAxis::*member) const {
    return along(window, [member](const WindowAxis& own, int /*axis*/) { return own.*member; });
  }

  // Gives nothing where both ends cannot have the same.
  std::optional<Extents> even_padding(const Window& window) const {
    const Border& border = model.layers[c.pre].border;
    if (!c.lowered.reach.empty() && (border.copies_cells() || border.value != 0))
      throw InputError("its pre layer has a border, and NIR pads with zeros alone");
    bool is_even = true;
    const Extents padding = along(window, [&](const WindowAxis& own, int axis) {
      const Index before = own.padding + c.lowered.reach.before[axis];
      is_even = is_even && own.outputs_within(pre.space[axis] + 2 * before) == post.space[axis];
      return before;
    });
    return is_even ? std::optional(padding) : std::nullopt;
  }

  [[noreturn]] static void refuse_padding() {
    throw InputError("padding: NIR pads both ends of an axis alike, and takes every window that fits");
  }

  // The nir package checks a graph as if each kernel had one group and were square, so zeros make it that.
  Array plain_kernel(const Array& weight, Index groups, Extents& padding, const Extents& dilation) const {
    const Index height = pre.rank == 2 ? weight.shape[2] : 1;
    const Index width = weight.shape.back();
    const bool squares = !padding.empty() && pre.rank == 2 && (height - width) % 2 == 0;
    const Extents sides{squares ? std::max(height, width) : height, squares ? std::max(height, width) : width};
    const Extents margin{(sides[0] - height) / 2, (sides[1] - width) / 2};
    for (int axis = 0; squares && axis < 2; ++axis) padding[axis] += margin[axis] * dilation[axis];
    Array plain = zeros({post.features, pre.features, sides[0], sides[1]});
    const Index ins = pre.features / groups;
    for (Index i = 0; i < std::ssize(weight.values); ++i) {
      const Index out = i / width / height / ins;
      const Index in = out / (post.features / groups) * ins + i / width / height % ins;
      const Index row = (out * pre.features + in) * sides[0] + i / width % height + margin[0];
      plain.values[row * sides[1] + i % width + margin[1]] = weight[i];
    }
    if (pre.rank == 1) plain.shape.erase(plain.shape.begin() + 2);
    return plain;
  }

  Chain conv(const Conv& op, std::vector<std::string>& notes) const {
    if (pre.rank != 1 && pre.rank != 2) throw InputError("NIR has convolutions of one and two axes alone");
    Node node{c.name, pre.rank == 1 ? "Conv1d" : "Conv2d"};
    const auto set = [&](const char* field, const Extents& numbers) { node.fields[field] = setting(numbers); };
    Extents padding = even_padding(op.window).value_or(Extents());
    if (padding.empty()) {
      const Extents same = along(op.window, [&](const WindowAxis& own, int axis) -> Index {
        return own.stride == 1 && pre.space[axis] == post.space[axis] &&
               own.padding + c.lowered.reach.before[axis] == (own.width() - 1) / 2;
      });
      if (std::ranges::count(same, 0) > 0) refuse_padding();
      node.padding = "same";
    }
    const Extents dilation = along(op.window, &WindowAxis::dilation);
    const Array& weight = node.fields["weight"] =
        plain_kernel(stored_values(own_weights(), factor), op.groups, padding, dilation);
    if (op.groups > 1) notes.push_back(fmt::format("{} has its groups as one, with zeros between them", quote(c.name)));
    if (!padding.empty() && weight.shape[2] != weight.shape.back())
      notes.push_back(
          fmt::format("{} has a kernel that is not square, for which nir.read needs type_check=False", quote(c.name)));
    node.fields["bias"] = bias(post.features);
    if (!padding.empty()) set("padding", padding);
    set("stride", along(op.window, &WindowAxis::stride));
    set("dilation", dilation);
    set("groups", {1});
    set("input_shape", {pre.space.begin() + pre.first_axis(), pre.space.end()});
    return {node};
  }

  Chain pool(const Pool& op) const {
    if (op.mode == Pool::Mode::max) throw InputError("mode: NIR has no max pooling");
    if (pre.rank != 2 || along(op.window, &WindowAxis::dilation) != Extents{1, 1})
      throw InputError("NIR pools over two axes alone, without dilation");
    const std::optional<Extents> padding = even_padding(op.window);
    if (!padding) refuse_padding();
    if (op.mode == Pool::Mode::average && along(op.window, &WindowAxis::padding) != Extents{0, 0})
      throw InputError("include_border: NIR's average counts the padding");
    // NIRTorch ignores the padding of a sum.
    const bool sums = op.mode == Pool::Mode::sum && *padding == Extents{0, 0};
    const Index cells = op.mode == Pool::Mode::sum && !sums ? count_of(along(op.window, &WindowAxis::kernel)) : 1;
    Chain chain{{c.name,
                 sums ? "SumPool2d" : "AvgPool2d",
                 {{"kernel_size", Array::whole(along(op.window, &WindowAxis::kernel))},
                  {"stride", Array::whole(along(op.window, &WindowAxis::stride))},
                  {"padding", Array::whole(*padding)}}}};
    if (factor != 1 || cells > 1) chain.push_back(scaling(c.name + "_scale", static_cast<double>(cells)));
    return chain;
  }

  template <class Make>
  Chain matrix(const Make& weight) const {
    if (post.rank > 0) throw InputError("NIR's matrices give a flat layer, and its post layer is " + post.text());
    Chain chain;
    if (pre.rank > 0) chain.push_back(flattening(c.name, pre.features_first()));
    chain.push_back({c.name, c.lowered.bias ? "Affine" : "Linear", {{"weight", weight()}}});
    if (c.lowered.bias) chain.back().fields["bias"] = bias(post.features);
    return chain;
  }

  Chain sparse(const Wiring& wiring) const {
    const Array weights = stored_values(own_weights(), factor);
    Node delay{c.name + "_delays", "Delay", {{"delay", filled(post, 0)}}};
    Node scale{c.name, "Scale", {{"scale", filled(post, 0)}}};
    bool is_diagonal = pre == post;
    wiring.for_each([&](const ListedSynapse& s, int steps) {
      if (!is_diagonal) return;
      double& weight = scale.fields["scale"].values[post.place_of(s.post)];
      is_diagonal = s.pre == s.post && weight == 0;
      weight = weights[s.place];
      delay.fields["delay"].values[post.place_of(s.post)] = steps * model.simulation.dt;
    });
    if (is_diagonal) return wiring.delays().back() > 0 ? Chain{delay, scale} : Chain{scale};
    if (wiring.delays().back() > 0) throw InputError("NIR has delays for neurons, and not for synapses");
    return matrix([&] {
      Array full = zeros({post.neurons(), pre.neurons()});
      wiring.for_each([&](const ListedSynapse& s, int /*delay*/) {
        full.values[s.post * pre.neurons() + pre.place_of(s.pre)] += weights[s.place];
      });
      return full;
    });
  }

  Chain nodes(std::vector<std::string>& notes) const {
    const OpTraits op = traits_of(c.lowered.op);
    if (op.convolution && !op.transposed && !c.lowered.adjoint_of) return conv(*op.convolution, notes);
    if (op.pooling && op.sliding) return pool(*op.pooling);
    if (op.copies()) return {scaling(c.name)};
    if (op.pairing && op.pairing->flattens && op.pairing->pre_is_wide)
      return matrix([this] { return stored_values(own_weights(), factor); });
    if (op.listed_synapses && op.listed_synapses->short_term) throw InputError("NIR has no short-term plasticity");
    if (op.listed_synapses && !op.listed_synapses->transposed) return sparse(*op.listed_synapses->wiring);
    throw InputError(fmt::format("NIR has no {}{}", c.type,
                                 c.type == "batch_norm" ? ", and it cannot be folded into the weights before it" : ""));
  }
};

}  // namespace

Chain connection_nodes(const Connection& c, Index wait, const Model& model, std::vector<std::string>& notes) {
  const bool follows_others = c.lowered.weights && c.lowered.weights->adapts && c.normalisers.empty();
  if (c.learning || follows_others) throw InputError("NIR has no learning; give it the learned weights as a file");
  if (!c.normalisers.empty()) throw InputError("normalise: NIR has none; give it the normalised weights as a file");
  if (traits_of(c.lowered.op).is_unreliable) throw InputError("release: NIR's synapses never fail");
  Chain chain = ConnectionExport{c, model}.nodes(notes);
  const Array delay = filled(model.layers[c.pre].shape, static_cast<double>(wait) * model.simulation.dt);
  if (wait > 0) chain.insert(chain.begin(), {c.name + "_delay", "Delay", {{"delay", delay}}});
  return chain;
}

}  // namespace gsyn::nir
