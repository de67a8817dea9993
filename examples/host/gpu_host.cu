// host.cpp on the GPU. Its own kernels and gsyn's share a stream, and nothing reaches the CPU before the end.

#include "sheets.hpp"

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
auto zeros_on_gpu(std::size_t count, cudaStream_t stream) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  std::unique_ptr<T, decltype(&cudaFree)> owner(memory, cudaFree);
  check(cudaMemsetAsync(memory, 0, count * sizeof(T), stream));
  return owner;
}

__global__ void show_bar(int step, float* store) { store[in_store(threadIdx.x)] = retina_spike(step, threadIdx.x); }

__global__ void update(Neuron* neurons, float* channels, float* store) {
  const int cell = threadIdx.x;
  store[in_store(cell)] = neurons[cell].update(channels[cell], channels[cells + cell]);
  channels[cell] = channels[cells + cell] = 0;
}

}  // namespace

int main() try {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> owner(stream, cudaStreamDestroy);

  const gsyn::embed::Layer retina = sheet("retina");
  const gsyn::embed::Layer cortex = sheet("cortex");
  const auto retina_store = zeros_on_gpu<float>(retina.store_size(), stream);
  const auto cortex_store = zeros_on_gpu<float>(cortex.store_size(), stream);
  const auto channels = zeros_on_gpu<float>(cortex.gsyn_size(), stream);
  const auto neurons = zeros_on_gpu<Neuron>(cells, stream);

  gsyn::Context context(gsyn::Device::cuda, stream);
  gsyn::embed::Connection drive(context, retina, cortex, {.text = drive_keys});
  gsyn::embed::Connection inhibit(context, cortex, cortex, {.text = inhibition_keys});

  for (int step = 0; step < steps; ++step) {
    show_bar<<<1, cells, 0, stream>>>(step, retina_store.get());
    drive.deliver(retina_store.get(), channels.get());
    inhibit.deliver(cortex_store.get(), channels.get());
    update<<<1, cells, 0, stream>>>(neurons.get(), channels.get(), cortex_store.get());
    check(cudaGetLastError());
  }
  std::vector<Neuron> results(cells);
  check(cudaMemcpyAsync(results.data(), neurons.get(), cells * sizeof(Neuron), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  report(results, drive);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
