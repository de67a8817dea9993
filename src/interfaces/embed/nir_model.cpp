#include "interfaces/embed/nir_model.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "frontends/nir/graph_file.hpp"
#include "frontends/nir/import.hpp"
#include "interfaces/embed/options.hpp"

namespace gsyn::embed {
namespace {

nir::ImportOptions import_options(const std::map<std::string, std::string>& flags) {
  std::vector<std::string> names = names_of(nir::questions());
  names.insert(names.begin(), {"from", "dt"});
  nir::ImportOptions options;
  // The sample of zeros that an Input gets is dropped.
  options.steps = 1;
  for (const auto& [name, text] : flags) {
    checked_choice("nir", name, names);
    if (name == "from") {
      options.from = checked_choice("nir: from", text, names_of(nir::libraries()));
    } else if (name == "dt") {
      options.dt = Value::scalar(text).number();
      if (options.dt.value_or(0) <= 0)
        throw InputError(fmt::format("nir: dt: found {}, expected a positive number", quote(text)));
    } else {
      const auto question = std::ranges::find(nir::questions(), name, &nir::Question::name);
      options.answers[name] = checked_choice("nir: " + name, text, names_of(question->answers));
    }
  }
  return options;
}

}  // namespace

bool is_nir(const Params& params) { return !params.text && params.file.ends_with(".nir"); }

NirModel read_nir_model(const std::string& file, const std::map<std::string, std::string>& flags) {
  const nir::ImportOptions options = import_options(flags);
  nir::Import made;
  try {
    made = nir::import_graph(nir::read_graph(file), options);
  } catch (const InputError& error) {
    throw InputError(SourceLocation::named(file), error.what());
  }
  NirModel model{std::move(made.params), {}, std::move(made.warnings)};
  for (const Entry& probe : model.params.find("probes")->entries)
    model.outputs.push_back(probe.value.entry("layer")->value.text);
  model.params.erase("probes");
  for (Entry& layer : model.params.find("layers")->entries) {
    for (const char* key : {"restart_on", "source", "sequence", "fed_steps", "features"}) layer.value.erase(key);
  }
  return model;
}

}  // namespace gsyn::embed
