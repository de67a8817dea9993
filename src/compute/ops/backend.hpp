#pragma once

#include <functional>
#include <memory>
#include <string>

#include "compute/ops/kernel_table.hpp"

namespace gsyn {

inline const char* device_name(Device device) { return device == Device::cuda ? "cuda" : "cpu"; }

using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

/// One device, with its kernels, library handles and queue of work. It must outlive the kernels planned on it, and
/// serves one thread at a time.
class Backend {
 public:
  using Action = std::function<void()>;

  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Device device() const = 0;
  /// For people: the card's name, or the number of threads.
  virtual std::string description() const = 0;
  /// The CUDA device's number.
  virtual int card() const { return 0; }
  virtual Index available_bytes() const = 0;
  /// The fall in the card's free memory since the backend was made. On the CPU it is the process's peak.
  virtual Index used_bytes() const = 0;

  /// Whether its kernels can reach this address, as far as the device can tell.
  virtual bool can_reach(const void* address) const = 0;

  /// Zeroed device memory, aligned to Layout::alignment.
  virtual Memory allocate(Index bytes) = 0;
  /// Host memory that can be copied while kernels run.
  virtual Memory allocate_staging(Index bytes) = 0;

  /// Queues the zeroing of device memory.
  virtual void clear(void* device, Index bytes) = 0;
  /// Copies to the device beside the work already queued. Work queued later waits for it.
  virtual void upload(void* device, const void* host, Index bytes) = 0;
  /// Copies from the device once the work already queued is done, beside work queued later.
  virtual void download(void* host, const void* device, Index bytes) = 0;
  /// Like download, but later work waits, so it may change the source.
  virtual void snapshot(void* host, const void* device, Index bytes) = 0;
  /// Work queued later waits for what is now queued on someone else's stream.
  virtual void follow(void* /*stream*/) {}
  /// Work queued later on someone else's stream waits for what is now queued here.
  virtual void precede(void* /*stream*/) {}
  /// Returns an action that waits for all the work and copies queued so far.
  virtual Action fence() = 0;
  /// Records the kernels that `launches` queues. The action queues them again, as one graph where there are graphs.
  virtual Action record(Action launches) = 0;
  /// Likewise, for kernels that are needed only if a flag in device memory is set. The action clears that flag.
  virtual Action record_flagged(int* flag, Action launches) = 0;
  /// Runs what `launches` queues, and waits for it. Returns the device's seconds up to each call of `lap`.
  virtual std::vector<double> time(const std::function<void(const Action& lap)>& launches) = 0;
  /// Names the work that `launches` queues, for profilers.
  virtual void within_range(const char* name, const Action& launches) = 0;

  void finish() { fence()(); }
  KernelTable& kernels() { return kernels_; }
  const KernelTable& kernels() const { return kernels_; }

 private:
  KernelTable kernels_;
};

}  // namespace gsyn
