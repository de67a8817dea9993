#include "interfaces/jobs/request.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "files/params/overrides.hpp"
#include "files/params/paths.hpp"
#include "files/params/yaml.hpp"
#include "frontends/petavision/translate.hpp"
#include "frontends/plugins/plugins.hpp"
#include "interfaces/jobs/built_in_types.hpp"
#include "model/build_model.hpp"
#include "model/sections.hpp"
#include "types/inputs/pairing.hpp"
#include "types/layers/layers.hpp"
#include "types/training/read_training.hpp"

namespace gsyn {
namespace {

Value params_in(const ModelOptions& options, bool is_owner) {
  if (options.translate) return options.translate();
  if (!options.text && pv::is_model_file(options.file)) {
    pv::Translation translation = pv::translate_file(options.file);
    if (is_owner) std::ranges::for_each(translation.warnings, options.warn);
    return std::move(translation.params);
  }
  if (!options.text && options.file.ends_with(".nir"))
    throw InputError(SourceLocation::named(options.file),
                     "make a model of it first, with: gsyn convert FILE.nir model.yaml --from LIBRARY");
  if (!options.text) return read_yaml_file(options.file);
  // A program has probably made a text of one line, and its columns would mean nothing to anyone.
  return parse_params(*options.text, SourceLocation::named(options.file),
                      options.text->find('\n') != std::string::npos);
}

}  // namespace

Request::Request(const ModelOptions& options, bool is_owner) : root(params_in(options, is_owner)) {
  std::vector<std::pair<std::string, SourceLocation>> overrides;
  overrides.reserve(options.assignments.size() + 1);
  for (const std::string& assignment : options.assignments)
    overrides.emplace_back(assignment, SourceLocation::named("--set " + quote(assignment)));
  if (options.steps) {
    const SourceLocation& location =
        overrides.emplace_back("simulation.steps=" + *options.steps, SourceLocation::named("--steps")).second;
    if (!Value::scalar(*options.steps).integer())
      throw InputError(location, fmt::format("found {}, expected a whole number", quote(*options.steps)));
  }
  for (const auto& [assignment, location] : overrides) apply_override(root, assignment, location);
  if (options.place_arrays) options.place_arrays(root);
  if (const Entry* section = root.entry("sweep")) sweep_section = section->value;
  drop_templates_of(root, "sweep");
  sweep = Sweep::take_from(root, Registry().sweep_keys);
  for (const auto& [assignment, location] : overrides) {
    if (sweep && sweep->replaces(key_of(assignment)))
      throw InputError(location, "the sweep sets this key; change its list, or drop the sweep with --set sweep=null");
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
  for (const std::string& path : options.plugins)
    files.push_back({expand_home(path), SourceLocation::named("--plugin")});
  plugins = load_plugins(files, registry);
  add_defined_layers(params, registry);
}

Model load_model(const Value& params, const ModelOptions& options, const SharedWork& shared_work) {
  return load_model(params, options, Types(params, options), shared_work);
}

Model load_model(const Value& params, const ModelOptions& options, const Types& types, const SharedWork& shared_work) {
  const bool trains = options.purpose != Purpose::run;
  if (trains) check_sections(params, types.registry);
  Model model = build_model(params, options.file, types.registry, options.embedding.has_value(), shared_work,
                            trains ? read_parameter_choices(params) : ParameterChoices());
  check_pairing(model);
  if (trains) read_training(params, options.purpose == Purpose::validate, model);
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
