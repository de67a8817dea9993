#pragma once

#include "files/params/sweep.hpp"
#include "interfaces/jobs/model_options.hpp"
#include "model/registry.hpp"

namespace gsyn {

/// A params file with the command line's overrides.
struct Request {
  /// With `speaks`, it gives the warnings of a translation.
  explicit Request(const ModelOptions& options, bool is_owner = true);

  /// The one that the params name.
  std::optional<std::filesystem::path> output_folder(const ModelOptions& options) const;

  Value params_of(Index run) const { return sweep ? sweep->params_of(root, run) : root; }

  Value root;
  std::optional<Sweep> sweep;
  Value sweep_section;  ///< which the root no longer has
};

/// The built-in types, those of the plugins that the params and the options name, and those that the params define.
struct Types {
  Types(const Value& params, const ModelOptions& options);

  Registry registry;
  std::vector<std::filesystem::path> plugins;
};

Model load_model(const Value& params, const ModelOptions& options, const SharedWork& shared_work = {});
Model load_model(const Value& params, const ModelOptions& options, const Types& types,
                 const SharedWork& shared_work = {});

}  // namespace gsyn
