// Bias, local response normalisation, batch normalisation and layout changes on the `cudnn` and `cudnn_nchw` routes.
// cuDNN cannot be asked in advance whether it takes these calls, so it is given packed tensors.

#include "compute/ops/batch_norm.hpp"
#include "compute/ops/bias.hpp"
#include "compute/ops/feature_windows.hpp"
#include "compute/ops/movement.hpp"
#include "cudakernels/cudnn_tensors.hpp"
#include "cudakernels/kernels.hpp"

namespace gsyn::cuda {
namespace {

using LrnDescriptor = CudnnOwned<cudnnLRNDescriptor_t, &Cudnn::cudnnDestroyLRNDescriptor>;
using Order = Staging::Order;

template <class Owner>
auto shared(Owner owner) {
  return std::shared_ptr(std::move(owner));
}

bool suits_cudnn(const Signature& signature) {
  const auto suits = [](const Layout& layout) {
    const bool per_feature = layout.extent.count() == layout.extent.f;
    return !layout.present() || (is_floating(layout.type) && layout.span() <= largest_cudnn_tensor &&
                                 (!per_feature || (layout.is_nhwc() && layout.is_aligned())));
  };
  return std::ranges::all_of(signature.inputs, suits) && std::ranges::all_of(signature.outputs, suits);
}

// The start of a plan whose tensors all have one extent.
class Call {
 public:
  Call(Libraries& libraries, Order order, const Layout& like)
      : handle(libraries.cudnn()),
        tensor(shared(describe_packed(like, order))),
        mover_(libraries.mover()),
        order_(order) {}

  Staging stage(const Layout& operand, Kernel& kernel) const {
    return Staging::packed(operand, order_, kernel, mover_);
  }
  auto describe(const Layout& per_feature) const { return shared(describe_packed(per_feature, order_)); }

  cudnnHandle_t handle;
  std::shared_ptr<cudnnTensorStruct> tensor;

