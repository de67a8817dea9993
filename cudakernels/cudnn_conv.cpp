// Convolutions, their transposes and matrix products on the `cudnn` and `cudnn_nchw` routes.

#include <algorithm>
#include <limits>

#include "cudakernels/cudnn_tensors.hpp"
#include "cudakernels/kernels.hpp"
#include "ops/linear.hpp"

namespace gsyn::cuda {
namespace {

using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using ConvDescriptor = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
using Order = Staging::Order;

struct Descriptors {
  cudnnHandle_t handle;
  TensorDescriptor wide;
  TensorDescriptor narrow;
  FilterDescriptor filter;
  ConvDescriptor conv;
};

// The algorithms are tried in a fixed order, never timed, so a run repeats bit for bit. FFT and Winograd are left
// out because they round worse than float32, and backward algorithm 0 because it uses atomics.
struct Forward {
  static constexpr bool reads_wide = true;
  static constexpr std::array algorithms{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                         CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};

  static bool supports(const Descriptors& d, cudnnConvolutionFwdAlgo_t algorithm, std::size_t& workspace) {
    return GSYN_ACCEPTED(cudnnGetConvolutionForwardWorkspaceSize(d.handle, d.wide.get(), d.filter.get(), d.conv.get(),
                                                                 d.narrow.get(), algorithm, &workspace));
  }
  static void run(const Descriptors& d, cudnnConvolutionFwdAlgo_t algorithm, const float* in, const float* weights,
                  float* out, Blend blend, std::span<std::byte> workspace) {
    GSYN_CHECK(cudnnConvolutionForward(d.handle, &blend.alpha, d.wide.get(), in, d.filter.get(), weights, d.conv.get(),
                                       algorithm, workspace.data(), workspace.size(), &blend.beta, d.narrow.get(),
                                       out));
  }
};

struct Backward {
  static constexpr bool reads_wide = false;
  static constexpr std::array algorithms{CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};

