#pragma once

#include <list>
#include <span>

#include "compute/ops/backend.hpp"
#include "gsyn/context.hpp"

namespace gsyn::api {

/// One kernel that a call wants run.
struct OpCall {
  AnyOp op;
  bool (*equal)(const AnyOp&, const AnyOp&);  ///< for two ops of this type
  Binding operands;
  Blend blend;
};

/// What a Context holds.
class ContextImpl {
 public:
  ContextImpl(Device device, void* stream);

  static ContextImpl& of(const Context& context);

  Device device() const { return device_; }
  Backend& backend() const { return *states_.front().backend; }
  /// For what may outlast the context.
  std::shared_ptr<Backend> shared_backend() const { return states_.front().backend; }
  const std::string& route() const { return route_; }
  void set_stream(void* stream);
  void set_workspace_limit(Index bytes);
  void set_route(const std::string& route);
  Index workspace_bytes() const { return states_.front().workspace_bytes; }
  std::size_t plan_count() const { return states_.front().plans.size(); }
  const std::string& last_route() const { return last_route_; }

  /// Plans all the kernels and finds their memory before it launches the first.
  void run(std::span<OpCall> orders);

 private:
  struct Plan {
    AnyOp op;
    Signature signature;
    std::string asked_route;
    Routed routed;
  };

  /// All that belongs to one stream.
  struct StreamState {
    void* stream;
    std::shared_ptr<Backend> backend;
    std::list<Plan> plans{};  ///< the latest used first
    Memory workspace{nullptr, nullptr};
    Index workspace_bytes = 0;

    void resize_workspace(Index bytes);
  };

  const Routed& plan(const OpCall& call);
  Routed choose(const AnyOp& op, const Signature& signature) const;

  Device device_;
  std::list<StreamState> states_;  ///< the current one first
  Index workspace_limit_ = Signature{}.workspace_limit;
  std::string route_;
  std::string last_route_;
};

}  // namespace gsyn::api
