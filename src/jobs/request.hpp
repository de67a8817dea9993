#pragma once

#include "jobs/model_options.hpp"
#include "model/registry.hpp"
#include "params/sweep.hpp"

namespace gsyn {

/// A params file with the command line's overrides.
struct Request {
  explicit Request(const ModelOptions& options);

  Value params_of(Index run) const { return sweep ? sweep->params_of(root, run) : root; }

  Value root;
  std::optional<Sweep> sweep;
};

/// The built-in types, and those of the plugins that the params and the options name.
struct Types {
  Types(const Value& params, const ModelOptions& options);

  Registry registry;
  std::vector<std::filesystem::path> plugins;
};

Model load_model(const Value& params, const ModelOptions& options);
Model load_model(const Value& params, const ModelOptions& options, const Types& types);

}  // namespace gsyn
