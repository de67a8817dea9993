#include "interfaces/embed/options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "interfaces/embed/array_files.hpp"
#include "interfaces/embed/nir_model.hpp"

namespace gsyn::embed {

ModelOptions options_of(const Params& params, std::vector<std::string>& warnings,
                        const std::optional<std::filesystem::path>& output) {
  ModelOptions options;
  options.file = expand_home(params.file).string();
  options.text = params.text;
  options.precision = checked_choice("--precision", params.precision, {precision_names.begin(), precision_names.end()});
  options.assignments = params.set;
  options.plugins = params.plugins;
  options.place_arrays =
      std::bind_front(&ArrayFiles::place_in, std::make_shared<ArrayFiles>(params.arrays, output, is_nir(params)));
  options.embedding.emplace();
  options.warn = [&warnings](const std::string& warning) { warnings.push_back(warning); };
  return options;
}

Value single_params(const ModelOptions& options) {
  Request request(options);
  if (request.sweep) throw InputError(request.root.location, "sweep: it is for gsyn run; an embedded model is one run");
  return std::move(request.root);
}

std::string checked_choice(const std::string& flag, const std::string& value, const std::vector<std::string>& choices) {
  if (std::ranges::count(choices, value) == 0)
    throw InputError(fmt::format("{}: found {}; {}", flag, quote(value), expected_one_of(value, choices)));
  return value;
}

}  // namespace gsyn::embed
