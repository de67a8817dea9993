// gsyn/ops.hpp as it is. ops.py makes the outputs and the options.

#include "gsyn/ops.hpp"

#include "bindings.hpp"

namespace gsyn::python {
namespace {

using namespace ops;

void bind_context(nb::module_& module) {
  using Owned = OfOneProcess<Context>;
  const nb::class_<Context> base(module, "ContextBase");
  nb::class_<Owned, Context>(module, "Context")
      .def("__init__",
           [](Owned* self, Device device, std::uintptr_t stream) { new (self) Owned(device, as_stream(stream)); })
      .def("set_route", &Context::set_route)
      .def("set_workspace_limit", &Context::set_workspace_limit)
      .def("last_route", &Context::last_route)
      .def("synchronize", &Context::synchronize, nb::call_guard<nb::gil_scoped_release>());
}

void bind_options(nb::module_& module) {
  nb::enum_<PoolMode>(module, "PoolMode")
      .value("max", PoolMode::max)
      .value("average", PoolMode::average)
      .value("sum", PoolMode::sum);
  nb::enum_<Ties>(module, "Ties").value("first", Ties::first).value("last", Ties::last);
  nb::class_<Scaling>(module, "Scaling").def(nb::init<double, double>());
  nb::class_<Padding>(module, "Padding").def(nb::init<Extents, Extents, bool>());
  nb::class_<ConvOptions>(module, "ConvOptions").def(nb::init<Extents, Extents, Padding, std::int64_t>());
  nb::class_<DepthwiseOptions>(module, "DepthwiseOptions").def(nb::init<Extents, Extents, Padding, std::int64_t>());
  nb::class_<PoolOptions>(module, "PoolOptions")
      .def(nb::init<PoolMode, Extents, Extents, Extents, Padding, bool, bool, Ties, bool>());
  nb::class_<LrnOptions>(module, "LrnOptions").def(nb::init<std::int64_t, double, double, double>());
  nb::class_<LpPoolOptions>(module, "LpPoolOptions").def(nb::init<double, std::int64_t, std::int64_t>());
  nb::class_<BatchNormOptions>(module, "BatchNormOptions").def(nb::init<double, double>());
  nb::class_<RunningStatistics>(module, "RunningStatistics")
      .def(nb::init<TensorView, TensorView>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
  nb::class_<BatchNormGradients>(module, "BatchNormGradients")
      .def(nb::init<TensorView, TensorView, Scaling>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>());
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_context(module);
  bind_options(module);
  const auto add = [&module](const char* name, auto function) {
    module.def(name, function, nb::call_guard<nb::gil_scoped_release>());
  };
  add("feature_shape", feature_shape);
  add("add_bias", add_bias);
  add("bias_gradient", bias_gradient);
  add("conv_shape", conv_shape);
  add("conv", conv);
  add("conv_input_gradient", conv_input_gradient);
  add("conv_weight_gradient", conv_weight_gradient);
  add("depthwise_conv_shape", depthwise_conv_shape);
  add("depthwise_conv", depthwise_conv);
  add("depthwise_conv_input_gradient", depthwise_conv_input_gradient);
  add("depthwise_conv_weight_gradient", depthwise_conv_weight_gradient);
  add("pool_shape", pool_shape);
  add("pool", pool);
  add("pool_gradient", pool_gradient);
  add("lrn", lrn);
  add("lrn_gradient", lrn_gradient);
  add("lp_pool_shape", lp_pool_shape);
  add("lp_pool", lp_pool);
  add("lp_pool_gradient", lp_pool_gradient);
  add("batch_norm", batch_norm);
  add("batch_norm_gradient", batch_norm_gradient);
  add("batch_norm_training", batch_norm_training);
  add("batch_norm_training_gradient", batch_norm_training_gradient);
  add("change_layout_shape", change_layout_shape);
  add("change_layout", change_layout);
}

}  // namespace gsyn::python
