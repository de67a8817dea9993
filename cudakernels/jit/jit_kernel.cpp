#include "cudakernels/jit/jit_kernel.hpp"

#include <cuda.h>
#include <fmt/core.h>

#include "core/environment.hpp"
#include "core/shared_builds.hpp"
#include "cudakernels/checks.hpp"
#include "cudakernels/shared_library.hpp"

namespace gsyn::cuda {
namespace {

// The runtime loads machine code only from CUDA 12.8 on.
struct Driver : SharedLibrary {
  Driver() : SharedLibrary("libcuda.so.1", "the NVIDIA driver cannot be loaded") {}

  void check(CUresult result, const char* call) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    if (cuGetErrorString(result, &text) != CUDA_SUCCESS) text = "an unknown error";
    throw std::runtime_error(fmt::format("{} failed: {}", call, text));
  }

  GSYN_LOADED(cuCtxGetCurrent);
  GSYN_LOADED(cuFuncSetAttribute);
  GSYN_LOADED(cuGetErrorString);
  GSYN_LOADED(cuLaunchKernelEx);
  GSYN_LOADED(cuModuleGetFunction);
  GSYN_LOADED(cuModuleLoadData);
  GSYN_LOADED(cuModuleUnload);
  GSYN_LOADED(cuOccupancyMaxActiveBlocksPerMultiprocessor);
};

const Driver& driver() {
  static const Driver loaded;
  return loaded;
}

#define GSYN_DRIVER(call) driver().check(driver().call, #call)

CUresult unload(CUmodule module) { return driver().cuModuleUnload(module); }

// The variable lets a newer card run the code of the oldest.
Card compiled_for(Card card) {
  if (!environment_variable("GSYN_OLDEST_KERNELS").empty())
    card.architecture = 0;  // NOLINT(concurrency-mt-unsafe): gsyn sets no variable
  return card;
}

}  // namespace

struct JitKernel::Module {
  Owned<CUmodule, unload> module;
  CUfunction function = nullptr;
};

JitKernel::JitKernel(const Card& card, const KernelSource& source, int most_shared_bytes, bool awaits)
    : card_(compiled_for(card)),
      key_(source.key(card_.architecture)),
      most_shared_bytes_(most_shared_bytes),
      awaits_(awaits) {
  static SharedBuilds<Compiled> all;
  compiled_ = all.get(key_, [&] { return compile(source, card_.architecture); });
  if (card.report != nullptr) card.report(source.entry.c_str(), compiled_->log.c_str());
}

const JitKernel::Module& JitKernel::loaded() {
  if (!module_) {
    static SharedBuilds<Module> all;
    CUcontext context = nullptr;
    GSYN_DRIVER(cuCtxGetCurrent(&context));
    module_ = all.get(fmt::format("{} {} {}", static_cast<void*>(context), most_shared_bytes_, key_), [this] {
      Module made{create<Owned<CUmodule, unload>>(
          [this](CUmodule* module) { GSYN_DRIVER(cuModuleLoadData(module, compiled_->image.data())); })};
      GSYN_DRIVER(cuModuleGetFunction(&made.function, made.module.get(), compiled_->symbol.c_str()));
      GSYN_DRIVER(
          cuFuncSetAttribute(made.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most_shared_bytes_));
      return made;
    });
  }
  return *module_;
}

bool JitKernel::can_be_resident(const Grid& grid) {
  int device = 0;
  GSYN_CHECK(cudaGetDevice(&device));
  const auto has = [device](cudaDeviceAttr attribute) {
    int value = 0;
    GSYN_CHECK(cudaDeviceGetAttribute(&value, attribute, device));
    return value != 0;
  };
  if (!has(cudaDevAttrCooperativeLaunch) || !environment_variable("GSYN_SHARED_CARD").empty()) return false;
#if CUDART_VERSION >= 12030
  if (has(cudaDevAttrMpsEnabled)) return false;
#endif
  int each = 0;
  GSYN_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &each, loaded().function, static_cast<int>(grid.threads.x * grid.threads.y * grid.threads.z), grid.shared_bytes));
  return Index{each} * card_.multiprocessors >= Index{grid.blocks.x} * grid.blocks.y * grid.blocks.z;
}

void JitKernel::operator()(const Grid& grid, const Arguments& arguments) { launch(grid, arguments, false); }

void JitKernel::launch_resident(const Grid& grid, const Arguments& arguments) { launch(grid, arguments, true); }

void JitKernel::launch(const Grid& grid, const Arguments& arguments, bool is_resident) {
  CUlaunchAttribute attribute{};
  if (is_resident) {
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  } else {
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config{grid.blocks.x,
                              grid.blocks.y,
                              grid.blocks.z,
                              grid.threads.x,
                              grid.threads.y,
                              grid.threads.z,
                              static_cast<unsigned>(grid.shared_bytes),
                              card_.stream,
                              &attribute,
                              is_resident || (awaits_ && can_start_early(card_.architecture)) ? 1U : 0U};
  GSYN_DRIVER(cuLaunchKernelEx(&config, loaded().function, const_cast<void**>(arguments.data()), nullptr));
}

void launch_when_built(Kernel& kernel, std::function<Kernel::Launch(const Binding&)> build) {
  const auto built = std::make_shared<Kernel::Launch>();
  kernel.prepare = [built, build = std::move(build)](const Binding& io) {
    if (!*built) *built = build(io);
  };
  kernel.launch = [built, prepare = kernel.prepare](const Binding& io) {
    prepare(io);
    (*built)(io);
  };
}

}  // namespace gsyn::cuda
