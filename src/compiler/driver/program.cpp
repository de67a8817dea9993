#include "compiler/driver/program.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/lowering/lower.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/training/passes.hpp"
#include "compute/ops/routes.hpp"
#include "compute/ops/traits.hpp"
#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "model/rank_model.hpp"

namespace gsyn {
namespace {

MemoryNeed memory_of(const Graph& graph, bool is_on_host) {
  MemoryNeed need{static_cast<double>(graph.arena_bytes)};
  for (const Buffer& buffer : graph.buffers) {
    if (buffer.write_table && !is_on_host) need.staging = std::max(need.staging, static_cast<double>(buffer.bytes()));
    if (buffer.weights == nullptr) continue;
    // Loading holds the whole array on the host, and at least a row of it a second time.
    const Index row_bytes = float_bytes(buffer.weights->shape.row_length());
    need.staging = std::max(need.staging, static_cast<double>(buffer.bytes() + row_bytes));
  }
  for (const auto* queues : {&graph.feeds, &graph.taps}) {
    for (const Queue& queue : *queues) need.staging += static_cast<double>(queue.bytes());
  }
  for (const BufferId id : message_buffers(graph)) need.staging += static_cast<double>(graph.buffers[id].bytes());
  return need;
}

/// Why a graph does not fit, if it does not.
class MemoryCheck {
 public:
  MemoryCheck(const Backend& backend, Index ranks_here) : backend_(backend), ranks_here_(ranks_here) {}

  std::optional<std::string> shortage(Graph& graph) const {
    allocate(graph);
    const bool on_host = backend_.device() == Device::cpu;
    const MemoryNeed need = memory_of(graph, on_host);
    if (!on_host) {
      if (auto text = shortage(need.device, backend_.available_bytes(), "GPU memory")) return text;
    }
    return shortage(need.staging + (on_host ? need.device : 0), available_host_bytes() / ranks_here_,
                    ranks_here_ > 1 ? "main memory for each rank" : "main memory");
  }

  void require(Graph& graph, const std::function<std::string()>& advice) const {
    const std::optional<std::string> text = shortage(graph);
    if (!text) return;
    const std::map<const Part*, double> shares = bytes_by_owner(graph);
    const auto largest = std::ranges::max_element(shares, {}, [](const auto& share) { return share.second; });
    throw InputError(largest->first->location,
                     fmt::format("{}. The largest part is {}, with {}; a smaller batch needs less{}", *text,
                                 quote(largest->first->name), format_size(largest->second), advice()));
  }

 private:
  static std::optional<std::string> shortage(double needed, Index available, const char* kind) {
    if (needed <= static_cast<double>(available)) return std::nullopt;
    return fmt::format("the model needs {} of {}, and {} are free", format_bytes(needed), kind,
                       format_bytes(static_cast<double>(available)));
  }

  const Backend& backend_;
  Index ranks_here_;
};

class KernelBuilder {
 public:
  KernelBuilder(Program& program, const Model& model, const Router& router)
      : program_(program), graph_(program.graph), model_(model), router_(router) {}

  void build() {
    // A connection without a task of its own is done within another's.
    for (const Connection& c : model_.connections) {
      const bool asked_for = c.route == router_.own_route() || router_.options().route == router_.own_route();
      program_.routes.push_back(c.silent ? "none" : (asked_for ? router_.own_route() : "fused"));
    }
    for (const Task& task : graph_.setup) program_.setup.push_back(kernel_of(task, 1));
    std::vector<Index> steps(graph_.tasks.size(), 1);
    for (const Stage& stage : graph_.stages)
      std::fill(steps.begin() + stage.tasks.begin, steps.begin() + stage.tasks.end, stage.block_steps);
    for (std::size_t i = 0; graph_.training != nullptr && i < steps.size(); ++i) {
      const Task& task = graph_.tasks[i];
      steps[i] = task.steps.size();
      if (task.kernel_of) steps[*task.kernel_of] = std::max(steps[*task.kernel_of], steps[i]);
    }
    Index scratch_bytes = 0;
    for (std::size_t i = 0; i < graph_.tasks.size(); ++i) {
      const Task& task = graph_.tasks[i];
      if (task.kernel_of) {
        const Kernel& shared = program_.kernels[*task.kernel_of];
        program_.kernels.push_back({.launch = shared.launch, .takes_blocks = shared.takes_blocks});
        program_.packed.push_back(program_.packed[*task.kernel_of]);
        continue;
      }
      const Kernel& kernel = program_.kernels.emplace_back(kernel_of(task, task.when.period == 1 ? steps[i] : 1));
      scratch_bytes = std::max(scratch_bytes, kernel.scratch_bytes);
      program_.packed.emplace_back();
      if (kernel.packed_bytes > 0) program_.packed.back() = graph_.buffers.add(kernel.packed_bytes, task.owner);
    }
    for (const Kernel& kernel : program_.setup) scratch_bytes = std::max(scratch_bytes, kernel.scratch_bytes);
    program_.scratch = graph_.buffers.add(scratch_bytes);
    for (const CircuitGroup& circuit : graph_.circuits) {
      for (const DeliverId id : circuit.delivers) program_.routes[graph_.delivers[id].connection] = events_route;
    }
    for (const Deliver& deliver : graph_.delivers) {
      if (const std::optional<Sparse> listed = traits_of(deliver.task.op).listed_synapses;
          listed && !deliver.is_fused && listed->count() > Sparse::most_synapses)
        throw InputError(
            deliver.owner->location,
            fmt::format("connection {}: it has {} synapses, and outside a circuit fewer than 2^32 are possible",
                        quote(deliver.owner->name), listed->count()));
      if (!deliver.in_coding) continue;
      const Deliver& forward = graph_.delivers[graph_.scans[graph_.writer_of(deliver.scan)].coding->delivers.back()];
      program_.routes[deliver.connection] = program_.routes[forward.connection];
    }
  }

