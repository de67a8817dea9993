#include "interfaces/jobs/convert_model.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "files/params/yaml.hpp"
#include "interfaces/jobs/job_folder.hpp"
#include "interfaces/jobs/request.hpp"

namespace gsyn {
namespace {

// Paths become relative to the new file, and the arrays take its name, so that several models can share a folder.
void relocate(Value& value, std::string_view key, const std::filesystem::path& file) {
  const auto is = [key](std::string_view name) { return key == name || key.ends_with("." + std::string(name)); };
  if (value.array) {
    value.text = file.stem().string() + "." + value.text;
  } else if ((is("source") || is("list_folder") || is("output") || is("elsewhere")) && value.text.starts_with('/')) {
    value.text = std::filesystem::proximate(value.text, file.parent_path()).string();
  }
  for (Value& item : value.items) relocate(item, key, file);
  for (Entry& entry : value.entries) relocate(entry.value, entry.key, file);
}

}  // namespace

std::string convert_model(const ModelOptions& options, const std::filesystem::path& to) {
  const Request request(options);
  for (Index run = 0; run < (request.sweep ? request.sweep->runs() : 1); ++run)
    load_model(request.params_of(run), options);
  Value params = request.root;
  if (request.sweep) params.set("sweep", request.sweep_section);
  return save_model(std::move(params), to, [] {});
}

std::string save_model(Value params, const std::filesystem::path& to, const std::function<void()>& check) {
  const std::filesystem::path file = std::filesystem::absolute(to);
  relocate(params, {}, file);
  const auto arrays = held_arrays(params);
  std::vector<std::filesystem::path> paths;
  paths.reserve(arrays.size() + 1);
  for (const auto& [name, array] : arrays) paths.push_back(to.parent_path() / name);
  paths.push_back(to);
  std::vector<std::string> taken;
  for (const std::filesystem::path& path : paths) {
    if (std::filesystem::exists(std::filesystem::symlink_status(path))) taken.push_back(quote(path.string()));
  }
  if (!taken.empty())
    throw InputError(fmt::format("{} exists already{}; move that, or choose another name for the model", taken.back(),
                                 taken.size() > 1 ? fmt::format(", as do {} files named {}", taken.size() - 1,
                                                                quote(to.stem().string() + ".*.npy"))
                                                  : ""));
  std::filesystem::create_directories(file.parent_path());
  std::size_t begun = 0;
  try {
    for (const auto& [name, array] : arrays) {
      OutputFile npy(paths[begun]);
      ++begun;
      save_array(*array, std::move(npy));
    }
    OutputFile yaml(to);
    ++begun;
    yaml.append(format_yaml(params));
    yaml.close();
    check();
  } catch (...) {
    for (std::error_code ignored; begun > 0;) std::filesystem::remove(paths[--begun], ignored);
    throw;
  }
  return fmt::format("wrote {} and {} .npy file{} beside it", to.string(), arrays.size(),
                     arrays.size() == 1 ? "" : "s");
}

}  // namespace gsyn
