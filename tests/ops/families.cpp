#include "families.hpp"

#include "random_cases.hpp"

namespace gsyn::test {
namespace {

using enum ElementType;
using ops::PoolMode;

ops::Padding padding(const Options& o) {
  return o.lists.contains("same") ? ops::Padding::same() : ops::Padding{o.extents("before"), o.extents("after")};
}
ops::ConvOptions conv(const Options& o) {
  return {o.extents("stride"), o.extents("dilation"), padding(o), o.integer("groups")};
}
ops::DepthwiseOptions depthwise(const Options& o) {
  return {o.extents("stride"), o.extents("dilation"), padding(o), o.integer("multiplier")};
}
ops::PoolOptions pool(const Options& o, PoolMode mode) {
  const auto flag = [&o](const std::string& name) { return o.lists.contains(name) && o.number(name) != 0; };
  return {mode,
          o.extents("kernel"),
          o.extents("stride"),
          o.extents("dilation"),
          padding(o),
          flag("ceil_mode"),
          flag("count_padding"),
          flag("last_tie") ? ops::Ties::last : ops::Ties::first,
          flag("propagate_nan")};
}
ops::LrnOptions lrn(const Options& o) {
  return {o.integer("size"), o.number("alpha"), o.number("beta"), o.number("k")};
}
ops::LpPoolOptions lp_pool(const Options& o) { return {o.number("power"), o.integer("width"), o.integer("stride")}; }
ops::BatchNormOptions norm(const Options& o) { return {o.number("epsilon"), o.number("momentum")}; }

TensorShape x_shape(const Case& c) { return c.arrays.at("x").shape; }

Family bias_family() {
  return {"bias",
          random_bias,
          x_shape,
          {{"add_bias", {"bias"}, {"y"}, [](auto& a) { ops::add_bias(a.context, a["bias"], a["y"], a.scaling); }},
           {"bias_gradient",
            {"dy"},
            {"dbias"},
            [](auto& a) { ops::bias_gradient(a.context, a["dy"], a["dbias"], a.scaling); }}},
          {"bias"}};
}

template <auto Read, auto Shape, auto Forward, auto OfInput, auto OfWeights>
Family conv_family(const std::string& name, Case (*draw)(Dice&, Size)) {
  const auto plain = [](const Arguments& a) {
    Forward(a.context, a["x"], a["weights"], std::nullopt, a["y"], Read(a.options), a.scaling);
  };
  const auto biased = [](const Arguments& a) {
    Forward(a.context, a["x"], a["weights"], a["bias"], a["y_biased"], Read(a.options), a.scaling);
  };
  const auto of_input = [](const Arguments& a) {
    OfInput(a.context, a["dy"], a["weights"], a["dx"], Read(a.options), a.scaling);
  };
  const auto of_weights = [](const Arguments& a) {
    OfWeights(a.context, a["x"], a["dy"], a["dweights"], Read(a.options), a.scaling);
  };
  return {name,
          draw,
          [](const Case& c) { return Shape(x_shape(c), c.arrays.at("weights").shape, Read(c.options)); },
          {{name, {"x", "weights"}, {"y"}, plain, {int8}},
           {name, {"x", "weights", "bias"}, {"y_biased"}, biased, {int8}},
           {name + "_input_gradient", {"dy", "weights"}, {"dx"}, of_input},
           {name + "_weight_gradient", {"x", "dy"}, {"dweights"}, of_weights}},
          {"x", "weights"}};
}

Family pool_family(const std::string& name, PoolMode mode) {
  const auto forward = [mode](const Arguments& a) {
    ops::pool(a.context, a["x"], a["y"], std::nullopt, pool(a.options, mode), a.scaling);
  };
  const auto with_winners = [mode](const Arguments& a) {
    ops::pool(a.context, a["x"], a["y"], a["winners"], pool(a.options, mode), a.scaling);
  };
  const auto backward = [mode](const Arguments& a) {
    std::optional<ConstTensorView> winners;
    if (mode == PoolMode::max) winners = a["winners"];
    ops::pool_gradient(a.context, a["dy"], winners, a["dx"], pool(a.options, mode), a.scaling);
  };
  const std::vector integers = mode == PoolMode::average ? std::vector<ElementType>{} : std::vector{int8, int32};
  std::vector<Pass> passes{{name, {"x"}, {"y"}, forward, integers},
                           {name + "_gradient", {"dy"}, {"dx"}, backward, integers}};
  if (mode == PoolMode::max) {
    passes.back().inputs.emplace_back("winners");
    passes.insert(passes.begin() + 1, {name + "_with_winners", {"x"}, {"y", "winners"}, with_winners, integers});
  }
  // A maximum is linear too, once its winners are fixed.
  return {name,
          random_pool,
          [mode](const Case& c) { return ops::pool_shape(x_shape(c), pool(c.options, mode)); },
          passes,
          {"x"}};
}

template <auto Read, auto Forward, auto Backward>
std::vector<Pass> feature_window_passes(const std::string& name) {
  return {{name, {"x"}, {"y"}, [](auto& a) { Forward(a.context, a["x"], a["y"], Read(a.options), a.scaling); }},
          {name + "_gradient", {"x", "dy"}, {"dx"}, [](auto& a) {
             Backward(a.context, a["x"], a["dy"], a["dx"], Read(a.options), a.scaling);
           }}};
}

std::optional<ops::BatchNormGradients> parameter_gradients(const Arguments& a) {
  if (!a.views.contains("dscale")) return std::nullopt;
  return ops::BatchNormGradients{a["dscale"], a["dshift"], a.scaling};
}

Family inference_family() {
  const auto forward = [](const Arguments& a) {
    ops::batch_norm(a.context, a["x"], a["scale"], a["shift"], a["mean"], a["variance"], a["y"], norm(a.options),
                    a.scaling);
  };
  const auto backward = [](const Arguments& a) {
    ops::batch_norm_gradient(a.context, a["x"], a["dy"], a["scale"], a["mean"], a["variance"], a["dx"],
                             parameter_gradients(a), norm(a.options), a.scaling);
  };
  const Names read{"x", "dy", "scale", "mean", "variance"};
  return {"batch_norm",
          random_batch_norm,
          x_shape,
          {{"batch_norm", {"x", "scale", "shift", "mean", "variance"}, {"y"}, forward},
           {"batch_norm_gradient", read, {"dx"}, backward},
           {"batch_norm_gradient", read, {"dx", "dscale", "dshift"}, backward}}};
}

Family training_family() {
  const auto forward = [](const Arguments& a) {
    std::optional<ops::RunningStatistics> running;
    if (a.views.contains("mean")) running = {a["mean"], a["variance"]};
    ops::batch_norm_training(a.context, a["x"], a["scale"], a["shift"], running, a["y"], norm(a.options), a.scaling);
  };
  const auto backward = [](const Arguments& a) {
    ops::batch_norm_training_gradient(a.context, a["x"], a["dy"], a["scale"], a["dx"], parameter_gradients(a),
                                      norm(a.options), a.scaling);
  };
  return {"batch_norm_training",
          random_batch_norm,
          x_shape,
          {{"batch_norm_training", {"x", "scale", "shift"}, {"y"}, forward},
           {"batch_norm_training", {"x", "scale", "shift"}, {"y", "mean", "variance"}, forward},
           {"batch_norm_training_gradient", {"x", "dy", "scale"}, {"dx"}, backward},
           {"batch_norm_training_gradient", {"x", "dy", "scale"}, {"dx", "dscale", "dshift"}, backward}}};
}

Family layout_family() {
  const auto pass = [](const std::string& from, const std::string& to) {
    const auto call = [=](const Arguments& a) { ops::change_layout(a.context, a[from], a[to], a.scaling); };
    return Pass{"change_layout", {from}, {to}, call, {int8, int32}};
  };
  return {"change_layout", random_bias, x_shape, {pass("x", "y"), pass("dy", "dx")}, {"x"}};
}

}  // namespace

TensorShape Family::shape_of(const std::string& array, const Case& problem) const {
  if (array.starts_with("y") || array == "dy" || array == "winners") return y_shape(problem);
  return problem.arrays.at(array.starts_with("d") ? array.substr(1) : array).shape;
}

const std::vector<Family>& families() {
  static const std::vector<Family> all{
      bias_family(),
      conv_family<conv, ops::conv_shape, ops::conv, ops::conv_input_gradient, ops::conv_weight_gradient>("conv",
                                                                                                         random_conv),
      conv_family<depthwise, ops::depthwise_conv_shape, ops::depthwise_conv, ops::depthwise_conv_input_gradient,
                  ops::depthwise_conv_weight_gradient>("depthwise_conv", random_depthwise_conv),
      pool_family("max_pool", PoolMode::max),
      pool_family("average_pool", PoolMode::average),
      pool_family("sum_pool", PoolMode::sum),
      {"lrn", random_lrn, x_shape, feature_window_passes<lrn, ops::lrn, ops::lrn_gradient>("lrn")},
      {"lp_pool", random_lp_pool, [](const Case& c) { return ops::lp_pool_shape(x_shape(c), lp_pool(c.options)); },
       feature_window_passes<lp_pool, ops::lp_pool, ops::lp_pool_gradient>("lp_pool")},
      inference_family(),
      training_family(),
      layout_family()};
  return all;
}

const Family& family(const std::string& name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  if (found == families().end()) throw std::out_of_range("no family is called " + name);
  return *found;
}

ElementType type_of(const Pass& pass, const std::string& name, ElementType data) {
  if (name == "winners") return int32;
  if (std::ranges::count(Names{"scale", "shift", "mean", "variance", "dscale", "dshift"}, name) > 0)
    return data == float64 ? float64 : float32;
  return data == int8 && pass.function.ends_with("conv") && name != "x" && name != "weights" ? int32 : data;
}

Arrays run(Backend& backend, Context& context, const Family& of, const Pass& pass, const Case& problem,
           const Setting& setting) {
  std::map<std::string, Placed> placed;
  Arguments arguments{context, problem.options, {}, setting.scaling};
  const auto place = [&](const std::string& name, const Array& array) {
    const auto made = placed.try_emplace(name, backend, array, type_of(pass, name, setting.type), setting.place());
    arguments.views[name] = made.first->second.view();
  };
  for (const std::string& name : pass.inputs) place(name, problem.arrays.at(name));
  for (const std::string& name : pass.outputs) {
    Array unset{of.shape_of(name, problem)};
    std::ranges::fill(unset.values, std::nan(""));
    place(name, problem.arrays.contains(name) ? problem.arrays.at(name) : unset);
  }
  pass.call(arguments);
  context.synchronize();
  Arrays outputs;
  for (const std::string& name : pass.outputs) outputs[name] = placed.at(name).read();
  return outputs;
}

Context OpsTest::make_context() const {
  Context context(GetParam().device);
  context.set_route(route());
  return context;
}

}  // namespace gsyn::test
