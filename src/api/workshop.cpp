#include "api/workshop.hpp"

#include "api/arguments.hpp"
#include "core/text.hpp"
#include "cpu/cpu_backend.hpp"
#include "cudakernels/cuda_backend.hpp"
#include "ops/routes.hpp"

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

Workshop::Workshop(Device device, void* stream) : device_(device), route_(automatic_route) { set_stream(stream); }

Workshop& Workshop::of(const Context& context) {
  if (!context.workshop_) throw std::logic_error("this Context was moved from");
  return *context.workshop_;
}

void Workshop::set_stream(void* stream) {
  if (device_ == Device::cpu && stream != nullptr) Arguments("Context").fail("stream", "one", "none on the cpu");
  if (bring_forward(benches_, [stream](const Bench& bench) { return bench.stream == stream; })) return;
  benches_.push_front({stream, device_ == Device::cuda ? make_cuda_backend(stream) : make_cpu_backend()});
  if (benches_.size() > most_streams) benches_.pop_back();
}

void Workshop::set_workspace_limit(Index bytes) {
  if (bytes < 0) Arguments("set_workspace_limit").fail("bytes", std::to_string(bytes), "0 or more");
  workspace_limit_ = bytes;
  for (Bench& bench : benches_) {
    if (bench.workspace_bytes > bytes) bench.resize_workspace(0);
  }
}

void Workshop::set_route(const std::string& route) {
  std::vector<std::string> choices = route_choices();
  std::erase_if(choices, [this](const std::string& name) {
    return name != automatic_route && !backend().kernels().has_route(name);
  });
  if (std::ranges::count(choices, route) == 0)
    Arguments("set_route").fail("route", quote(route), format_choices(choices) + " on " + device_name(device_));
  route_ = route;
}

// Freeing device memory waits for the kernels that use it.
void Workshop::Bench::resize_workspace(Index bytes) {
  workspace.reset();
  workspace_bytes = 0;
  if (bytes > 0) workspace = backend->allocate(bytes);
  workspace_bytes = bytes;
}

Routed Workshop::choose(const AnyOp& op, const Signature& signature) const {
  const KernelTable& table = backend().kernels();
  if (route_ == automatic_route) return table.best(op, signature);
  if (std::optional<Kernel> kernel = table.plan(op, signature, route_)) return {std::move(*kernel), route_};
  const std::string own = table.own_route();
  return {table.plan(op, signature, own).value(), own};
}

const Routed& Workshop::plan(const Order& order) {
  Signature signature = order.operands.signature(order.blend);
  signature.workspace_limit = workspace_limit_;
  std::list<Plan>& plans = benches_.front().plans;
  const auto matches = [&](const Plan& kept) {
    return kept.signature == signature && kept.op.type() == order.op.type() && order.equal(kept.op, order.op) &&
           kept.asked_route == route_;
  };
  if (!bring_forward(plans, matches)) plans.push_front({order.op, signature, route_, choose(order.op, signature)});
  if (plans.size() > most_plans) plans.pop_back();
  return plans.front().routed;
}

void Workshop::run(std::span<Order> orders) {
  std::vector<const Routed*> planned;
  Index bytes = 0;
  for (const Order& order : orders) {
    const Kernel& kernel = planned.emplace_back(&plan(order))->kernel;
    bytes = std::max(bytes, kernel.scratch_bytes + kernel.packed_bytes);
  }
  Bench& bench = benches_.front();
  if (bytes > bench.workspace_bytes) bench.resize_workspace(bytes);
  last_route_ = planned.front()->route;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    const Kernel& kernel = planned[i]->kernel;
    Binding& io = orders[i].operands;
    io.scratch = bench.workspace.get();
    io.packed = io.scratch + kernel.scratch_bytes;
    // The weights may have changed since the last call.
    if (kernel.pack) kernel.pack(io);
    kernel.launch(io);
  }
}

}  // namespace gsyn::api
