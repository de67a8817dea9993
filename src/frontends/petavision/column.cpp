#include "frontends/petavision/column.hpp"

#include <cmath>

#include "core/host_memory.hpp"
#include "core/text.hpp"
#include "files/formats/home_path.hpp"
#include "model/schedule.hpp"

namespace gsyn::pv {

MakeArray mapped(MakeArray make, std::function<double(double)> change) {
  return [make = std::move(make), change = std::move(change)] {
    std::vector<float> values = make();
    for (float& value : values) value = static_cast<float>(change(value));
    return values;
  };
}

void Beat::write(Mapping& keys) const {
  if (never_in_a_run()) {
    keys.set("every", "never");
  } else if (period == 0) {
    keys.set("every", "once").set("at", step);
  } else {
    keys.set_unless("every", period, 1).set_unless("at", step, 0);
  }
}

void Column::missing(const Settings& group, std::string_view key, const char* what,
                     const std::vector<std::string>& names) const {
  const std::string name = group.text(key);
  if (refused_names.contains(name)) throw Abandoned();
  group.fail(key, fmt::format("there is no {} {}{}", what, quote(name), suggestion(name, names)));
}

Sheet& Column::sheet(const Settings& group, std::string_view key) const {
  Sheet& found = find(sheet_names, group, key, "layer");
  if (found.ny == 0) throw Abandoned();
  return found;
}

Index Column::steps_of(const Settings& group, std::string_view key, double time) const {
  const double steps = std::round(time / dt);
  if (std::abs(steps) >= static_cast<double>(most_steps) / 2)
    group.fail(key, fmt::format("{:g} lasts too many steps", time));
  if (std::abs(time / dt - steps) > 1e-6 * std::max(std::abs(steps), 1.0))
    group.fail(key, fmt::format("{:g} is not supported; expected a multiple of dt, which is {:g}", time, dt));
  return static_cast<Index>(steps);
}

Index Column::display_steps(const Settings& input) const {
  return steps_of(input, "displayPeriod", static_cast<double>(input.whole("displayPeriod", 0, 0)));
}

std::optional<Beat> Column::trigger_of(const Settings& group, Index depth) const {
  constexpr Index longest_chain = 100;
  const char* key = "triggerLayerName";
  if (group.text(key, "").empty()) return std::nullopt;
  if (depth > longest_chain) group.fail(key, "the triggers form a circle, or a chain of more than 100");
  const Sheet& named = sheet(group, key);
  const Sheet& trigger = named.follows_input() ? *named.original : named;
  const Settings& other = trigger.keys;
  if (trigger.is({"ConstantLayer"})) group.fail(key, "a ConstantLayer never updates, so it cannot be a trigger");
  Beat due;
  if (trigger.is_input()) {
    due = {display_steps(other), 1};
  } else if (const std::string behaviour = other.text("triggerBehavior", "");
             behaviour.empty() || behaviour == "updateOnlyOnTrigger") {
    due = trigger_of(other, depth + 1).value_or(Beat{});
  }
  return Beat::of(due.period, due.step - steps_of(group, "triggerOffset", group.number("triggerOffset", 0)));
}

Value Column::array(const std::string& name, std::vector<Index> shape, MakeArray make,
                    const std::string& source) const {
  Value value = Value::scalar(name + run.array_suffix + ".npy");
  // The patches, their order for the op, and the copy that is kept.
  const double bytes = 3.0 * sizeof(float) * static_cast<double>(checked_count(shape));
  const auto keep = [bytes, file = value.text, latest = latest_array, make = std::move(make)] {
    if (latest->first == file) return latest->second;
    *latest = {};
    if (bytes > static_cast<double>(available_host_bytes()))
      throw InputError(fmt::format("making {} needs {}, more main memory than is free", file, format_size(bytes)));
    *latest = {file, make()};
    return latest->second;
  };
  value.array = std::make_shared<const HeldArray>(
      HeldArray{std::move(shape), keep, source.empty() ? "" : std::filesystem::absolute(expand_home(source)).string()});
  return value;
}

Mapping Column::connection(const SourceLocation& location, const std::string& type, const Sheet& pre, const Sheet& post,
                           std::vector<Index> ages) {
  Mapping keys(location);
  keys.set("type", type).set("pre", pre.name).set("post", post.name);
  for (Index& age : ages) age -= pre.phase < post.phase ? 0 : 1;
  return ages.size() > 1 ? keys.set("delay", ages) : keys.set_unless("delay", ages[0], 0);
}

void Column::write_pvp(const Settings& group, const std::string& name, Mapping probe) {
  const double interval = group.number("writeStep", dt);
  double first = group.number("initialWriteTime", 0);
  if (interval < 0) return;
  if (first < 0) first = interval > 0 ? std::fmod(std::fmod(first, interval) + interval, interval) : 0;
  probes.add(name, probe.set_unless("from", first, 0).set_unless("interval", interval, dt));
}

std::string path_in(const Settings& group, std::string_view key) {
  const std::string path = group.text(key);
  if (path.empty()) group.fail(key, "found no path, expected one");
  if (path.find("://") != std::string::npos)
    group.fail(key, "addresses are not supported; fetch the file, and give its path");
  return std::filesystem::absolute(expand_home(path)).string();
}

std::filesystem::path plain_folder(const std::string& path) {
  return (std::filesystem::absolute(expand_home(path)) / "").lexically_normal().parent_path();
}

std::filesystem::path output_path(const Settings& column) {
  const std::string path = column.text("outputPath", "");
  return plain_folder(path.empty() ? "output" : path);
}

}  // namespace gsyn::pv
