// The `onednn` route, for oneDNN 2 and 3.

#include <dnnl.hpp>

#include "compute/cpu/cpu_backend.hpp"
#include "compute/cpu/kernels.hpp"
#include "compute/ops/linear.hpp"
#include "compute/ops/pool.hpp"
#include "compute/ops/staging.hpp"

namespace gsyn {
namespace cpu {
namespace {

using Desc = dnnl::memory::desc;
using Extents = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto f32 = dnnl::memory::data_type::f32;
constexpr auto inference = dnnl::prop_kind::forward_inference;
constexpr auto direct = dnnl::algorithm::convolution_direct;

struct Session {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};

  dnnl::memory wrap(const Desc& desc, const void* data) const { return {desc, engine, const_cast<void*>(data)}; }
  void run(const dnnl::primitive& primitive, const std::unordered_map<int, dnnl::memory>& arguments) {
    primitive.execute(stream, arguments);
    stream.wait();
  }
  void reorder(const dnnl::memory& from, const dnnl::memory& to) {
    run(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }
};

// Version 2 builds a primitive descriptor from an operation descriptor; version 3 takes the same arguments itself.
// Either gives an empty one where there is no implementation.
template <class Primitive, class... Arguments, class... Hint>
typename Primitive::primitive_desc describe(const Session& session, const dnnl::primitive_attr& attributes,
                                            const std::tuple<Arguments...>& operation, const Hint&... hint) {
  const auto build = [&](const Arguments&... arguments) {
#if DNNL_VERSION_MAJOR >= 3
    return typename Primitive::primitive_desc(session.engine, arguments..., hint..., attributes, true);
#else
    return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, session.engine,
                                              hint..., true);
#endif
  };
  return std::apply(build, operation);
}

// The caller supplies the scratchpad, so that it counts towards the model's memory.
dnnl::primitive_attr own_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// A window's numbers as oneDNN takes them. Flat layers drop the z axis, since the 2-D kernels are the faster ones.
struct Geometry {
  Desc wide;    // the side that the window slides over
  Desc narrow;  // the side with one cell per window
  Extents kernel, stride, gaps, before, after;
  Framing framing;
  bool fits = true;  // false where every window lies in the padding

