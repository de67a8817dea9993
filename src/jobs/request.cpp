#include "jobs/request.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "formats/home_path.hpp"
#include "jobs/built_in_types.hpp"
#include "layers/pairing.hpp"
#include "model/build_model.hpp"
#include "model/sections.hpp"
#include "params/overrides.hpp"
#include "params/paths.hpp"
#include "params/yaml.hpp"
#include "petavision/translate.hpp"
#include "plugins/plugins.hpp"

namespace gsyn {
namespace {

Value params_in(const ModelOptions& options, bool speaks) {
  if (!options.text && pv::is_model_file(options.file)) {
    pv::Translation translation = pv::translate_file(options.file);
    if (speaks) std::ranges::for_each(translation.warnings, options.warn);
    return std::move(translation.params);
  }
  if (!options.text && options.file.ends_with(".nir"))
    throw InputError(Place::named(options.file),
                     "make a model of it first, with: gsyn convert FILE.nir model.yaml --from LIBRARY");
  if (!options.text) return read_yaml_file(options.file);
  // A program has probably made a text of one line, and its columns would mean nothing to anyone.
  return parse_params(*options.text, Place::named(options.file), options.text->find('\n') != std::string::npos);
}

}  // namespace

Request::Request(const ModelOptions& options, bool speaks) : root(params_in(options, speaks)) {
  std::vector<std::pair<std::string, Place>> overrides;
  overrides.reserve(options.assignments.size() + 1);
  for (const std::string& assignment : options.assignments)
    overrides.emplace_back(assignment, Place::named("--set " + quote(assignment)));
  if (options.steps) {
    const Place& place = overrides.emplace_back("simulation.steps=" + *options.steps, Place::named("--steps")).second;
    if (!Value::scalar(*options.steps).integer())
      throw InputError(place, fmt::format("found {}, expected a whole number", quote(*options.steps)));
  }
  for (const auto& [assignment, place] : overrides) apply_override(root, assignment, place);
  if (const Entry* section = root.entry("sweep")) sweep_section = section->value;
  drop_templates_of(root, "sweep");
  sweep = Sweep::take_from(root, Registry().sweep_keys);
  for (const auto& [assignment, place] : overrides) {
    if (sweep && sweep->replaces(key_of(assignment)))
      throw InputError(place, "the sweep sets this key; change its list, or drop the sweep with --set sweep=null");
  }
}

std::optional<std::filesystem::path> Request::output_folder(const ModelOptions& options) const {
  const Entry* simulation = root.entry("simulation");
  const Entry* output = simulation != nullptr ? simulation->value.entry("output") : nullptr;
  if (output == nullptr || output->value.text.empty()) return std::nullopt;
  return path_of(output->value, std::filesystem::path(options.file).parent_path(), PathUse::write)
      .lexically_proximate(std::filesystem::current_path());
}

Types::Types(const Value& params, const ModelOptions& options) : registry(built_in_types()) {
  std::vector<PluginFile> files = listed_plugins(params, std::filesystem::path(options.file).parent_path());
  if (!options.loads_listed_plugins) files.clear();
  for (const std::string& path : options.plugins) files.push_back({expand_home(path), Place::named("--plugin")});
  plugins = load_plugins(files, registry);
}

Model load_model(const Value& params, const ModelOptions& options) {
  return load_model(params, options, Types(params, options));
}

Model load_model(const Value& params, const ModelOptions& options, const Types& types) {
  Model model = build_model(params, options.file, types.registry, options.embedding.has_value());
  check_pairing(model);
  if (types.plugins.empty()) return model;
  Value& listed = model.resolved.set("plugins", Value(Value::Kind::list));
  for (const std::filesystem::path& path : types.plugins) {
    listed.items.push_back(Value::scalar(path.string()));
    model.scope.files.push_back(path);
    model.scope.data.emplace(path.string(), std::make_shared<const DataFiles>(std::vector{path}));
  }
  return model;
}

}  // namespace gsyn
