#include "cudakernels/cuda_backend.hpp"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include <charconv>
#include <cstring>

#include "compute/ops/plugin_op.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "cudakernels/kernels.hpp"
#include "cudakernels/learning.hpp"
#include "cudakernels/libraries.hpp"
#include "cudakernels/spike_gradient/gradient.hpp"
#include "cudakernels/trial.hpp"

namespace gsyn {
namespace cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

constexpr int oldest_architecture = 8;

int current_device() {
  int device = 0;
  GSYN_CHECK(cudaGetDevice(&device));
  return device;
}

cudaDeviceProp usable_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    int driver = 0;
    GSYN_CHECK(cudaDriverGetVersion(&driver));
    throw DeviceUnavailable(driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status));
  }
  cudaDeviceProp properties{};
  GSYN_CHECK(cudaGetDeviceProperties(&properties, current_device()));
  if (properties.major < oldest_architecture) {
    throw DeviceUnavailable(fmt::format("{} has compute capability {}.{}, and gsyn needs {}.0", properties.name,
                                        properties.major, properties.minor, oldest_architecture));
  }
  try_built_kernels(properties.name);
  return properties;
}

// The variable lets a large card run the plans of a smaller one.
int shared_bytes_of(const cudaDeviceProp& properties) {
  const auto own = static_cast<int>(properties.sharedMemPerBlockOptin);
  const char* text = std::getenv("GSYN_SHARED_KB");  // NOLINT(concurrency-mt-unsafe): gsyn sets no variable
  if (text == nullptr) return own;
  int kilobytes = 0;
  const char* end = text + std::strlen(text);
  if (std::from_chars(text, end, kilobytes).ptr != end || kilobytes < least_shared_bytes / 1024 ||
      kilobytes > own / 1024)
    throw InputError(
        fmt::format("GSYN_SHARED_KB: found {}, expected {} to {}", quote(text), least_shared_bytes / 1024, own / 1024));
  return kilobytes * 1024;
}

