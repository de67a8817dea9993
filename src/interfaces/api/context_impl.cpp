#include "interfaces/api/context_impl.hpp"

#include "compute/cpu/cpu_backend.hpp"
#include "compute/ops/routes.hpp"
#include "core/text.hpp"
#include "cudakernels/cuda_backend.hpp"
#include "interfaces/api/arguments.hpp"

namespace gsyn::api {
namespace {

constexpr std::size_t most_plans = 1024;
constexpr std::size_t most_streams = 32;

// Moves the first match to the front, and returns whether there was one.
template <class Item, class Matches>
bool bring_forward(std::list<Item>& items, const Matches& matches) {
  const auto found = std::find_if(items.begin(), items.end(), matches);
  if (found == items.end()) return false;
  items.splice(items.begin(), items, found);
  return true;
}

}  // namespace

ContextImpl::ContextImpl(Device device, void* stream) : device_(device), route_(automatic_route) { set_stream(stream); }

ContextImpl& ContextImpl::of(const Context& context) {
  if (!context.impl_) throw std::logic_error("this Context was moved from");
  return *context.impl_;
}

void ContextImpl::set_stream(void* stream) {
  if (device_ == Device::cpu && stream != nullptr) Arguments("Context").fail("stream", "one", "none on the cpu");
  if (bring_forward(states_, [stream](const StreamState& state) { return state.stream == stream; })) return;
  states_.push_front({stream, device_ == Device::cuda ? make_cuda_backend(stream) : make_cpu_backend()});
  if (states_.size() > most_streams) states_.pop_back();
}

void ContextImpl::set_workspace_limit(Index bytes) {
  if (bytes < 0) Arguments("set_workspace_limit").fail("bytes", std::to_string(bytes), "0 or more");
  workspace_limit_ = bytes;
  for (StreamState& state : states_) {
    if (state.workspace_bytes > bytes) state.resize_workspace(0);
  }
}

void ContextImpl::set_route(const std::string& route) {
  std::vector<std::string> choices = route_choices();
  std::erase_if(choices, [this](const std::string& name) {
    return name != automatic_route && !backend().kernels().has_route(name);
  });
  if (std::ranges::count(choices, route) == 0)
    Arguments("set_route").fail("route", quote(route), format_choices(choices) + " on " + device_name(device_));
  route_ = route;
}

// Freeing device memory waits for the kernels that use it.
void ContextImpl::StreamState::resize_workspace(Index bytes) {
  workspace.reset();
  workspace_bytes = 0;
  if (bytes > 0) workspace = backend->allocate(bytes);
  workspace_bytes = bytes;
}

Routed ContextImpl::choose(const AnyOp& op, const Signature& signature) const {
  const KernelTable& table = backend().kernels();
  if (route_ == automatic_route) return table.best(op, signature);
  if (std::optional<Kernel> kernel = table.plan(op, signature, route_)) return {std::move(*kernel), route_};
  const std::string own = table.own_route();
  return {table.plan(op, signature, own).value(), own};
}

const Routed& ContextImpl::plan(const OpCall& call) {
  Signature signature = call.operands.signature(call.blend);
  signature.workspace_limit = workspace_limit_;
  std::list<Plan>& plans = states_.front().plans;
  const auto matches = [&](const Plan& kept) {
    return kept.signature == signature && kept.op.type() == call.op.type() && call.equal(kept.op, call.op) &&
           kept.asked_route == route_;
  };
  if (!bring_forward(plans, matches)) plans.push_front({call.op, signature, route_, choose(call.op, signature)});
  if (plans.size() > most_plans) plans.pop_back();
  return plans.front().routed;
}

void ContextImpl::run(std::span<OpCall> orders) {
  std::vector<const Routed*> planned;
  Index bytes = 0;
  for (const OpCall& call : orders) {
    const Kernel& kernel = planned.emplace_back(&plan(call))->kernel;
    bytes = std::max(bytes, kernel.scratch_bytes + kernel.packed_bytes);
  }
  StreamState& state = states_.front();
  if (bytes > state.workspace_bytes) state.resize_workspace(bytes);
  last_route_ = planned.front()->route;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    const Kernel& kernel = planned[i]->kernel;
    Binding& io = orders[i].operands;
    io.scratch = state.workspace.get();
    io.packed = io.scratch + kernel.scratch_bytes;
    // The weights may have changed since the last call.
    if (kernel.pack) kernel.pack(io);
    kernel.launch(io);
  }
}

}  // namespace gsyn::api
