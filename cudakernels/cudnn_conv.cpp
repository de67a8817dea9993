// The three passes of convolution, and matrix products on the `cudnn` and `cudnn_nchw` routes.

#include <algorithm>

#include "compute/ops/linear.hpp"
#include "cudakernels/cudnn_tensors.hpp"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

using FilterDescriptor = CudnnOwned<cudnnFilterDescriptor_t, &Cudnn::cudnnDestroyFilterDescriptor>;
using ConvDescriptor = CudnnOwned<cudnnConvolutionDescriptor_t, &Cudnn::cudnnDestroyConvolutionDescriptor>;
using Order = Staging::Order;

struct Descriptors {
  cudnnHandle_t handle;
  TensorDescriptor wide;
  TensorDescriptor narrow;
  FilterDescriptor filter;
  ConvDescriptor conv;
};

// The algorithms are tried in a fixed order, never timed, so a run repeats bit for bit. FFT and Winograd are left
// out because they round worse than float32, and the backward algorithms 0 and 3 because they use atomics.
struct Forward {
  static constexpr bool reads_wide = true;
  static constexpr std::array algorithms{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                         CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};

  static bool supports(const Descriptors& d, cudnnConvolutionFwdAlgo_t algorithm, std::size_t& workspace) {
    return GSYN_ACCEPTED(cudnn_library().cudnnGetConvolutionForwardWorkspaceSize(
        d.handle, d.wide.get(), d.filter.get(), d.conv.get(), d.narrow.get(), algorithm, &workspace));
  }
  static void run(const Descriptors& d, cudnnConvolutionFwdAlgo_t algorithm, const void* in, const void* weights,
                  void* out, const Factors& factors, std::span<std::byte> workspace) {
    GSYN_CHECK(cudnn_library().cudnnConvolutionForward(d.handle, factors.alpha(), d.wide.get(), in, d.filter.get(),
                                                       weights, d.conv.get(), algorithm, workspace.data(),
                                                       workspace.size(), factors.beta(), d.narrow.get(), out));
  }
};

struct Backward {
  static constexpr bool reads_wide = false;
  static constexpr std::array algorithms{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};

  static bool supports(const Descriptors& d, cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t& workspace) {
    return GSYN_ACCEPTED(cudnn_library().cudnnGetConvolutionBackwardDataWorkspaceSize(
        d.handle, d.filter.get(), d.narrow.get(), d.conv.get(), d.wide.get(), algorithm, &workspace));
  }
  static void run(const Descriptors& d, cudnnConvolutionBwdDataAlgo_t algorithm, const void* in, const void* weights,
                  void* out, const Factors& factors, std::span<std::byte> workspace) {
    GSYN_CHECK(cudnn_library().cudnnConvolutionBackwardData(
        d.handle, factors.alpha(), d.filter.get(), weights, d.narrow.get(), in, d.conv.get(), algorithm,
        workspace.data(), workspace.size(), factors.beta(), d.wide.get(), out));
  }
};

struct OfWeights {
  static constexpr std::array algorithms{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};

  static bool supports(const Descriptors& d, cudnnConvolutionBwdFilterAlgo_t algorithm, std::size_t& workspace) {
    return GSYN_ACCEPTED(cudnn_library().cudnnGetConvolutionBackwardFilterWorkspaceSize(
        d.handle, d.wide.get(), d.narrow.get(), d.conv.get(), d.filter.get(), algorithm, &workspace));
  }
  static void run(const Descriptors& d, cudnnConvolutionBwdFilterAlgo_t algorithm, const void* wide, const void* narrow,
                  void* out, const Factors& factors, std::span<std::byte> workspace) {
    GSYN_CHECK(cudnn_library().cudnnConvolutionBackwardFilter(
        d.handle, factors.alpha(), d.wide.get(), wide, d.narrow.get(), narrow, d.conv.get(), algorithm,
        workspace.data(), workspace.size(), factors.beta(), d.filter.get(), out));
  }
};

FilterDescriptor describe_filter(const CudnnWindow& window, const Layout& weights, Order order) {
  std::vector<int> extents = window.per_axis(&WindowAxis::kernel);
  extents.insert(extents.begin(), {static_cast<int>(weights.extent.n), static_cast<int>(weights.extent.f)});
  auto filter =
      create<FilterDescriptor>([](auto* made) { GSYN_CHECK(cudnn_library().cudnnCreateFilterDescriptor(made)); });
  GSYN_CHECK(cudnn_library().cudnnSetFilterNdDescriptor(filter.get(), cudnn_type(weights.type),
                                                        order == Order::nchw ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC,
                                                        window.axes() + 2, extents.data()));
  return filter;
}

