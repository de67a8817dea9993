#include <fmt/core.h>

#include <filesystem>
#include <stdexcept>

#include "files/formats/home_path.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/cli/report.hpp"

namespace gsyn {
namespace {

// Nothing installed knows its own prefix.
std::filesystem::path demo_model() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path installed = (folder / GSYN_DATA_FROM_PROGRAM / "params").lexically_normal();
  for (const std::filesystem::path& params : {folder / "params", installed}) {
    if (const std::filesystem::path model = params / "fashion" / "model.yaml"; std::filesystem::exists(model))
      return std::filesystem::canonical(model);
  }
  throw std::runtime_error(fmt::format("the demo's model is missing from {}", installed.string()));
}

}  // namespace

void run_demo(ModelOptions options, const std::optional<std::string>& output, bool resume, Group& ranks) {
  options.file = demo_model().string();
  // The benchmarks time the model as it is, so the probes for the report are added here.
  options.assignments.insert(options.assignments.begin(),
                             {"probes.spikes={type: spikes, layer: conv2, region: {y: [7, 8], x: [6, 8]}, format: npy}",
                              "probes.potentials={type: record, layer: score, variable: v}"});
  const std::string folder = output.value_or("output/fashion");
  run_model(options, folder, resume, ranks);
  if (ranks.is_root()) report_run(expand_home(folder));
}

}  // namespace gsyn