 private:
  Kernel kernel_of(const Task& task, Index steps) {
    if (task.is_message) return {.launch = {}, .takes_blocks = true};
    const Signature signature = signature_of(task, router_.options().precision, steps);
    if (!task.delivers) return router_.best(task.op, signature).kernel;
    if (task.is_rim && graph_.training != nullptr)
      return router_.prefer(model_.connections[*task.delivers], task.op, signature).kernel;
    Routed routed = router_.deliver(model_.connections[*task.delivers], task.op, signature);
    if (!task.is_rim) program_.routes[*task.delivers] = routed.route;
    return std::move(routed.kernel);
  }

  Program& program_;
  Graph& graph_;
  const Model& model_;
  const Router& router_;
};

bool chooses_by_block(const Graph& graph, const Target& target) {
  for (DeliverId i = 0; i < graph.delivers.size(); ++i) {
    const Deliver& deliver = graph.delivers[i];
    if (graph.block_steps(deliver) > 1 &&
        target.own_route(graph, i, graph.edges[deliver.edge].storage).value_or("").ends_with("+events"))
      return true;
  }
  return false;
}

// The last rank has the largest share along every axis.
std::optional<Model> largest_share(const Model& whole, const RankCoords& own) {
  const RankCoords last = RankCoords::of(own.split, own.split.ranks() - 1);
  return last.at == own.at ? std::nullopt : std::optional(rank_model(whole, last));
}

// Its kernels are planned only if the rest fits, so that no library is asked about tensors that cannot exist.
Program plan_training(const Model& whole, const Model& own, const Router& router, const MemoryCheck& memory) {
  const std::optional<Model> largest = largest_share(whole, own.coords);
  Program program{lower(whole, own)};
  const Graph tile = largest ? lower(whole, *largest) : program.graph;
  run_training_passes(program.graph, Target(router, tile));
  if (!memory.shortage(program.graph)) KernelBuilder(program, own, router).build();
  return program;
}

Program compile_training(const Model& whole, const Model& own, const Router& router, const MemoryCheck& memory) {
  Program program = plan_training(whole, own, router, memory);
  memory.require(program.graph, [&]() -> std::string {
    Model smaller = whole;
    smaller.probes.clear();
    for (Index& batch = smaller.simulation.batch; (batch /= 2) >= own.coords.split.ranks();) {
      const Model share = rank_model(smaller, own.coords);
      if (Program tried = plan_training(smaller, share, router, memory); !memory.shortage(tried.graph))
        return fmt::format(", and a batch of {} fits, in {}", batch,
                           format_size(static_cast<double>(tried.graph.arena_bytes)));
    }
    return ", but none fits";
  });
  program.memory = memory_of(program.graph, router.device() == Device::cpu);
  return program;
}

}  // namespace

std::set<BufferId> message_buffers(const Graph& graph) {
  std::set<BufferId> buffers;
  for (const Tasks* tasks : {&graph.setup, &graph.tasks}) {
    for (const Task& task : *tasks) {
      if (task.is_message) buffers.insert(*task.outputs[0].buffer);
    }
  }
  return buffers;
}

std::map<const Part*, double> bytes_by_owner(const Graph& graph) {
  std::map<const Part*, double> bytes;
  for (const Buffer& buffer : graph.buffers) {
    bytes[buffer.owner] += static_cast<double>(buffer.bytes());
    for (const auto& [part, share] : buffer.shares) {
      bytes[part] += static_cast<double>(share);
      bytes[buffer.owner] -= static_cast<double>(share);
    }
  }
  bytes.erase(nullptr);
  return bytes;
}

Program build(const Model& model, Graph graph, Backend& backend, const PlanOptions& options) {
  const MemoryCheck memory(backend, 1);
  const auto no_advice = [] { return std::string(); };
  Program program{std::move(graph)};
  memory.require(program.graph, no_advice);
  KernelBuilder(program, model, Router(backend.kernels(), backend.device(), options)).build();
  memory.require(program.graph, no_advice);
  program.memory = memory_of(program.graph, backend.device() == Device::cpu);
  return program;
}

Program compile(const Model& whole, const Model& own, Backend& backend, const PlanOptions& options, Index ranks_here) {
  const Router router(backend.kernels(), backend.device(), options);
  const MemoryCheck memory(backend, ranks_here);
  if (own.training) return compile_training(whole, own, router, memory);
  const std::optional<Model> largest = largest_share(whole, own.coords);
  const Graph lowered = lower(whole, own);
  const std::optional<Graph> largest_tile = largest ? std::optional(lower(whole, *largest)) : std::nullopt;
  const Target target(router, largest_tile ? *largest_tile : lowered);

  Program program{lowered};
  run_passes(program.graph, target);
  const auto advice = [&]() -> std::string {
    if (program.graph.windows.steps == 1) return "";
    PlanOptions stepping = options;
    stepping.time_blocking = false;
    Graph stepped = lowered;
    run_passes(stepped, Target(Router(backend.kernels(), backend.device(), stepping), target.tile()));
    return memory.shortage(stepped) ? "" : ", and so does --no-time-blocking";
  };
  // Checked twice, so that no library is asked to plan for tensors that cannot exist.
  memory.require(program.graph, advice);
  KernelBuilder(program, own, router).build();
  memory.require(program.graph, [&] {
    return advice() + ". A library's route, such as cublas or onednn, keeps fewer copies of the weights";
  });
  program.memory = memory_of(program.graph, backend.device() == Device::cpu);
  program.chooses_by_block = own.checkpointing.wanted && chooses_by_block(program.graph, target);
  return program;
}

}  // namespace gsyn