ConvDescriptor describe_conv(const CudnnWindow& window, Index groups, const Signature& signature) {
  auto conv =
      create<ConvDescriptor>([](auto* made) { GSYN_CHECK(cudnn_library().cudnnCreateConvolutionDescriptor(made)); });
  GSYN_CHECK(cudnn_library().cudnnSetConvolutionNdDescriptor(
      conv.get(), window.axes(), window.per_axis(&WindowAxis::padding).data(),
      window.per_axis(&WindowAxis::stride).data(), window.per_axis(&WindowAxis::dilation).data(),
      CUDNN_CROSS_CORRELATION, cudnn_type(statistics_type(signature.type()))));
  GSYN_CHECK(cudnn_library().cudnnSetConvolutionGroupCount(conv.get(), static_cast<int>(groups)));
  // The default math type permits TF32.
  cudnnMathType_t math = signature.precision == Precision::float32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
  if (element_bytes(signature.type()) == 2) math = CUDNN_TENSOR_OP_MATH;
  GSYN_CHECK(cudnn_library().cudnnSetConvolutionMathType(conv.get(), math));
  return conv;
}

// cuDNN's NHWC convolutions take a tensor that is cropped in its outermost axis, but not one cropped in x.
bool usable_in_place(const Layout& operand, const Framing& framing, bool is_output, bool allow_gaps) {
  const Layout part = operand.crop_space({}, framing.covered);
  if (framing.space != framing.covered || (is_output && part.extent != operand.extent)) return false;
  return part.is_aligned() && (allow_gaps ? part.has_packed_samples() : part.is_nhwc());
}

// One pass, with its descriptors, algorithm and workspace settled.
template <class Pass>
class Call {
 public:
  /// Gives nothing where no algorithm takes the tensors within the workspace limit.
  static std::optional<Call> plan(Libraries& libraries, Order order, const Conv& op, const CudnnWindow& window,
                                  const Staging& wide, const Staging& narrow, const Layout& weights,
                                  const Signature& signature, Kernel& kernel) {
    Call call;
    call.type_ = signature.type();
    call.descriptors_ = std::make_shared<const Descriptors>(
        Descriptors{libraries.cudnn(), window.describe(wide.layout(), order), window.describe(narrow.layout(), order),
                    describe_filter(window, weights, order), describe_conv(window, op.groups, signature)});
    const Index room = signature.workspace_limit - kernel.scratch_bytes - kernel.packed_bytes;
    const auto* algorithm = std::ranges::find_if(Pass::algorithms, [&](auto candidate) {
      return Pass::supports(*call.descriptors_, candidate, call.workspace_bytes_) &&
             round_up(static_cast<Index>(call.workspace_bytes_), Layout::alignment) <= room;
    });
    if (algorithm == Pass::algorithms.end()) return std::nullopt;
    call.algorithm_ = *algorithm;
    call.workspace_ = kernel.reserve_scratch(static_cast<Index>(call.workspace_bytes_));
    return call;
  }

  void operator()(const Binding& io, const void* first, const void* second, void* out, Blend blend) const {
    Pass::run(*descriptors_, algorithm_, first, second, out, {blend, type_},
              {io.scratch + workspace_, workspace_bytes_});
  }

 private:
  std::shared_ptr<const Descriptors> descriptors_;
  typename decltype(Pass::algorithms)::value_type algorithm_{};
  ElementType type_{};
  Index workspace_ = 0;
  std::size_t workspace_bytes_ = 0;
};

