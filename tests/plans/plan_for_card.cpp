// plan_for_card MODEL MULTIPROCESSORS SHARED_KB [ARCHITECTURE] prints what the passes decide for a GPU that need not be
// there. With an architecture, such as 90, it also compiles the neurons' kernels and prints the assembler's logs.
// A model with a section `training` is planned for that.

#include <iostream>

#include "compiler/lowering/lower.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/training/passes.hpp"
#include "cudakernels/kernels.hpp"
#include "interfaces/cli/plan_text.hpp"
#include "interfaces/jobs/request.hpp"
#include "model/rank_model.hpp"

namespace gsyn {
namespace {

// Nothing is launched, so any address stands for an operand that is there.
void compile_neurons(const Graph& graph, const KernelTable& kernels) {
  static std::byte anywhere;
  const auto address = [](const Operand& operand) { return operand.buffer ? &anywhere : nullptr; };
  for (const Stage& stage : graph.stages) {
    for (Index i = stage.tasks.begin; i < stage.tasks.end; ++i) {
      const Task& task = graph.tasks[i];
      if (kernels.routes(task.op).empty() || task.kernel_of) continue;
      Binding io{.inputs = {}, .outputs = {}, .steps = task.when.period == 1 ? stage.block_steps : 1};
      if (graph.training != nullptr) io.steps = task.steps.size();
      for (const Operand& operand : task.inputs) io.inputs.push_back({address(operand), operand.layout});
      for (const Operand& operand : task.outputs) io.outputs.push_back({address(operand), operand.layout});
      Signature signature = io.signature(task.blend);
      signature.storage = task.storage;
      for (const KernelTable::Route& route : kernels.routes(task.op)) {
        const std::optional<Kernel> kernel = route.plan(task.op, signature);
        if (kernel && kernel->prepare) kernel->prepare(io);
        if (kernel) break;
      }
    }
  }
}

void print_plan(const std::string& file, const cuda::Card& card) {
  KernelTable kernels;
  cuda::add_movement_kernels(kernels, card.stream);
  for (const GemmRoute& route : {GemmRoute{"native+events", Method::adaptive}, {cuda::native_route, Method::dense}}) {
    cuda::add_tile_kernels(kernels, card, route);
    cuda::add_fused_update_kernels(kernels, card, route);
  }
  cuda::add_coding_kernels(kernels, card);
  cuda::add_recurrent_kernels(kernels, card);
  cuda::add_circuit_kernels(kernels, card);
  cuda::add_update_kernels(kernels, card);
  cuda::add_update_gradient_kernels(kernels, card);
  cuda::add_activity_gradient_kernels(kernels, card);
  cuda::add_weight_gradient_kernels(kernels, card);
  ModelOptions options;
  options.file = file;
  options.warn = [](const std::string& warning) { std::cerr << warning << '\n'; };
  const Value root = Request(options).root;
  if (root.entry("training") != nullptr) options.purpose = Purpose::train;
  const Model whole = load_model(root, options);
  const Model model = rank_model(whole, {});
  const Graph lowered = lower(whole, model);
  Graph graph = lowered;
  (model.training ? run_training_passes : run_passes)(graph, Target(Router(kernels, Device::cuda, {}), lowered));
  for (std::size_t i = 0; model.training && i < graph.tasks.size(); ++i) {
    const Task& task = graph.tasks[i];
    std::cout << task.op.name() << ' ' << (task.owner != nullptr ? task.owner->name : "") << '\n';
  }
  std::vector<Row> layers{{"layer", "stored as"}};
  for (ScanId i = 0; i < graph.scans.size(); ++i) layers.push_back({model.layers[i].name, store_text(graph, i)});
  print_table(layers);
  print_table(schedule_rows(model, graph));
  std::cout << remarks_text(graph);
  if (card.architecture > 0) compile_neurons(graph, kernels);
}

}  // namespace
}  // namespace gsyn

int main(int count, char** arguments) {
  try {
    if (count != 4 && count != 5)
      throw std::invalid_argument(
          "expected a model, the multiprocessors, the KB of shared memory, and perhaps an architecture");
    const auto report = [](const char* kernel, const char* log) { std::cout << "compiled " << kernel << '\n' << log; };
    gsyn::print_plan(arguments[1], {nullptr, std::stoi(arguments[2]), std::stoi(arguments[3]) * 1024,
                                    count == 5 ? std::stoi(arguments[4]) : 0, report});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