  static bool supports(const Descriptors& d, cudnnConvolutionBwdDataAlgo_t algorithm, std::size_t& workspace) {
    return GSYN_ACCEPTED(cudnnGetConvolutionBackwardDataWorkspaceSize(
        d.handle, d.filter.get(), d.narrow.get(), d.conv.get(), d.wide.get(), algorithm, &workspace));
  }
  static void run(const Descriptors& d, cudnnConvolutionBwdDataAlgo_t algorithm, const float* in, const float* weights,
                  float* out, Blend blend, std::span<std::byte> workspace) {
    GSYN_CHECK(cudnnConvolutionBackwardData(d.handle, &blend.alpha, d.filter.get(), weights, d.narrow.get(), in,
                                            d.conv.get(), algorithm, workspace.data(), workspace.size(), &blend.beta,
                                            d.wide.get(), out));
  }
};

FilterDescriptor describe_filter(const CudnnWindow& window, const Dims& weights, Order order) {
  std::vector<int> extents = window.per_axis(&WindowAxis::kernel);
  extents.insert(extents.begin(), {static_cast<int>(weights.n), static_cast<int>(weights.f)});
  auto filter = create<FilterDescriptor>([](auto* made) { GSYN_CHECK(cudnnCreateFilterDescriptor(made)); });
  GSYN_CHECK(cudnnSetFilterNdDescriptor(filter.get(), CUDNN_DATA_FLOAT,
                                        order == Order::nchw ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC, window.axes() + 2,
                                        extents.data()));
  return filter;
}

ConvDescriptor describe_conv(const CudnnWindow& window, Index groups, Precision precision) {
  auto conv = create<ConvDescriptor>([](auto* made) { GSYN_CHECK(cudnnCreateConvolutionDescriptor(made)); });
  GSYN_CHECK(cudnnSetConvolutionNdDescriptor(conv.get(), window.axes(), window.per_axis(&WindowAxis::padding).data(),
                                             window.per_axis(&WindowAxis::stride).data(),
                                             window.per_axis(&WindowAxis::dilation).data(), CUDNN_CROSS_CORRELATION,
                                             CUDNN_DATA_FLOAT));
  GSYN_CHECK(cudnnSetConvolutionGroupCount(conv.get(), static_cast<int>(groups)));
  // The default math type permits TF32.
  GSYN_CHECK(
      cudnnSetConvolutionMathType(conv.get(), precision == Precision::float32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH));
  return conv;
}

// cuDNN's NHWC convolutions take a tensor that is cropped in its outermost axis, but not one cropped in x.
bool usable_in_place(const Layout& operand, const Framing& framing, bool is_output, bool allow_gaps) {
  const Layout part = operand.crop_space({}, framing.covered);
  if (framing.space != framing.covered || (is_output && part.extent != operand.extent)) return false;
  constexpr Index aligned_floats = 4;
  return part.offset % aligned_floats == 0 && (allow_gaps ? part.has_packed_samples() : part.is_nhwc());
}

template <class Pass>
std::optional<Kernel> plan_slice(Libraries& libraries, Order order, const Conv& op, const Signature& signature,
                                 bool allow_gaps) {
  const Layout& wide = Pass::reads_wide ? signature.inputs[0] : signature.outputs[0];
  const Layout& narrow = Pass::reads_wide ? signature.outputs[0] : signature.inputs[0];
  const Dims weights = signature.inputs[1].extent;
  const CudnnWindow window(op.window, wide, narrow.extent, true);
  const Mover mover = libraries.mover();

  Kernel kernel;
  const auto stage = [&](const Layout& operand, const Framing& framing, bool is_output) {
    return order == Order::nhwc && usable_in_place(operand, framing, is_output, allow_gaps)
               ? Staging(operand, framing)
               : Staging(operand, framing, order, kernel, mover);
  };
  const Staging wide_side = stage(wide, window.framing(), !Pass::reads_wide);
  const Staging narrow_side = stage(narrow, Framing::whole(narrow), Pass::reads_wide);
  const auto descriptors = std::make_shared<const Descriptors>(Descriptors{
      libraries.cudnn(), window.describe(wide_side.layout(), order), window.describe(narrow_side.layout(), order),
      describe_filter(window, weights, order), describe_conv(window, op.groups, signature.precision)});

  std::size_t workspace_bytes = 0;
  const auto* algorithm = std::find_if(Pass::algorithms.begin(), Pass::algorithms.end(), [&](auto candidate) {
    return Pass::supports(*descriptors, candidate, workspace_bytes);
  });
  if (algorithm == Pass::algorithms.end()) return std::nullopt;
  const Index workspace = kernel.reserve_scratch(static_cast<Index>(workspace_bytes));

  const bool permutes_weights = order == Order::nchw && !Layout::nhwc(weights).is_nchw();
  if (permutes_weights) {
    kernel.packed_bytes = float_bytes(weights.count());
    kernel.pack = [mover, weights](const Binding& io) {
      mover.copy(io.input(1), {io.packed_weights(), Layout::nchw(weights)}, Blend::overwrite());
    };
  }
  kernel.launch = [=, source = Pass::reads_wide ? wide_side : narrow_side,
                   target = Pass::reads_wide ? narrow_side : wide_side, blend = signature.blend](const Binding& io) {
    const float* in = source.read(io.input(0), io);
    target.write(io.output(0), blend, io, [&](float* out, Blend own) {
      Pass::run(*descriptors, *algorithm, in, permutes_weights ? io.packed_weights() : io.input(1).data(), out, own,
                {io.scratch + workspace, workspace_bytes});
    });
  };
  return kernel;
}

template <class Pass>
std::optional<Kernel> plan(Libraries& libraries, Order order, const Conv& op, const Signature& signature) {
  if (signature.inputs[1].extent.count() > std::numeric_limits<int>::max()) return std::nullopt;
  const Layout& in = signature.inputs[0];
  const Layout& out = signature.outputs[0];
  return within_cudnn_limit(signature, op.window, Pass::reads_wide ? in : out, Pass::reads_wide ? out : in,
                            [&](const Signature& slice) {
                              std::optional<Kernel> kernel = plan_slice<Pass>(libraries, order, op, slice, true);
                              return kernel ? kernel : plan_slice<Pass>(libraries, order, op, slice, false);
                            });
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
    table.add<Dense>(route.name, [&libraries, order](const Dense&, const Signature& signature) {
      return plan_product<Forward>(libraries, order, signature);
    });
    table.add<DenseTranspose>(route.name, [&libraries, order](const DenseTranspose&, const Signature& signature) {
      return plan_product<Backward>(libraries, order, signature);
    });
  }
}

}  // namespace gsyn::cuda
