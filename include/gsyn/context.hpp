#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "gsyn/types.hpp"

namespace gsyn {

namespace api {
class ContextImpl;
}

/// One device's library handles, cached plans and workspace. It serves one thread at a time, and separate contexts
/// share nothing.
class Context {
 public:
  /// On the GPU it belongs to the current CUDA device, and queues its work on `stream`, a cudaStream_t. Throws
  /// DeviceUnavailable where there is no usable GPU.
  explicit Context(Device device = Device::cpu, void* stream = nullptr);
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  Device device() const;

  /// Each stream has plans and a workspace of its own, so calls on different streams may overlap.
  void set_stream(void* stream);
  /// Waits for the work on the current stream.
  void synchronize();

  /// The most bytes of workspace for each stream. There is no limit at first, and every op can do with 0.
  void set_workspace_limit(std::int64_t bytes);
  /// What the current stream's workspace has grown to.
  std::int64_t workspace_bytes() const;

  /// "auto", or a route of this device. What that route cannot compute goes to gsyn's own kernels.
  void set_route(const std::string& route);
  /// The route that the latest call took.
  const std::string& last_route() const;

  /// The plans that the current stream has cached.
  std::size_t plan_count() const;

 private:
  friend class api::ContextImpl;

  std::unique_ptr<api::ContextImpl> impl_;
};

}  // namespace gsyn
