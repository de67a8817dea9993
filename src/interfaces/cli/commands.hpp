#pragma once

#include <optional>
#include <string>

#include "frontends/nir/import.hpp"
#include "interfaces/jobs/convert_arrays.hpp"
#include "interfaces/jobs/model_options.hpp"
#include "runtime/ranks/group.hpp"

namespace gsyn {

void run_model(const ModelOptions& options, const std::optional<std::string>& output, bool resume, Group& ranks);
/// Runs the shipped Fashion-MNIST model, and draws its report.
void run_demo(ModelOptions options, const std::optional<std::string>& output, bool resume, Group& ranks);
void check_model(const ModelOptions& options, Group& ranks);
void bench_model(const ModelOptions& options, bool as_json, Group& ranks);
void convert_file(const ModelOptions& options, const std::filesystem::path& to, const ArrayConversion& conversion,
                  const nir::ImportOptions& import);
/// Every type in a line, or with a name, that type's keys.
void list_types(const std::string& name, const ModelOptions& options);
/// docs/reference/params.md
void print_reference(const ModelOptions& options);
/// docs/reference/petavision-keys.md
void print_petavision_reference(const ModelOptions& options);

}  // namespace gsyn
