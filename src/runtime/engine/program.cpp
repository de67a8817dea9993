#include "runtime/engine/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "compute/ops/routes.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "runtime/engine/transport.hpp"

namespace gsyn {
namespace {

// Time blocking may at most double a model's memory, unless that is small.
constexpr double most_growth = 2;
constexpr double free_growth_bytes = 32e6;

Signature signature_of(const Task& task, const Plan& plan, const PlanOptions& options, bool blocked) {
  Signature signature{{}, {}, task.blend};
  for (const Operand& operand : task.inputs) signature.inputs.push_back(operand.layout);
  for (const Operand& operand : task.outputs) signature.outputs.push_back(operand.layout);
  if (task.delivers) signature.storage = plan.strategy.connections[*task.delivers].storage;
  signature.precision = options.precision;
  if (blocked && task.when.period == 1) signature.steps = plan.longest_block;
  return signature;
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
  for (const Kernel& kernel : program.kernels) need.device += static_cast<double>(kernel.packed_bytes);
  for (const auto* queues : {&plan.feeds, &plan.taps}) {
    for (const Queue& queue : *queues) need.staging += static_cast<double>(queue.bytes());
  }
  for (const BufferId buffer : Transport::buffers_of(plan))
    need.staging += static_cast<double>(plan.buffers[buffer].bytes);
  return need;
}

void require_memory(const Program& program, double needed, Index available, const char* kind, const char* advice) {
  if (needed <= static_cast<double>(available)) return;
  const std::map<const Part*, double> shares = bytes_by_owner(program);
  const auto largest =
      std::max_element(shares.begin(), shares.end(), [](auto a, auto b) { return a.second < b.second; });
  throw InputError(largest->first->location,
                   fmt::format("the model needs {} of {}, and {} are free. The largest part is {}, with {}; a smaller "
                               "batch needs less{}",
                               format_bytes(needed), kind, format_bytes(static_cast<double>(available)),
                               quote(largest->first->name), format_size(largest->second), advice));
}

void require_memory(const Program& program, const Backend& backend, const Group& ranks, const char* advice) {
  const MemoryNeed& need = program.memory;
  const bool on_host = backend.device() == Device::cpu;
  if (!on_host) require_memory(program, need.device, backend.available_bytes(), "GPU memory", advice);
  require_memory(program, need.staging + (on_host ? need.device : 0), available_host_bytes() / ranks.node_size(),
                 ranks.node_size() > 1 ? "main memory for each rank" : "main memory", advice);
}

Program plan_program(const Model& model, const Router& router, Index block_steps) {
  Program program;
  program.plan = make_plan(model, choose_strategy(model, router, block_steps));
  program.memory = memory_of(program);
  return program;
}

void choose_kernels(Program& program, const Model& model, const Router& router) {
  const Plan& plan = program.plan;
  // A connection without a task of its own is pooling within a FusedUpdate, or part of a loop.
  for (const Connection& c : model.connections) {
    const bool asked_for = c.route == router.own_route() || router.options().route == router.own_route();
    program.routes.push_back(c.silent ? "none" : (asked_for ? router.own_route() : "fused"));
  }
  const Kernel on_host{.launch = {}, .takes_blocks = true};
  for (const Task& task : plan.setup)
    program.setup.push_back(
        needs_host(task.op) ? on_host : router.best(task.op, signature_of(task, plan, router.options(), false)).kernel);
  for (const Stage& stage : plan.stages) {
    for (std::size_t i = stage.begin; i < stage.end; ++i) {
      const Task& task = plan.tasks[i];
      if (needs_host(task.op)) {
        program.kernels.push_back(on_host);
        continue;
      }
      const Signature signature = signature_of(task, plan, router.options(), stage.blocked);
      Routed routed = task.delivers ? router.deliver(model.connections[*task.delivers], task.op, signature)
                                    : router.best(task.op, signature);
      if (task.delivers && !task.is_rim) program.routes[*task.delivers] = routed.route;
      program.chooses_by_block |= signature.steps > 1 && routed.route.ends_with("+events");
      program.scratch_bytes = std::max(program.scratch_bytes, routed.kernel.scratch_bytes);
      program.kernels.push_back(std::move(routed.kernel));
    }
  }
  program.chooses_by_block = !router.everywhere(!program.chooses_by_block);
  for (const LayerStrategy& layer : plan.strategy.layers) {
    if (!layer.loop) continue;
    for (const std::size_t c : std::span(layer.loop->connections).subspan(layer.loop->trails ? 1 : 0))
      program.routes[c] = program.routes[layer.loop->connections.back()];
  }
  program.memory = memory_of(program);
}

// The length follows from the model alone, never from the memory that happens to be free, so that runs repeat.
std::optional<Program> with_longest_blocks(const Model& model, const Router& router, double stepped_bytes) {
  const double budget = std::max(most_growth * stepped_bytes, stepped_bytes + free_growth_bytes);
  for (Index steps = FusedUpdate::longest_block; steps > 1; steps = ceil_div(steps, 2)) {
    Program program = plan_program(model, router, steps);
    steps = program.plan.strategy.block_steps;
    if (steps == 1) break;
    if (!router.everywhere(program.memory.total() <= budget)) continue;
    choose_kernels(program, model, router);
    if (router.everywhere(program.memory.total() <= budget)) return program;
  }
  return std::nullopt;
}

}  // namespace

std::map<const Part*, double> bytes_by_owner(const Program& program) {
  std::map<const Part*, double> bytes;
  for (const Buffer& buffer : program.plan.buffers) bytes[buffer.owner] += static_cast<double>(buffer.bytes);
  for (std::size_t i = 0; i < program.kernels.size(); ++i)
    bytes[program.plan.tasks[i].owner] += static_cast<double>(program.kernels[i].packed_bytes);
  bytes.erase(nullptr);
  return bytes;
}

Program compile(const Model& model, Plan plan, Backend& backend, const PlanOptions& options) {
  Group alone;
  Program program;
  program.plan = std::move(plan);
  program.memory = memory_of(program);
  require_memory(program, backend, alone, "");
  choose_kernels(program, model, Router(backend, options, alone));
  require_memory(program, backend, alone, "");
  return program;
}

Program compile(const Model& model, Backend& backend, const PlanOptions& options, Group& ranks) {
  const Router router(backend, options, ranks);
  Program program = plan_program(model, router, 1);
  // Checked twice, so that no library is asked to plan for tensors that cannot exist.
  require_memory(program, backend, ranks, "");
  choose_kernels(program, model, router);
  if (options.route != automatic_route && router.everywhere(std::ranges::count(program.routes, options.route) == 0)) {
    throw InputError(fmt::format("--route {}: no connection of this model can take it", options.route));
  }
  require_memory(program, backend, ranks,
                 ", and a library's route, such as cublas or onednn, keeps fewer copies of the weights");
  if (!options.time_blocking) return program;
  std::optional<Program> blocked = with_longest_blocks(model, router, program.memory.total());
  if (!blocked) return program;
  require_memory(*blocked, backend, ranks, ", and with --no-time-blocking it fits");
  return std::move(*blocked);
}

}  // namespace gsyn
