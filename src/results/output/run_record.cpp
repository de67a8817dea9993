#include "results/output/run_record.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "files/formats/data_files.hpp"
#include "files/formats/json_nesting.hpp"
#include "files/params/yaml.hpp"
#include "results/output/draft_file.hpp"

namespace gsyn {

std::optional<Seal> Seal::of(const std::filesystem::path& path) {
  if (std::error_code gone; !std::filesystem::is_regular_file(std::filesystem::symlink_status(path, gone)))
    return std::nullopt;
  const FileStamp stamp = FileStamp::of(path);
  return Seal{static_cast<std::uintmax_t>(stamp.bytes), stamp.modified_ns};
}

nlohmann::ordered_json record_in(const std::filesystem::path& folder) {
  using Json = nlohmann::ordered_json;
  if (std::error_code gone; !std::filesystem::is_regular_file(folder / record_name, gone)) return Json::object();
  std::ifstream file(folder / record_name);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  Json record = nests_too_deeply(text) ? Json() : Json::parse(text, nullptr, false);
  return record.is_object() ? record : Json::object();
}

ListedFiles listed_files(const nlohmann::ordered_json& record, const std::filesystem::path& folder) {
  ListedFiles files;
  for (const auto& file : record.at("files")) {
    const auto name = file.at("name").get<std::string>();
    if (name.find('/') != std::string::npos || !Seal::of(folder / name)) continue;
    files[name] = std::nullopt;
    if (file.contains("bytes")) files[name] = Seal{file.at("bytes"), file.at("modified_ns")};
  }
  return files;
}

void write_record(const std::filesystem::path& folder, const nlohmann::ordered_json& record) {
  DraftFile draft(folder / record_name);
  draft.append(record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
  draft.commit();
}

Value resolved_in(const std::filesystem::path& folder) {
  try {
    return read_yaml_file(folder / resolved_name);
  } catch (const InputError&) {
    return {};
  }
}

AdaptingConnections::AdaptingConnections(const Value& resolved) {
  const Entry* section = resolved.entry("connections");
  if (section == nullptr) return;
  for (const Entry& connection : section->value.entries) {
    if (const Entry* rule = connection.value.entry("learn"); rule != nullptr && rule->value.is(Value::Kind::map))
      learning.insert(connection.key);
    if (const Entry* kind = connection.value.entry("statistics"); kind != nullptr && kind->value.text == "running")
      with_running_statistics.insert(connection.key);
  }
}

}  // namespace gsyn
