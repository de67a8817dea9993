// plan_for_card MODEL MULTIPROCESSORS SHARED_KB prints what the passes decide for a GPU that need not be there.

#include <iostream>

#include "compiler/lowering/lower.hpp"
#include "compiler/passes/passes.hpp"
#include "cudakernels/kernels.hpp"
#include "interfaces/cli/plan_text.hpp"
#include "interfaces/jobs/request.hpp"
#include "model/rank_model.hpp"

namespace gsyn {
namespace {

void print_plan(const std::string& file, const cuda::Card& card) {
  KernelTable kernels;
  cuda::add_movement_kernels(kernels, card.stream);
  for (const GemmRoute& route : {GemmRoute{"native+events", Method::adaptive}, {cuda::native_route, Method::dense}}) {
    cuda::add_tile_kernels(kernels, card, route);
    cuda::add_fused_update_kernels(kernels, card, route);
  }
  ModelOptions options;
  options.file = file;
  const Model whole = load_model(Request(options).root, options);
  const Model model = rank_model(whole, {});
  const Graph lowered = lower(whole, model);
  Graph graph = lowered;
  run_passes(graph, Target(Router(kernels, Device::cuda, {}), lowered));
  std::vector<Row> layers{{"layer", "stored as"}};
  for (ScanId i = 0; i < graph.scans.size(); ++i) layers.push_back({model.layers[i].name, store_text(graph, i)});
  print_table(layers);
  print_table(schedule_rows(model, graph));
  std::cout << remarks_text(graph);
}

}  // namespace
}  // namespace gsyn

int main(int count, char** arguments) {
  try {
    if (count != 4) throw std::invalid_argument("expected a model, the multiprocessors and the KB of shared memory");
    gsyn::print_plan(arguments[1], {nullptr, std::stoi(arguments[2]), std::stoi(arguments[3]) * 1024});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