Index free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  GSYN_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<Index>(free);
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const cudaDeviceProp& properties, std::optional<void*> stream, bool tries_compiler)
      : name_(properties.name),
        own_stream_(stream ? nullptr : make_stream()),
        compute_(stream ? static_cast<cudaStream_t>(*stream) : own_stream_.get()) {
    const Card card{compute_, properties.multiProcessorCount, shared_bytes_of(properties),
                    10 * properties.major + properties.minor};
    if (tries_compiler) try_compiled_kernels(card);
    const auto add_own = [&](const GemmRoute& route) {
      add_tile_kernels(kernels(), card, route);
      add_fused_update_kernels(kernels(), card, route);
    };
    add_small_depthwise_kernels(kernels(), card);
    add_depthwise_kernels(kernels(), card);
    add_spike_gradient_kernels(kernels(), card);
    add_conv_product_kernels(kernels(), card);
    add_own({"native+events", Method::adaptive});
    add_copy_kernels(kernels(), compute_);
    add_feature_window_kernels(kernels(), compute_);
    add_per_feature_kernels(kernels(), card);
    add_pool_kernels(kernels(), card);
    add_cublas_kernels(kernels(), libraries_);
    add_cudnn_conv_kernels(kernels(), libraries_);
    add_cudnn_feature_kernels(kernels(), libraries_);
    add_cudnn_pool_kernels(kernels(), libraries_);
    add_own({native_route, Method::dense});
    add_own({events_route, Method::events});
    add_general_conv_kernels(kernels(), compute_);
    add_synapse_kernels(kernels(), compute_);
    add_circuit_kernels(kernels(), card);
    add_sparse_kernels(kernels(), compute_);
    add_sparse_learning_kernels(kernels(), card);
    add_movement_kernels(kernels(), compute_);
    add_packed_kernels(kernels(), card);
    add_coding_kernels(kernels(), card);
    add_recurrent_kernels(kernels(), card);
    add_learning_kernels(kernels(), card);
    add_portable_kernels(kernels(), compute_);
    add_product_kernels(kernels(), compute_);
    add_update_kernels(kernels(), card);
    add_update_gradient_kernels(kernels(), card);
    add_activity_gradient_kernels(kernels(), card);
    add_thin_weight_gradient_kernels(kernels(), card);
    add_weight_gradient_kernels(kernels(), card);
    add_plugin_kernels(kernels(), Device::cuda, compute_);
  }

  Device device() const override { return Device::cuda; }
  std::string description() const override { return name_; }
  int card() const override { return ordinal_; }

  Index available_bytes() const override { return free_bytes(); }
  Index used_bytes() const override { return available_at_start_ - available_bytes(); }

  bool can_reach(const void* address) const override {
    cudaPointerAttributes found{};
    GSYN_CHECK(cudaPointerGetAttributes(&found, address));
    return found.devicePointer != nullptr && (found.type != cudaMemoryTypeDevice || found.device == ordinal_);
  }

  Memory allocate(Index bytes) override {
    void* address = nullptr;
    GSYN_CHECK(cudaMalloc(&address, bytes));
    Memory memory(static_cast<std::byte*>(address), [](std::byte* owned) { Destroyer<cudaFree>()(owned); });
    clear(address, bytes);
    GSYN_CHECK(cudaStreamSynchronize(compute_));
    return memory;
  }

  Memory allocate_staging(Index bytes) override {
    void* address = nullptr;
    GSYN_CHECK(cudaMallocHost(&address, bytes));
    return {static_cast<std::byte*>(address), [](std::byte* owned) { Destroyer<cudaFreeHost>()(owned); }};
  }

  void clear(void* device, Index bytes) override { GSYN_CHECK(cudaMemsetAsync(device, 0, bytes, compute_)); }

  void upload(void* device, const void* host, Index bytes) override {
    GSYN_CHECK(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, uploads_.get()));
    order(uploads_.get(), compute_);
  }

  void download(void* host, const void* device, Index bytes) override {
    order(compute_, downloads_.get());
    GSYN_CHECK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, downloads_.get()));
  }

  void snapshot(void* host, const void* device, Index bytes) override {
    GSYN_CHECK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, compute_));
  }

  void follow(void* stream) override {
    if (const int current = current_device(); current != ordinal_)
      throw std::logic_error(
          fmt::format("this model is on CUDA device {}, and this thread's current one is {}", ordinal_, current));
    order(static_cast<cudaStream_t>(stream), compute_);
  }

  void precede(void* stream) override { order(compute_, static_cast<cudaStream_t>(stream)); }

  Action fence() override {
    order(compute_, downloads_.get());
    const std::shared_ptr reached = make_event();
    GSYN_CHECK(cudaEventRecord(reached.get(), downloads_.get()));
    return [reached] { GSYN_CHECK(cudaEventSynchronize(reached.get())); };
  }

  Action record(Action launches) override { return launcher_of(capture(launches)); }

  Action record_flagged(int* flag, Action launches) override {
    const Graph body = capture(launches);
    const auto graph = create<Graph>([](cudaGraph_t* made) { GSYN_CHECK(cudaGraphCreate(made, 0)); });
    cudaGraphNode_t node = nullptr;
    GSYN_CHECK(cudaGraphAddChildGraphNode(&node, add_flagged_body(graph.get(), flag), nullptr, 0, body.get()));
    return launcher_of(graph);
  }

  // Within a graph, so that the gaps between launches from the host are not counted.
  std::vector<double> time(const std::function<void(const Action&)>& launches) override {
    std::vector<Event> marks;
    const Action lap = [&] {
      marks.push_back(make_event(cudaEventDefault));
      GSYN_CHECK(cudaEventRecordWithFlags(marks.back().get(), compute_, cudaEventRecordExternal));
    };
    const Action graph = record([&] {
      lap();
      launches(lap);
    });
    graph();
    finish();
    std::vector<double> laps;
    for (std::size_t i = 1; i < marks.size(); ++i) {
      float milliseconds = 0;
      GSYN_CHECK(cudaEventElapsedTime(&milliseconds, marks[i - 1].get(), marks[i].get()));
      laps.push_back(milliseconds / 1e3);
    }
    return laps;
  }

  void within_range(const char* name, const Action& launches) override {
    nvtxRangePushA(name);
    const std::unique_ptr<const char, void (*)(const char*)> range(name, [](const char*) { nvtxRangePop(); });
    launches();
  }

 private:
  Graph capture(const Action& launches) {
    GSYN_CHECK(cudaStreamBeginCapture(compute_, cudaStreamCaptureModeThreadLocal));
    try {
      launches();
    } catch (...) {
      // The launch's own error says more than that of ending a broken capture.
      create<Graph>([this](cudaGraph_t* graph) { static_cast<void>(cudaStreamEndCapture(compute_, graph)); });
      throw;
    }
    return create<Graph>([this](cudaGraph_t* graph) { GSYN_CHECK(cudaStreamEndCapture(compute_, graph)); });
  }

  Action launcher_of(const Graph& graph) {
    const std::shared_ptr runnable =
        create<GraphExec>([&graph](auto* made) { GSYN_CHECK(cudaGraphInstantiate(made, graph.get(), 0)); });
    return [this, runnable] { GSYN_CHECK(cudaGraphLaunch(runnable.get(), compute_)); };
  }

  void order(cudaStream_t first, cudaStream_t then) {
    GSYN_CHECK(cudaEventRecord(handover_.get(), first));
    GSYN_CHECK(cudaStreamWaitEvent(then, handover_.get()));
  }

  std::string name_;
  int ordinal_ = current_device();
  Stream own_stream_;
  cudaStream_t compute_;
  Stream uploads_ = make_stream();
  Stream downloads_ = make_stream();
  Event handover_ = make_event();
  Libraries libraries_{compute_};
  Index available_at_start_ = free_bytes();
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(std::optional<void*> stream) {
  return std::make_unique<cuda::CudaBackend>(cuda::usable_device(), stream, false);
}

std::unique_ptr<Backend> make_cuda_backend_for_model() {
  return std::make_unique<cuda::CudaBackend>(cuda::usable_device(), std::nullopt, true);
}

void take_card(Index turn) {
  int count = 0;
  // make_cuda_backend says why there is none.
  if (cudaGetDeviceCount(&count) == cudaSuccess && count > 0) GSYN_CHECK(cudaSetDevice(static_cast<int>(turn % count)));
}

bool built_with_cuda() { return true; }

}  // namespace gsyn
