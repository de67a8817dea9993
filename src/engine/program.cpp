#include "engine/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "ops/routes.hpp"

namespace gsyn {
namespace {

struct Routed {
  Kernel kernel;
  std::string route;
};

Signature signature_of(const Task& task) {
  Signature signature{{}, {}, task.blend};
  for (const Operand& operand : task.inputs) signature.inputs.push_back(operand.layout);
  for (const Operand& operand : task.outputs) signature.outputs.push_back(operand.layout);
  return signature;
}

std::optional<Routed> try_route(const Task& task, const Context& context, const std::string& route) {
  std::optional<Kernel> kernel = context.kernels().plan(task.op, signature_of(task), route);
  return kernel ? std::optional(Routed{std::move(*kernel), route}) : std::nullopt;
}

Routed best_route(const Task& task, const Context& context) {
  std::optional<Routed> best;
  for (const KernelTable::Route& route : context.kernels().routes(task.op)) {
    if (auto routed = try_route(task, context, route.name)) best = std::move(routed);
    if (best && !best->kernel.last_resort) break;
  }
  if (best) return std::move(*best);
  throw std::logic_error(fmt::format("no {} kernel takes this {}", device_name(context.device()), task.op.name()));
}

// Why a whole device lacks the route, or nothing if it has it.
std::optional<std::string> absence(const std::string& route, const Context& context) {
  if (context.kernels().has_route(route)) return std::nullopt;
  const std::optional<Device> home = device_of(route);
  if (home == context.device() || !home) return fmt::format("this gsyn was built without {}", route);
  return fmt::format("{} runs on {}, and the device is {}", route, device_name(*home), device_name(context.device()));
}

Routed route_delivery(const Task& task, const Connection& connection, const Context& context,
                      const std::string& route) {
  const bool has_own = connection.route != automatic_route;
  if (auto routed = try_route(task, context, has_own ? connection.route : route)) return std::move(*routed);
  if (!has_own) return best_route(task, context);
  std::vector<std::string> possible{std::string(automatic_route)};
  for (const KernelTable::Route& other : context.kernels().routes(task.op)) {
    if (try_route(task, context, other.name)) possible.push_back(other.name);
  }
  const std::string reason = absence(connection.route, context)
                                 .value_or(fmt::format("{} cannot compute this {}", connection.route, connection.type));
  throw InputError(connection.route_place, fmt::format("connection {}: route: {}; expected {}", quote(connection.name),
                                                       reason, format_choices(possible)));
}

MemoryNeed memory_of(const Program& program) {
  const Plan& plan = program.plan;
  MemoryNeed need{static_cast<double>(program.scratch_bytes)};
  for (const Buffer& buffer : plan.buffers) {
    need.device += static_cast<double>(buffer.bytes);
    if (buffer.weights == nullptr) continue;
    // Loading holds the whole array on the host, and at least a row of it a second time.
    const Index row_bytes = float_bytes(buffer.weights->shape.row_length());
    need.staging = std::max(need.staging, static_cast<double>(buffer.bytes + row_bytes));
  }
  for (const Kernel& kernel : program.step) need.device += static_cast<double>(kernel.packed_bytes);
  for (const auto* queues : {&plan.feeds, &plan.taps}) {
    for (const Queue& queue : *queues) need.staging += static_cast<double>(queue.bytes());
  }
  return need;
}

void require_memory(const Plan& plan, double needed, Index available, const char* kind) {
  if (needed <= static_cast<double>(available)) return;
  const std::map<const Part*, double> shares = bytes_by_owner(plan);
  const auto largest =
      std::max_element(shares.begin(), shares.end(), [](auto a, auto b) { return a.second < b.second; });
  throw InputError(largest->first->place,
                   fmt::format("the model needs {} of {}, and {} are free. The largest part is {}, with {}; a smaller "
                               "batch needs less",
                               format_bytes(needed), kind, format_bytes(static_cast<double>(available)),
                               quote(largest->first->name), format_size(largest->second)));
}

void require_memory(const Program& program, const Context& context) {
  const MemoryNeed need = memory_of(program);
  const bool on_host = context.device() == Device::cpu;
  if (!on_host) require_memory(program.plan, need.device, context.available_bytes(), "GPU memory");
  require_memory(program.plan, need.staging + (on_host ? need.device : 0), available_host_bytes(), "main memory");
}

}  // namespace

Program compile(const Model& model, Context& context, const std::string& route) {
  const bool named = route != automatic_route;
  if (const auto reason = absence(route, context); named && reason) {
    throw InputError(fmt::format("--route {}: nothing can take it: {}", route, *reason));
  }
  Program program;
  program.plan = make_plan(model);
  program.routes.resize(model.connections.size());
  // Checked twice, so that no library is asked to plan for tensors that cannot exist.
  require_memory(program, context);

  for (const Task& task : program.plan.setup) program.setup.push_back(best_route(task, context).kernel);
  for (const Task& task : program.plan.step) {
    Routed routed = task.delivers ? route_delivery(task, model.connections[*task.delivers], context, route)
                                  : best_route(task, context);
    if (task.delivers) program.routes[*task.delivers] = routed.route;
    program.scratch_bytes = std::max(program.scratch_bytes, routed.kernel.scratch_bytes);
    program.step.push_back(std::move(routed.kernel));
  }
  if (named && std::count(program.routes.begin(), program.routes.end(), route) == 0) {
    throw InputError(fmt::format("--route {}: no connection of this model can take it", route));
  }
  require_memory(program, context);
  program.memory = memory_of(program);
  return program;
}

}  // namespace gsyn
