#include "cudakernels/cuda_backend.hpp"

#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include "cudakernels/kernels.hpp"
#include "cudakernels/libraries.hpp"

namespace gsyn {
namespace cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

constexpr int oldest_architecture = 8;

cudaDeviceProp usable_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    int driver = 0;
    GSYN_CHECK(cudaDriverGetVersion(&driver));
    throw DeviceUnavailable(driver == 0 ? "no NVIDIA driver is installed" : cudaGetErrorString(status));
  }
  int device = 0;
  GSYN_CHECK(cudaGetDevice(&device));
  cudaDeviceProp properties{};
  GSYN_CHECK(cudaGetDeviceProperties(&properties, device));
  if (properties.major < oldest_architecture) {
    throw DeviceUnavailable(fmt::format("{} has compute capability {}.{}, and gsyn needs {}.0", properties.name,
                                        properties.major, properties.minor, oldest_architecture));
  }
  return properties;
}

Index free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  GSYN_CHECK(cudaMemGetInfo(&free, &total));
  return static_cast<Index>(free);
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const cudaDeviceProp& properties) : name_(properties.name) {
    const Card card{compute_.get(), properties.multiProcessorCount,
                    static_cast<int>(properties.sharedMemPerBlockOptin)};
    const auto add_own = [&](const GatherRoute& route) {
      add_tile_kernels(kernels(), card, route);
      add_advance_kernels(kernels(), card, route);
    };
    add_own({"native+events", Method::adaptive});
    add_pool_kernels(kernels(), compute_.get());
    add_cublas_kernels(kernels(), libraries_);
    add_cudnn_conv_kernels(kernels(), libraries_);
    add_cudnn_pool_kernels(kernels(), libraries_);
    add_own({native_route, Method::dense});
    add_own({events_route, Method::events});
    add_movement_kernels(kernels(), compute_.get());
    add_update_kernels(kernels(), compute_.get(), properties.multiProcessorCount);
  }

  Device device() const override { return Device::cuda; }
  std::string description() const override { return name_; }

  Index available_bytes() const override { return free_bytes(); }
  Index used_bytes() const override { return available_at_start_ - available_bytes(); }

  Memory allocate(Index bytes) override {
    void* address = nullptr;
    GSYN_CHECK(cudaMalloc(&address, bytes));
    Memory memory(static_cast<std::byte*>(address), [](std::byte* owned) { Destroyer<cudaFree>()(owned); });
    clear(address, bytes);
    GSYN_CHECK(cudaStreamSynchronize(compute_.get()));
    return memory;
  }

  Memory allocate_staging(Index bytes) override {
    void* address = nullptr;
    GSYN_CHECK(cudaMallocHost(&address, bytes));
    return {static_cast<std::byte*>(address), [](std::byte* owned) { Destroyer<cudaFreeHost>()(owned); }};
  }

  void clear(void* device, Index bytes) override { GSYN_CHECK(cudaMemsetAsync(device, 0, bytes, compute_.get())); }

  void upload(void* device, const void* host, Index bytes) override {
    GSYN_CHECK(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, uploads_.get()));
    order(uploads_, compute_);
  }

  void download(void* host, const void* device, Index bytes) override {
    order(compute_, downloads_);
    GSYN_CHECK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, downloads_.get()));
  }

  void snapshot(void* host, const void* device, Index bytes) override {
    GSYN_CHECK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, compute_.get()));
  }

  Action fence() override {
    order(compute_, downloads_);
    const std::shared_ptr reached = make_event();
    GSYN_CHECK(cudaEventRecord(reached.get(), downloads_.get()));
    return [reached] { GSYN_CHECK(cudaEventSynchronize(reached.get())); };
  }

  Action record(Action launches) override {
    const auto end_capture = [this](cudaGraph_t* graph) { GSYN_CHECK(cudaStreamEndCapture(compute_.get(), graph)); };
    GSYN_CHECK(cudaStreamBeginCapture(compute_.get(), cudaStreamCaptureModeThreadLocal));
    try {
      launches();
    } catch (...) {
      // The launch's own error says more than that of ending a broken capture.
      create<Graph>([this](cudaGraph_t* graph) { static_cast<void>(cudaStreamEndCapture(compute_.get(), graph)); });
      throw;
    }
    const auto graph = create<Graph>(end_capture);
    const std::shared_ptr runnable =
        create<GraphExec>([&graph](auto* made) { GSYN_CHECK(cudaGraphInstantiate(made, graph.get(), 0)); });
    return [this, runnable] { GSYN_CHECK(cudaGraphLaunch(runnable.get(), compute_.get())); };
  }

  // Within a graph, so that the gaps between launches from the host are not counted.
  std::vector<double> time(const std::function<void(const Action&)>& launches) override {
    std::vector<Event> marks;
    const Action lap = [&] {
      marks.push_back(make_event(cudaEventDefault));
      GSYN_CHECK(cudaEventRecordWithFlags(marks.back().get(), compute_.get(), cudaEventRecordExternal));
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
  void order(const Stream& first, const Stream& then) {
    GSYN_CHECK(cudaEventRecord(handover_.get(), first.get()));
    GSYN_CHECK(cudaStreamWaitEvent(then.get(), handover_.get()));
  }

  std::string name_;
  Stream compute_ = make_stream();
  Stream uploads_ = make_stream();
  Stream downloads_ = make_stream();
  Event handover_ = make_event();
  Libraries libraries_{compute_.get()};
  Index available_at_start_ = free_bytes();
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend() { return std::make_unique<cuda::CudaBackend>(cuda::usable_device()); }

bool built_with_cuda() { return true; }

}  // namespace gsyn