  Geometry(const Window& window, const Layout& wide_operand, const Dims& narrow_extent)
      : framing(Framing::trimmed(wide_operand, window, narrow_extent)) {
    const Dims wide_extent = framing.extent(wide_operand);
    const bool flat = wide_extent.z == 1 && narrow_extent.z == 1 && window.z().kernel == 1 && window.z().padding == 0;
    const Halo reach = window.reach(wide_extent.space(), narrow_extent.space());
    Extents wide_dims{wide_extent.n, wide_extent.f};
    Extents narrow_dims{narrow_extent.n, narrow_extent.f};
    for (int axis = flat ? 1 : 0; axis < spatial_axes; ++axis) {
      const WindowAxis& along = window.axes[axis];
      const Index cells = wide_extent.space()[axis];
      const Index outputs = narrow_extent.space()[axis];
      wide_dims.push_back(cells);
      narrow_dims.push_back(outputs);
      kernel.push_back(along.kernel);
      stride.push_back(along.stride);
      gaps.push_back(along.dilation - 1);
      before.push_back(reach.before[axis]);
      after.push_back(reach.after[axis]);
      fits = fits && along.outputs_within(cells + before.back() + after.back()) == outputs;
    }
    wide = {wide_dims, f32, flat ? Tag::nhwc : Tag::ndhwc};
    narrow = {narrow_dims, f32, flat ? Tag::nhwc : Tag::ndhwc};
  }
};

// oneDNN's fast kernels need packed tensors, so any other operand passes through scratch memory.
Staging packed(const Layout& operand, const Framing& framing, bool must_stage, Kernel& kernel) {
  if (!must_stage && operand.is_nhwc() && framing.covered == operand.extent.space()) return {operand, framing};
  return {operand, framing, Staging::Order::nhwc, kernel, mover()};
}

// Runs a primitive whose wide side is seen through `wide`. The signature's blend is what it does not apply itself.
template <class Primitive>
Kernel launch_primitive(const std::shared_ptr<Session>& session, const typename Primitive::primitive_desc& plan,
                        const Signature& signature, const Framing& wide) {
  constexpr bool backward = std::is_same_v<Primitive, dnnl::convolution_backward_data>;
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  const Blend blend = signature.blend;
  Kernel kernel;
  const Staging source = packed(in, backward ? Framing::whole(in) : wide, false, kernel);
  const Staging target = packed(out, backward ? wide : Framing::whole(out), blend != Blend::overwrite(), kernel);
  const Index scratchpad = kernel.reserve_scratch(static_cast<Index>(plan.scratchpad_desc().get_size()));
  const dnnl::primitive_desc_base& base = plan;
  kernel.launch = [=, primitive = Primitive(plan), from = backward ? base.diff_dst_desc(0) : base.src_desc(0),
                   to = backward ? base.diff_src_desc(0) : base.dst_desc(0), weights = base.weights_desc(0),
                   pad = plan.scratchpad_desc()](const Binding& io) {
    target.write(io.output(0), blend, io, [&](void* result, Blend /*overwrite*/) {
      std::unordered_map<int, dnnl::memory> arguments{
          {backward ? DNNL_ARG_DIFF_DST : DNNL_ARG_SRC, session->wrap(from, source.read(io.input(0), io))},
          {backward ? DNNL_ARG_DIFF_SRC : DNNL_ARG_DST, session->wrap(to, result)},
          {DNNL_ARG_SCRATCHPAD, session->wrap(pad, io.scratch_at(scratchpad))}};
      if (weights.get_size() > 0) arguments.emplace(DNNL_ARG_WEIGHTS, session->wrap(weights, io.packed));
      session->run(primitive, arguments);
    });
  };
  return kernel;
}

// The weights as stored, and with the layout left to oneDNN.
std::pair<Desc, Desc> describe_weights(const Conv& op, const Geometry& geometry, const Layout& weights) {
  const Index group_outputs = weights.extent.n / op.groups;
  Extents dims{group_outputs, weights.extent.f};
  Extents strides{weights.stride.n, weights.stride.f};
  const Spatial steps = weights.stride.space();
  dims.insert(dims.end(), geometry.kernel.begin(), geometry.kernel.end());
  strides.insert(strides.end(), steps.end() - std::ssize(geometry.kernel), steps.end());
  if (op.groups > 1) {
    dims.insert(dims.begin(), op.groups);
    strides.insert(strides.begin(), group_outputs * weights.stride.n);
  }
  return {{dims, f32, strides}, {dims, f32, Tag::any}};
}

Kernel with_reordered_weights(Kernel kernel, const std::shared_ptr<Session>& session, const Desc& stored,
                              const Desc& wanted) {
  kernel.packed_bytes = static_cast<Index>(wanted.get_size());
  kernel.pack = [=](const Binding& io) {
    session->reorder(session->wrap(stored, io.input(1).data()), session->wrap(wanted, io.packed));
  };
  return kernel;
}

dnnl::convolution_forward::primitive_desc describe_conv(const Session& session, const Geometry& g, const Desc& weights,
                                                        const dnnl::primitive_attr& attributes) {
  return describe<dnnl::convolution_forward>(
      session, attributes,
      std::tuple(inference, direct, g.wide, weights, g.narrow, g.stride, g.gaps, g.before, g.after));
}

std::optional<Kernel> plan_conv(const std::shared_ptr<Session>& session, const Conv& op, Signature signature) {
  const Geometry g(op.window, signature.inputs[0], signature.outputs[0].extent);
  if (!g.fits || signature.type() != ElementType::float32) return std::nullopt;
  const auto [stored, any] = describe_weights(op, g, signature.inputs[1]);
  dnnl::primitive_attr attributes = own_scratchpad();
  if (signature.blend == Blend::add() && signature.outputs[0].is_nhwc()) {
    dnnl::post_ops sum;
    sum.append_sum(1.0F);
    attributes.set_post_ops(sum);
    signature.blend = Blend::overwrite();
  }
  const auto plan = describe_conv(*session, g, any, attributes);
  if (!plan) return std::nullopt;
  return with_reordered_weights(launch_primitive<dnnl::convolution_forward>(session, plan, signature, g.framing),
                                session, stored, plan.weights_desc());
}

std::optional<Kernel> plan_conv_transpose(const std::shared_ptr<Session>& session, const ConvTranspose& op,
                                          const Signature& signature) {
  const Geometry g(op.forward.window, signature.outputs[0], signature.inputs[0].extent);
  if (!g.fits || signature.type() != ElementType::float32) return std::nullopt;
  const auto [stored, any] = describe_weights(op.forward, g, signature.inputs[1]);
  const auto forward = describe_conv(*session, g, any, own_scratchpad());
  if (!forward) return std::nullopt;
  const auto plan = describe<dnnl::convolution_backward_data>(
      *session, own_scratchpad(), std::tuple(direct, g.wide, any, g.narrow, g.stride, g.gaps, g.before, g.after),
      forward);
  if (!plan) return std::nullopt;
  return with_reordered_weights(launch_primitive<dnnl::convolution_backward_data>(session, plan, signature, g.framing),
                                session, stored, plan.weights_desc());
}

std::optional<Kernel> plan_weight_gradient(const std::shared_ptr<Session>& session, const ConvWeightGradient& op,
                                           const Signature& signature) {
  const Layout& narrow = signature.inputs[1];
  const Geometry g(op.forward.window, signature.inputs[0], narrow.extent);
  if (!g.fits || signature.type() != ElementType::float32) return std::nullopt;
  const Layout ordered = Layout::nhwc(signature.outputs[0].extent);
  const auto [stored, any] = describe_weights(op.forward, g, ordered);
  const auto forward = describe_conv(*session, g, any, own_scratchpad());
  if (!forward) return std::nullopt;
  const auto plan = describe<dnnl::convolution_backward_weights>(
      *session, own_scratchpad(), std::tuple(direct, g.wide, any, g.narrow, g.stride, g.gaps, g.before, g.after),
      forward);
  if (!plan) return std::nullopt;
  Kernel kernel;
  const Staging activity = packed(signature.inputs[0], g.framing, false, kernel);
  const Staging gradient = packed(narrow, Framing::whole(narrow), false, kernel);
  const Staging target = packed(signature.outputs[0], Framing::whole(ordered), true, kernel);
  const Index scratchpad = kernel.reserve_scratch(static_cast<Index>(plan.scratchpad_desc().get_size()));
  const Index blocked = kernel.reserve_scratch(static_cast<Index>(plan.diff_weights_desc().get_size()));
  kernel.launch = [=, primitive = dnnl::convolution_backward_weights(plan), in_order = stored,
                   blend = signature.blend](const Binding& io) {
    const dnnl::memory sums = session->wrap(plan.diff_weights_desc(), io.scratch + blocked);
    session->run(primitive, {{DNNL_ARG_SRC, session->wrap(g.wide, activity.read(io.inputs[0], io))},
                             {DNNL_ARG_DIFF_DST, session->wrap(g.narrow, gradient.read(io.inputs[1], io))},
                             {DNNL_ARG_DIFF_WEIGHTS, sums},
                             {DNNL_ARG_SCRATCHPAD, session->wrap(plan.scratchpad_desc(), io.scratch + scratchpad)}});
    target.write(io.outputs[0], blend, io,
                 [&](void* result, Blend /*overwrite*/) { session->reorder(sums, session->wrap(in_order, result)); });
  };
  return kernel;
}

std::optional<Kernel> plan_pool(const std::shared_ptr<Session>& session, const Pool& op, Signature signature) {
  const Geometry g(op.window, signature.inputs[0], signature.outputs[0].extent);
  const Dims& wide = signature.inputs[0].extent;
  const Dims& narrow = signature.outputs[0].extent;
  if (signature.type() != ElementType::float32 || op.propagates_nan || !op.suits_libraries(signature, wide, narrow))
    return std::nullopt;
  auto algorithm = dnnl::algorithm::pooling_max;
  if (op.mode == Pool::Mode::average) algorithm = dnnl::algorithm::pooling_avg_exclude_padding;
  if (const std::optional<double> factor = op.whole_window_factor(wide, narrow)) {
    algorithm = dnnl::algorithm::pooling_avg_include_padding;
    signature.blend.alpha *= *factor;
  }
#if DNNL_VERSION_MAJOR >= 3
  const std::tuple operation(inference, algorithm, g.wide, g.narrow, g.stride, g.kernel, g.gaps, g.before, g.after);
#else
  const std::tuple operation(inference, algorithm, g.wide, g.narrow, g.stride, g.kernel, g.before, g.after);
#endif
  const auto plan = describe<dnnl::pooling_forward>(*session, own_scratchpad(), operation);
  if (!plan) return std::nullopt;
  Kernel kernel = launch_primitive<dnnl::pooling_forward>(session, plan, signature, g.framing);
  // A count of spikes that went through an average may miss a whole-number threshold by one rounding, and oneDNN's
  // running sum drifts in a large window.
  constexpr Index most_accurate_taps = 64;
  kernel.last_resort =
      op.mode == Pool::Mode::sum || (op.mode == Pool::Mode::average && op.window.taps() > most_accurate_taps);
  return kernel;
}

template <class Op>
std::optional<Kernel> plan_matrix_product(const Op& /*op*/, const Signature& signature) {
  return with_flat_operands(signature, mover(), [](const Signature& flat) {
    return Kernel{[blend = BlendIn<float>(flat.blend)](const Binding& io) {
      const Dims in = io.input(0).extent();
      const Index outputs = io.output(0).extent().f;
      const dnnl::status status =
          dnnl::sgemm('N', std::is_same_v<Op, Dense> ? 'T' : 'N', in.n, outputs, in.f, blend.alpha, io.input(0).data(),
                      in.f, io.input(1).data(), io.input(1).extent().f, blend.beta, io.output(0).data(), outputs);
      dnnl::error::wrap_c_api(static_cast<dnnl_status_t>(status), "oneDNN could not multiply matrices");
    }};
  });
}

}  // namespace

void add_onednn_kernels(KernelTable& table) {
  const char* route = onednn_route;
  const auto session = std::make_shared<Session>();
  table.add<Conv>(route, std::bind_front(plan_conv, session));
  table.add<ConvTranspose>(route, std::bind_front(plan_conv_transpose, session));
  table.add<ConvWeightGradient>(route, std::bind_front(plan_weight_gradient, session));
  table.add<Pool>(route, std::bind_front(plan_pool, session));
  table.add<Dense>(route, plan_matrix_product<Dense>);
  table.add<DenseTranspose>(route, plan_matrix_product<DenseTranspose>);
}

}  // namespace cpu

bool built_with_onednn() { return true; }

}  // namespace gsyn
