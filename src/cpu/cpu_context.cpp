#include "cpu/cpu_context.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <cstring>
#include <new>

#include "core/host_memory.hpp"
#include "cpu/kernels.hpp"

namespace gsyn {
namespace {

constexpr std::align_val_t alignment{Layout::alignment};

class CpuContext final : public Context {
 public:
  CpuContext() {
    cpu::add_onednn_kernels(kernels());
    cpu::add_reference_kernels(kernels());
    cpu::add_movement_kernels(kernels());
    cpu::add_update_kernels(kernels());
  }

  Device device() const override { return Device::cpu; }

  std::string description() const override {
    const int threads = cpu_threads();
    return fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
  }

  Index available_bytes() const override { return available_host_bytes(); }

  Memory allocate(Index bytes) override {
    Memory memory = allocate_staging(bytes);
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  Memory allocate_staging(Index bytes) override {
    return {static_cast<std::byte*>(::operator new(bytes, alignment)),
            [](std::byte* memory) { ::operator delete(memory, alignment); }};
  }

  void upload(void* device, const void* host, Index bytes) override { std::memcpy(device, host, bytes); }
  void download(void* host, const void* device, Index bytes) override { std::memcpy(host, device, bytes); }
  void snapshot(void* host, const void* device, Index bytes) override { download(host, device, bytes); }
  Action fence() override {
    return [] {};
  }
  Action record(Action launches) override { return launches; }
};

}  // namespace

std::unique_ptr<Context> make_cpu_context() { return std::make_unique<CpuContext>(); }

int cpu_threads() { return omp_get_max_threads(); }

void set_cpu_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace gsyn
