#include "files/formats/file_labels.hpp"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

namespace fs = std::filesystem;

using LabelsByFolder = std::map<std::string, Index>;

// The folder directly below `root` that a file lies in, or nothing.
std::string class_folder_of(const fs::path& file, const fs::path& root) {
  const fs::path below = file.lexically_relative(root);
  return below.has_parent_path() ? below.begin()->string() : "";
}

// Returns false unless every name is a number. Sorted as text, 10 would be the class after 1.
bool label_by_number(LabelsByFolder& folders, const fs::path& root) {
  for (auto& [name, label] : folders) {
    const std::optional<Index> number = as_class_number(name);
    if (!number) return false;
    label = *number;
  }
  std::map<Index, std::string> names;
  for (const auto& [name, label] : folders) {
    if (const auto [other, is_new] = names.emplace(label, name); !is_new) {
      throw InputError(fmt::format("{} has the folders {} and {}; expected one for class {}", quote(root.string()),
                                   quote(other->second), quote(name), label));
    }
  }
  return true;
}

void label_by_name(LabelsByFolder& folders, const fs::path& root, NameOrder order, FileLabels& labels) {
  labels.class_names = subfolders_of(root, order);
  for (Index label = 0; label < std::ssize(labels.class_names); ++label) {
    const std::string& name = labels.class_names[label];
    if (!folders.contains(name)) labels.empty_classes.push_back(name);
    folders[name] = label;
  }
}

void label_by_file_name(FileLabels& labels, const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    const std::optional<Index> label = as_class_number(file.stem().string());
    if (!label)
      throw InputError(quote(file.string()) + " is not named by its label; expected a name such as 7" +
                       extension_of(file));
    labels.of_file.push_back(*label);
  }
}

void label_by_folder(FileLabels& labels, const std::vector<fs::path>& files, const fs::path& root, NameOrder order,
                     bool takes_numbers) {
  LabelsByFolder folders;
  const fs::path* loose = nullptr;
  for (const fs::path& file : files) {
    const std::string folder = class_folder_of(file, root);
    if (!folder.empty()) folders[folder] = 0;
    if (folder.empty() && loose == nullptr) loose = &file;
  }
  if (folders.empty()) return;
  if (loose != nullptr) {
    throw InputError(fmt::format("{} lies beside class folders such as {}, and so has no label; move it",
                                 quote(loose->string()), quote(folders.begin()->first)));
  }
  if (!takes_numbers || !label_by_number(folders, root)) label_by_name(folders, root, order, labels);
  for (const fs::path& file : files) labels.of_file.push_back(folders.at(class_folder_of(file, root)));
}

}  // namespace

std::optional<Index> as_class_number(const std::string& name) {
  Index number = 0;
  const auto parsed = std::from_chars(name.data(), name.data() + name.size(), number);
  if (parsed.ec != std::errc() || name.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return number;
}

FileLabels label_files(const std::vector<fs::path>& files, const fs::path& root, NameOrder order, LabelSource source) {
  FileLabels labels;
  if (source == LabelSource::file_names) {
    label_by_file_name(labels, files);
  } else {
    label_by_folder(labels, files, root, order, source == LabelSource::folders);
  }
  return labels;
}

}  // namespace gsyn
