#include <fmt/core.h>

#include <iostream>

#include "core/text.hpp"
#include "files/images/listing.hpp"
#include "frontends/nir/export.hpp"
#include "frontends/nir/graph_file.hpp"
#include "frontends/petavision/translate.hpp"
#include "interfaces/cli/commands.hpp"
#include "interfaces/jobs/convert_model.hpp"
#include "interfaces/jobs/request.hpp"

namespace gsyn {
namespace {

bool is_yaml(const std::filesystem::path& path) {
  return extension_of(path) == ".yaml" || extension_of(path) == ".yml";
}

void import_nir(const ModelOptions& options, const std::filesystem::path& to, const nir::ImportOptions& wishes) {
  nir::Import made;
  try {
    made = nir::import_graph(nir::read_graph(options.file), wishes);
  } catch (const InputError& error) {
    throw InputError(SourceLocation::named(options.file), error.what());
  }
  ModelOptions written = options;
  written.file = to.string();
  const std::string done = save_model(std::move(made.params), to, [&] {
    std::ranges::for_each(load_model(Request(written).root, written).scope.warnings, options.warn);
  });
  std::ranges::for_each(made.warnings, options.warn);
  for (const std::string& note : made.notes) std::cout << note << '\n';
  std::cout << done << '\n';
}

void export_nir(ModelOptions options, const std::filesystem::path& to, double step) {
  // NIR has none of a plugin's types, so there is no reason to run its code.
  options.loads_listed_plugins = false;
  const Request request(options);
  if (request.sweep) throw InputError(request.sweep_section.location, "sweep: a NIR file holds one model");
  const nir::Export made = nir::export_model(load_model(request.root, options), step);
  if (std::filesystem::exists(std::filesystem::symlink_status(to)))
    throw InputError(quote(to.string()) + " exists already; move it, or choose another name");
  std::filesystem::create_directories(std::filesystem::absolute(to).parent_path());
  nir::write_graph(made.graph, to);
  for (const std::string& note : made.notes) std::cout << note << ".\n";
  std::cout << fmt::format(
      "wrote {}, with {} nodes and its times for a step of {}. Its rules for thresholds and resets are in its "
      "metadata, which only gsyn reads.\n",
      to.string(), made.graph.nodes.size(), made.graph.hints.at("dt"));
}

}  // namespace

void convert_file(const ModelOptions& options, const std::filesystem::path& to, const ArrayConversion& conversion,
                  const nir::ImportOptions& import) {
  const bool from_nir = extension_of(options.file) == ".nir";
  const bool to_nir = extension_of(to) == ".nir";
  if (!from_nir && (import.from || import.steps || !import.inputs.empty() || !import.answers.empty()))
    throw InputError("--from, --input, --steps and the flags for assumptions are for reading a .nir file");
  if (!from_nir && !to_nir && import.dt) throw InputError("--dt is for reading or writing a .nir file");
  if (!from_nir && !to_nir && !pv::is_model_file(options.file)) {
    std::cout << convert_array(options.file, to, conversion) << '\n';
    return;
  }
  if (conversion.sparse || conversion.compressed)
    throw InputError("--sparse and --compressed are for writing a .pvp file");
  if (to_nir && !from_nir) return export_nir(options, to, import.dt.value_or(nir::common_step));
  if (!is_yaml(to))
    throw InputError("found " + quote(to.string()) + ", expected a name that ends in .yaml for a model");
  if (from_nir) return import_nir(options, to, import);
  std::cout << convert_model(options, to) << '\n';
}

}  // namespace gsyn