 private:
  Mover mover_;
  Order order_;
};

std::optional<Kernel> plan(Libraries& libraries, Order order, const AddBias& /*op*/, const Signature& signature) {
  const Call call(libraries, order, signature.outputs[0]);
  Kernel kernel;
  const Staging target = call.stage(signature.outputs[0], kernel);
  kernel.launch = [=, bias = call.describe(signature.inputs[0])](const Binding& io) {
    target.write(io.outputs[0], signature.blend, io, [&](void* out, Blend blend) {
      const Factors factors(blend, signature.type());
      GSYN_CHECK(cudnn_library().cudnnAddTensor(call.handle, factors.alpha(), bias.get(), io.inputs[0].data(),
                                                factors.beta(), call.tensor.get(), out));
    });
  };
  return kernel;
}

std::optional<Kernel> plan(Libraries& libraries, Order order, const BiasGradient& /*op*/, const Signature& signature) {
  if (signature.type() == ElementType::bfloat16) return std::nullopt;
  const Call call(libraries, order, signature.inputs[0]);
  Kernel kernel;
  const Staging source = call.stage(signature.inputs[0], kernel);
  kernel.launch = [=, bias = call.describe(signature.outputs[0]),
                   factors = Factors(signature.blend, signature.type())](const Binding& io) {
    GSYN_CHECK(cudnn_library().cudnnConvolutionBackwardBias(call.handle, factors.alpha(), call.tensor.get(),
                                                            source.read(io.inputs[0], io), factors.beta(), bias.get(),
                                                            io.outputs[0].data()));
  };
  return kernel;
}

std::optional<Kernel> plan(Libraries& libraries, Order /*order*/, const ChangeLayout& /*op*/,
                           const Signature& signature) {
  return Kernel{[handle = libraries.cudnn(), from = shared(describe_strided(signature.inputs[0])),
                 to = shared(describe_strided(signature.outputs[0])),
                 factors = Factors(signature.blend, signature.type())](const Binding& io) {
    GSYN_CHECK(cudnn_library().cudnnTransformTensor(handle, factors.alpha(), from.get(), io.inputs[0].data(),
                                                    factors.beta(), to.get(), io.outputs[0].data()));
  }};
}

// Gives null beyond cuDNN's limits.
std::shared_ptr<cudnnLRNStruct> describe_lrn(const Lrn& op, ElementType type) {
  if (type == ElementType::bfloat16 || op.size > CUDNN_LRN_MAX_N || op.k < CUDNN_LRN_MIN_K ||
      op.beta < CUDNN_LRN_MIN_BETA)
    return nullptr;
  auto lrn = create<LrnDescriptor>([](auto* made) { GSYN_CHECK(cudnn_library().cudnnCreateLRNDescriptor(made)); });
  GSYN_CHECK(cudnn_library().cudnnSetLRNDescriptor(lrn.get(), static_cast<unsigned>(op.size), op.alpha, op.beta, op.k));
  return lrn;
}

void run_lrn(const Call& call, cudnnLRNDescriptor_t lrn, const void* x, void* y, const Factors& factors) {
  GSYN_CHECK(cudnn_library().cudnnLRNCrossChannelForward(call.handle, lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1,
                                                         factors.alpha(), call.tensor.get(), x, factors.beta(),
                                                         call.tensor.get(), y));
}

std::optional<Kernel> plan(Libraries& libraries, Order order, const Lrn& op, const Signature& signature) {
  const auto lrn = describe_lrn(op, signature.type());
  if (!lrn) return std::nullopt;
  const Call call(libraries, order, signature.inputs[0]);
  Kernel kernel;
  const Staging source = call.stage(signature.inputs[0], kernel);
  const Staging target = call.stage(signature.outputs[0], kernel);
  kernel.launch = [=](const Binding& io) {
    target.write(io.outputs[0], signature.blend, io, [&](void* y, Blend blend) {
      run_lrn(call, lrn.get(), source.read(io.inputs[0], io), y, {blend, signature.type()});
    });
  };
  return kernel;
}

// cuDNN wants the forward result too, so that is computed first.
std::optional<Kernel> plan(Libraries& libraries, Order order, const LrnBackward& op, const Signature& signature) {
  const auto lrn = describe_lrn(op.forward, signature.type());
  // Its rounding error grows with the features, and beyond this many it is no longer that of float32.
  constexpr Index most_features = 256;
  if (!lrn || signature.inputs[0].extent.f > most_features) return std::nullopt;
  const Call call(libraries, order, signature.inputs[0]);
  Kernel kernel;
  const Staging gradient = call.stage(signature.inputs[0], kernel);
  const Staging source = call.stage(signature.inputs[1], kernel);
  const Staging target = call.stage(signature.outputs[0], kernel);
  const Index result = kernel.reserve_scratch(signature.inputs[0].bytes());
  kernel.launch = [=](const Binding& io) {
    const void* x = source.read(io.inputs[1], io);
    const void* dy = gradient.read(io.inputs[0], io);
    run_lrn(call, lrn.get(), x, io.scratch + result, {Blend::overwrite(), signature.type()});
    target.write(io.outputs[0], signature.blend, io, [&](void* dx, Blend blend) {
      const Factors factors(blend, signature.type());
      cudnnTensorDescriptor_t tensor = call.tensor.get();
      GSYN_CHECK(cudnn_library().cudnnLRNCrossChannelBackward(call.handle, lrn.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1,
                                                              factors.alpha(), tensor, io.scratch + result, tensor, dy,
                                                              tensor, x, factors.beta(), tensor, dx));
    });
  };
  return kernel;
}

std::optional<Kernel> plan(Libraries& libraries, Order order, const BatchNorm& op, const Signature& signature) {
  if (op.training && op.follows_clock) return std::nullopt;
  const Call call(libraries, order, signature.inputs[0]);
  Kernel kernel;
  const Staging source = call.stage(signature.inputs[0], kernel);
  const Staging target = call.stage(signature.outputs[0], kernel);
  kernel.launch = [=, parameters = call.describe(signature.inputs[BatchNorm::scale])](const Binding& io) {
    const void* x = source.read(io.inputs[0], io);
    const auto input = [&io](BatchNorm::Input which) { return io.inputs[which].data(); };
    const auto output = [&io](BatchNorm::Output which) { return io.optional_output<void>(which).data(); };
    target.write(io.outputs[0], signature.blend, io, [&](void* y, Blend blend) {
      const Factors factors(blend, signature.type());
      cudnnTensorDescriptor_t tensor = call.tensor.get();
      GSYN_CHECK(op.training ? cudnn_library().cudnnBatchNormalizationForwardTraining(
                                   call.handle, CUDNN_BATCHNORM_SPATIAL, factors.alpha(), factors.beta(), tensor, x,
                                   tensor, y, parameters.get(), input(BatchNorm::scale), input(BatchNorm::shift),
                                   op.tracking.momentum, output(BatchNorm::running_mean),
                                   output(BatchNorm::running_variance), op.epsilon, nullptr, nullptr)
                             : cudnn_library().cudnnBatchNormalizationForwardInference(
                                   call.handle, CUDNN_BATCHNORM_SPATIAL, factors.alpha(), factors.beta(), tensor, x,
                                   tensor, y, parameters.get(), input(BatchNorm::scale), input(BatchNorm::shift),
                                   input(BatchNorm::mean), input(BatchNorm::variance), op.epsilon));
    });
  };
  return kernel;
}

std::optional<Kernel> plan(Libraries& libraries, Order order, const BatchNormBackward& op, const Signature& signature) {
  if (!op.forward.training || op.forward.follows_clock) return std::nullopt;
  const Call call(libraries, order, signature.inputs[0]);
  const Layout& per_feature = signature.inputs[BatchNorm::scale];
  const bool wanted = signature.has_output(BatchNormBackward::scale_gradient);
  Kernel kernel;
  const Staging gradient = call.stage(signature.inputs[0], kernel);
  const Staging source = call.stage(signature.inputs[BatchNormBackward::original], kernel);
  const Staging target = call.stage(signature.outputs[0], kernel);
  const Index spare_bytes = wanted ? 0 : per_feature.bytes();
  const std::array spare{kernel.reserve_scratch(spare_bytes), kernel.reserve_scratch(spare_bytes)};
  kernel.launch = [=, parameters = call.describe(per_feature),
                   of_parameters =
                       Factors(wanted ? op.parameter_blend : Blend::overwrite(), signature.type())](const Binding& io) {
    const void* x = source.read(io.inputs[BatchNormBackward::original], io);
    const void* dy = gradient.read(io.inputs[0], io);
    const auto output = [&](BatchNormBackward::Output which) {
      return wanted ? io.outputs[which].data() : io.scratch + spare.at(which - 1);
    };
    target.write(io.outputs[0], signature.blend, io, [&](void* dx, Blend blend) {
      const Factors factors(blend, signature.type());
      cudnnTensorDescriptor_t tensor = call.tensor.get();
      GSYN_CHECK(cudnn_library().cudnnBatchNormalizationBackward(
          call.handle, CUDNN_BATCHNORM_SPATIAL, factors.alpha(), factors.beta(), of_parameters.alpha(),
          of_parameters.beta(), tensor, x, tensor, dy, tensor, dx, parameters.get(), io.inputs[BatchNorm::scale].data(),
          output(BatchNormBackward::scale_gradient), output(BatchNormBackward::shift_gradient), op.forward.epsilon,
          nullptr, nullptr));
    });
  };
  return kernel;
}

template <class... Ops>
void add_routes(KernelTable& table, Libraries& libraries) {
  for (const CudnnRoute& route : cudnn_routes) {
    const auto planner = [&libraries, order = route.order](const auto& op, const Signature& signature) {
      return suits_cudnn(signature) ? plan(libraries, order, op, signature) : std::nullopt;
    };
    (table.add<Ops>(route.name, planner), ...);
  }
}

}  // namespace

void add_cudnn_feature_kernels(KernelTable& table, Libraries& libraries) {
  add_routes<AddBias, BiasGradient, ChangeLayout, Lrn, LrnBackward, BatchNorm, BatchNormBackward>(table, libraries);
}

}  // namespace gsyn::cuda
