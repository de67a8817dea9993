#pragma once

#include <list>
#include <span>

#include "gsyn/context.hpp"
#include "ops/backend.hpp"

namespace gsyn::api {

/// One kernel that a call wants run.
struct Order {
  AnyOp op;
  bool (*equal)(const AnyOp&, const AnyOp&);  ///< for two ops of this type
  Binding operands;
  Blend blend;
};

/// What a Context holds.
class Workshop {
 public:
  Workshop(Device device, void* stream);

  static Workshop& of(const Context& context);

  Device device() const { return device_; }
  Backend& backend() const { return *benches_.front().backend; }
  /// For what may outlast the context.
  std::shared_ptr<Backend> shared_backend() const { return benches_.front().backend; }
  const std::string& route() const { return route_; }
  void set_stream(void* stream);
  void set_workspace_limit(Index bytes);
  void set_route(const std::string& route);
  Index workspace_bytes() const { return benches_.front().workspace_bytes; }
  std::size_t plan_count() const { return benches_.front().plans.size(); }
  const std::string& last_route() const { return last_route_; }

  /// Plans all the kernels and finds their memory before it launches the first.
  void run(std::span<Order> orders);

 private:
  struct Plan {
    AnyOp op;
    Signature signature;
    std::string asked_route;
    Routed routed;
  };

  /// All that belongs to one stream.
  struct Bench {
    void* stream;
    std::shared_ptr<Backend> backend;
    std::list<Plan> plans{};  ///< the latest used first
    Memory workspace{nullptr, nullptr};
    Index workspace_bytes = 0;

    void resize_workspace(Index bytes);
  };

  const Routed& plan(const Order& order);
  Routed choose(const AnyOp& op, const Signature& signature) const;

  Device device_;
  std::list<Bench> benches_;  ///< the current one first
  Index workspace_limit_ = Signature{}.workspace_limit;
  std::string route_;
  std::string last_route_;
};

}  // namespace gsyn::api
