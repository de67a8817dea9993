#include "compute/cpu/cpu_backend.hpp"

#include <fmt/core.h>
#include <omp.h>
#include <sys/mman.h>

#include <chrono>
#include <cstring>
#include <new>
#include <utility>

#include "compute/cpu/kernels.hpp"
#include "compute/ops/plugin_op.hpp"
#include "compute/ops/product_gradients.hpp"
#include "core/host_memory.hpp"

namespace gsyn {
namespace {

constexpr std::align_val_t alignment{Layout::alignment};

// Spikes reach memory at random, so most of their time would go into page tables. A system may refuse.
void ask_for_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr)
    static_cast<void>(madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE));
}

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    const auto add_own = [this](const GemmRoute& route) {
      cpu::add_event_kernels(kernels(), route);
      cpu::add_fused_update_kernels(kernels(), route);
    };
    if (built_with_onednn()) {
      add_own({"onednn+events", Method::adaptive});
      cpu::add_onednn_kernels(kernels());
      // A gradient has no zeros for events to skip.
      kernels().add<ActivityGradient>(cpu::onednn_route,
                                      [this](const ActivityGradient& op, const Signature& signature) {
                                        return kernels().plan(op.adjoint, signature, cpu::onednn_route);
                                      });
    }
    add_own({events_route, Method::events});
    cpu::add_fused_update_kernels(kernels(), {cpu::reference_route, Method::dense});
    cpu::add_circuit_kernels(kernels());
    cpu::add_circuit_table_kernels(kernels());
    cpu::add_sparse_kernels(kernels());
    cpu::add_sparse_learning_kernels(kernels());
    cpu::add_reference_feature_window_kernels(kernels());
    cpu::add_reference_linear_kernels(kernels());
    cpu::add_per_feature_kernels(kernels());
    cpu::add_reference_per_feature_kernels(kernels());
    cpu::add_reference_pool_kernels(kernels());
    cpu::add_movement_kernels(kernels());
    cpu::add_packed_kernels(kernels());
    cpu::add_update_kernels(kernels());
    cpu::add_update_gradient_kernels(kernels());
    cpu::add_spike_weight_gradient_kernels(kernels());
    cpu::add_coding_kernels(kernels());
    cpu::add_correlate_kernels(kernels());
    cpu::add_product_kernels(kernels());
    cpu::add_portable_kernels(kernels());
    add_plugin_kernels(kernels(), Device::cpu, nullptr);
  }

  Device device() const override { return Device::cpu; }

  std::string description() const override {
    const int threads = cpu_threads();
    return fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
  }

  Index available_bytes() const override { return available_host_bytes(); }

  Index used_bytes() const override { return peak_host_bytes(); }

  bool can_reach(const void* /*address*/) const override { return true; }

  Memory allocate(Index bytes) override {
    Memory memory = allocate_staging(bytes);
    ask_for_huge_pages(memory.get(), bytes);
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  Memory allocate_staging(Index bytes) override {
    return {static_cast<std::byte*>(::operator new(bytes, alignment)),
            [](std::byte* memory) { ::operator delete(memory, alignment); }};
  }

  void clear(void* device, Index bytes) override { std::memset(device, 0, bytes); }
  void upload(void* device, const void* host, Index bytes) override { std::memcpy(device, host, bytes); }
  void download(void* host, const void* device, Index bytes) override { std::memcpy(host, device, bytes); }
  void snapshot(void* host, const void* device, Index bytes) override { download(host, device, bytes); }
  Action fence() override {
    return [] {};
  }
  Action record(Action launches) override { return launches; }
  Action record_flagged(int* flag, Action launches) override {
    return [flag, launches] {
      if (std::exchange(*flag, 0) != 0) launches();
    };
  }

  std::vector<double> time(const std::function<void(const Action&)>& launches) override {
    std::vector<double> laps;
    auto last = std::chrono::steady_clock::now();
    launches([&] {
      const auto now = std::chrono::steady_clock::now();
      laps.push_back(std::chrono::duration<double>(now - std::exchange(last, now)).count());
    });
    return laps;
  }

  void within_range(const char* /*name*/, const Action& launches) override { launches(); }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

int cpu_threads() { return omp_get_max_threads(); }

void set_cpu_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace gsyn
