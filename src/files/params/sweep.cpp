#include "files/params/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/random.hpp"
#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "files/params/overrides.hpp"

namespace gsyn {
namespace {

std::string one_line(const Value& value) {
  if (value.is(Value::Kind::nothing)) return "null";
  if (value.is(Value::Kind::scalar)) return value.text;
  std::vector<std::string> parts;
  parts.reserve(value.items.size() + value.entries.size());
  for (const Value& item : value.items) parts.push_back(one_line(item));
  for (const Entry& entry : value.entries) parts.push_back(entry.key + ": " + one_line(entry.value));
  return fmt::format(fmt::runtime(value.is(Value::Kind::list) ? "[{}]" : "{{{}}}"), fmt::join(parts, ", "));
}

std::vector<std::string> listed_folders(const Params& params, Index runs) {
  const Value& list = params.value("folders");
  if (std::ssize(list.items) != runs)
    params.fail("folders", fmt::format("found {}, expected a name for each of the {} runs", list.description(), runs));
  std::vector<std::string> folders;
  for (const Value& item : list.items) {
    const std::filesystem::path path = (expand_home(item.text) / "").lexically_normal().parent_path();
    if (path.empty() || path.is_absolute() || *path.begin() == "." || *path.begin() == ".." ||
        item.text.find('\0') != std::string::npos)
      params.fail("folders", "found " + item.description() + ", expected a folder within the output folder");
    folders.push_back(path.string());
  }
  return folders;
}

}  // namespace

std::string Sweep::Setting::text(Index run) const { return one_line(value(run)); }

// Nested mappings stand for dotted keys, as --set makes them.
void Sweep::add(const Value& lists, const std::string& path, const SourceLocation& location) {
  if (!lists.entries.empty()) {
    for (const Entry& entry : lists.entries)
      add(entry.value, path.empty() ? entry.key : path + "." + entry.key, entry.location);
    return;
  }
  if (path.empty())
    throw InputError(location, fmt::format("sweep: found {}, expected keys with lists, as in layers.cells.tau: [2, 4]",
                                           lists.description()));
  if (lists.items.empty())
    throw InputError(location, fmt::format("sweep: {}: found {}, expected a list of one or more values", quote(path),
                                           lists.description()));
  if (std::ranges::count(settings_, path, &Setting::key) > 0)
    throw InputError(location, fmt::format("sweep: {} is listed twice", quote(path)));
  if (path.substr(0, path.find('.')) == "sweep") throw InputError(location, "sweep: it cannot change itself");
  settings_.push_back({path, lists});
}

std::optional<Sweep> Sweep::take_from(Value& root, const Keys& keys) {
  const Entry* section = root.entry("sweep");
  if (section == nullptr) return std::nullopt;
  ParamsScope scope;
  const SourceLocation location = section->location;
  const Params params(section->value, keys, "sweep", location, scope);
  Sweep sweep;
  if (params.has("in_step")) sweep.add(params.value("in_step"), "", params.location("in_step"));
  const Index in_step = std::ssize(sweep.settings_);
  if (params.has("product")) sweep.add(params.value("product"), "", params.location("product"));
  if (sweep.settings_.empty()) throw InputError(location, "sweep: expected the key product or in_step");
  for (Index i = std::ssize(sweep.settings_) - 1; i >= 0; --i) {
    Setting& setting = sweep.settings_[i];
    const Setting& first = sweep.settings_.front();
    setting.stride = sweep.runs_;
    if (i >= in_step || i == 0) sweep.runs_ *= std::ssize(setting.values.items);
    if (sweep.runs_ > most_runs)
      throw InputError(location, fmt::format("sweep: it has more than the limit of {} runs", most_runs));
    if (i < in_step && setting.values.items.size() != first.values.items.size()) {
      throw InputError(setting.values.location,
                       fmt::format("sweep: in_step: {} has {} values, and {} has {}", quote(setting.key),
                                   setting.values.items.size(), quote(first.key), first.values.items.size()));
    }
  }
  if (params.has("folders")) sweep.folders_ = listed_folders(params, sweep.runs_);
  std::set<std::string> folders;
  for (Index run = 0; run < sweep.runs_; ++run) {
    if (!folders.insert(sweep.folder_of(run)).second)
      throw InputError(location, "sweep: it has the run " + quote(sweep.folder_of(run)) + " twice");
  }
  root.erase("sweep");
  return sweep;
}

bool Sweep::replaces(std::string_view key) const {
  return std::ranges::any_of(
      settings_, [key](const Setting& setting) { return key == setting.key || key.starts_with(setting.key + "."); });
}

Value Sweep::params_of(Value root, Index run) const {
  // A key comes before those within it, which it would otherwise undo.
  std::multimap<std::ptrdiff_t, const Setting*> by_depth;
  for (const Setting& setting : settings_) by_depth.emplace(std::ranges::count(setting.key, '.'), &setting);
  // Without a line, a misspelt name is reported as one that an override made.
  for (const auto& [depth, setting] : by_depth)
    set_key(root, setting->key, setting->value(run),
            SourceLocation::named(setting->values.location.prefix("sweep of " + quote(setting->key))));
  return root;
}

std::string Sweep::folder_of(Index run) const {
  if (!folders_.empty()) return folders_[run];
  constexpr std::size_t longest = 120;
  std::string exact;
  for (const Setting& setting : settings_)
    exact += (exact.empty() ? "" : ",") + setting.key.substr(setting.key.find('.') + 1) + "=" + setting.text(run);
  std::string safe = exact.substr(0, longest);
  for (char& letter : safe) {
    const bool inner_sign = &letter != safe.data() && std::string_view("=,.+-").find(letter) != std::string_view::npos;
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && !inner_sign) letter = '_';
  }
  return safe == exact ? safe : fmt::format("{}-{:08x}", safe, RandomStream(0, exact).words(0, 0, 0)[0]);
}

}  // namespace gsyn