template <class Pass>
std::optional<Kernel> plan_slice(Libraries& libraries, Order order, const Conv& op, const Signature& signature,
                                 bool allow_gaps) {
  const Layout& wide = Pass::reads_wide ? signature.inputs[0] : signature.outputs[0];
  const Layout& narrow = Pass::reads_wide ? signature.outputs[0] : signature.inputs[0];
  const Layout& weights = signature.inputs[1];
  const CudnnWindow window(op.window, wide, narrow.extent, true);
  const Mover mover = libraries.mover();

  Kernel kernel;
  const auto stage = [&](const Layout& operand, const Framing& framing, bool is_output) {
    return order == Order::nhwc && usable_in_place(operand, framing, is_output, allow_gaps)
               ? Staging(operand, framing)
               : Staging::packed(operand, framing, order, kernel, mover);
  };
  const Staging wide_side = stage(wide, window.framing(), !Pass::reads_wide);
  const Staging narrow_side = stage(narrow, Framing::whole(narrow), Pass::reads_wide);
  const bool copies_weights = !weights.is_aligned() || !(order == Order::nchw ? weights.is_nchw() : weights.is_nhwc());
  if (copies_weights) {
    const Layout wanted =
        order == Order::nchw ? Layout::nchw(weights.extent, weights.type) : Layout::nhwc(weights.extent, weights.type);
    kernel.packed_bytes = weights.bytes();
    kernel.pack = [mover, wanted](const Binding& io) {
      mover.copy(io.inputs[1], {io.packed, wanted}, Blend::overwrite());
    };
  }
  const auto call = Call<Pass>::plan(libraries, order, op, window, wide_side, narrow_side, weights, signature, kernel);
  if (!call) return std::nullopt;
  kernel.launch = [=, run = *call, source = Pass::reads_wide ? wide_side : narrow_side,
                   target = Pass::reads_wide ? narrow_side : wide_side, blend = signature.blend](const Binding& io) {
    const void* in = source.read(io.inputs[0], io);
    target.write(io.outputs[0], blend, io, [&](void* out, Blend own) {
      run(io, in, copies_weights ? io.packed : io.inputs[1].data(), out, own);
    });
  };
  return kernel;
}

template <class Pass>
std::optional<Kernel> plan(Libraries& libraries, Order order, const Conv& op, const Signature& signature) {
  if (!is_floating(signature.type()) || signature.inputs[1].extent.count() > largest_cudnn_tensor) return std::nullopt;
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  return within_cudnn_limit(signature, op.window, Pass::reads_wide ? in : out, Pass::reads_wide ? out : in,
                            [&](const Signature& slice) {
                              std::optional<Kernel> kernel = plan_slice<Pass>(libraries, order, op, slice, true);
                              return kernel ? kernel : plan_slice<Pass>(libraries, order, op, slice, false);
                            });
}

std::optional<Kernel> plan_weight_gradient(Libraries& libraries, Order order, const ConvWeightGradient& op,
                                           const Signature& signature) {
  const Layout& wide = signature.inputs[0];
  const Layout& narrow = signature.inputs[1];
  const Layout& weights = signature.outputs[0];
  const CudnnWindow window(op.forward.window, wide, narrow.extent, true);
  if (std::max({window.framing().extent(wide).count(), narrow.extent.count(), weights.extent.count()}) >
      largest_cudnn_tensor)
    return std::nullopt;
  Kernel kernel;
  const Staging activity = Staging::packed(wide, window.framing(), order, kernel, libraries.mover());
  const Staging gradient = Staging::packed(narrow, order, kernel, libraries.mover());
  const Staging target = Staging::packed(weights, order, kernel, libraries.mover());
  const auto call =
      Call<OfWeights>::plan(libraries, order, op.forward, window, activity, gradient, weights, signature, kernel);
  if (!call) return std::nullopt;
  kernel.launch = [=, run = *call, blend = signature.blend](const Binding& io) {
    target.write(io.outputs[0], blend, io, [&](void* out, Blend own) {
      run(io, activity.read(io.inputs[0], io), gradient.read(io.inputs[1], io), out, own);
    });
  };
  return kernel;
}

// A matrix product is a 1×1 convolution of a single cell.
template <class Pass>
std::optional<Kernel> plan_product(Libraries& libraries, Order order, const Signature& signature) {
  return with_flat_operands(signature, libraries.mover(),
                            [&](const Signature& flat) { return plan<Pass>(libraries, order, Conv{}, flat); });
}

}  // namespace

void add_cudnn_conv_kernels(KernelTable& table, Libraries& libraries) {
  for (const CudnnRoute& route : cudnn_routes) {
    const Order order = route.order;
    table.add<Conv>(route.name, [&libraries, order](const Conv& op, const Signature& signature) {
      return plan<Forward>(libraries, order, op, signature);
    });
    table.add<ConvTranspose>(route.name, [&libraries, order](const ConvTranspose& op, const Signature& signature) {
      return plan<Backward>(libraries, order, op.forward, signature);
    });
    table.add<ConvWeightGradient>(route.name, std::bind_front(plan_weight_gradient, std::ref(libraries), order));
    table.add<Dense>(route.name, [&libraries, order](const Dense&, const Signature& signature) {
      return plan_product<Forward>(libraries, order, signature);
    });
    table.add<DenseTranspose>(route.name, [&libraries, order](const DenseTranspose&, const Signature& signature) {
      return plan_product<Backward>(libraries, order, signature);
    });
  }
}

}  // namespace gsyn::cuda
