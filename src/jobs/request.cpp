#include "jobs/request.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "jobs/built_in_types.hpp"
#include "model/build_model.hpp"
#include "params/overrides.hpp"
#include "params/yaml.hpp"
#include "plugins/plugins.hpp"

namespace gsyn {
namespace {

Value params_in(const ModelOptions& options) {
  if (!options.text) return read_yaml_file(options.file);
  // A program has probably made a text of one line, and its columns would mean nothing to anyone.
  return parse_params(*options.text, Place::named(options.file), options.text->find('\n') != std::string::npos);
}

}  // namespace

Request::Request(const ModelOptions& options) : root(params_in(options)) {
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
  sweep = Sweep::take_from(root, Registry().sweep_keys);
  for (const auto& [assignment, place] : overrides) {
    if (sweep && sweep->replaces(key_of(assignment)))
      throw InputError(place, "the sweep sets this key; change its list, or drop the sweep with --set sweep=null");
  }
}

Types::Types(const Value& params, const ModelOptions& options) : registry(built_in_types()) {
  std::vector<PluginFile> files = listed_plugins(params, std::filesystem::path(options.file).parent_path());
  if (!options.loads_listed_plugins) files.clear();
  for (const std::string& path : options.plugins) files.push_back({path, Place::named("--plugin")});
  plugins = load_plugins(files, registry);
}

Model load_model(const Value& params, const ModelOptions& options) {
  return load_model(params, options, Types(params, options));
}

Model load_model(const Value& params, const ModelOptions& options, const Types& types) {
  Model model = build_model(params, options.file, types.registry, options.embedding.has_value());
  if (types.plugins.empty()) return model;
  Value& listed = model.resolved.set("plugins", Value(Value::Kind::list));
  for (const std::filesystem::path& path : types.plugins) {
    listed.items.push_back(Value::scalar(path.string()));
    model.scope.files.push_back(path);
  }
  return model;
}

}  // namespace gsyn
