// What a checkpoint holds under which name, and starting from one.

#include <cmath>

#include "frontends/petavision/parts.hpp"
#include "model/schedule.hpp"

namespace gsyn::pv {
namespace {

constexpr const char* folder_key = "initializeFromCheckpointDir";
constexpr const char* flag_key = "initializeFromCheckpointFlag";

struct SavedState {
  const char* label;
  const char* state;
  double offset = 0;  // of the file's values
};

std::vector<SavedState> saved_states(const Sheet& sheet) {
  if (sheet.is({"LIF", "LIFGap"})) {
    return {{"V", "v"},
            {"G_E", "g_excitatory"},
            {"G_I", "g_inhibitory"},
            {"G_IB", "g_slow_inhibitory"},
            {"Vth", "adaptation", sheet.keys.number("VthRest", -55)}};
  }
  if (sheet.is({"MomentumLCALayer"}) && sheet.keys.number("LCAMomentumRate", 0) != 0)
    return {{"V", "v"}, {"prevDrive", "last_drive"}};
  return keeps_potential(sheet) ? std::vector<SavedState>{{"V", "v"}} : std::vector<SavedState>{};
}

bool leaves_out(const Column& column, const Link& link) {
  return column.keys.flag("checkpointWrite", false) && column.keys.flag("suppressNonplasticCheckpoints", false) &&
         !learning_beat(column, *link.source);
}

void list_layer(const Column& column, const Sheet& sheet, Mapping& files) {
  const Entry* layer = column.layers.value().entry(sheet.name);
  if (layer == nullptr) return;
  const Mapping own = Mapping(sheet.keys.location()).set("layer", sheet.name);
  files.add(sheet.name + "_A", own);
  if (layer->value.entry("type")->value.text == "linear" && sheet.original == nullptr)
    files.add(sheet.name + "_V", own);
  if (sheet.is_input()) files.add(sheet.name + "_FrameNumbers", Mapping(own).set("variable", "next_places"));
  for (const SavedState& saved : saved_states(sheet)) {
    files.add(sheet.name + "_" + saved.label,
              Mapping(own).set("variable", saved.state).set_unless("offset", saved.offset, 0));
  }
}

void list_connection(const Column& column, const Link& link, Mapping& files) {
  const Settings& keys = link.keys;
  if (link.pre == nullptr || !link.has_weights() || link.is({"CloneConn", "PlasticCloneConn"}) ||
      (link.root != &link && keys.number("writeStep", 0) < 0) || leaves_out(column, link))
    return;
  Mapping own(keys.location());
  own.set("connection", link.name()).set_unless("compressed", keys.flag("writeCompressedCheckpoints", false), false);
  files.add(link.name() + "_W", own);
  if (link.source != &link || !learning_beat(column, link)) return;
  if (link.is({"MomentumConn"})) files.add(link.name() + "_prev_dW", Mapping(own).set("variable", "velocity"));
  if (!keys.flag("immediateWeightUpdate", true))
    files.add(link.name() + "_dW", own.set("variable", "kept").set_unless("scale", 1 / share_of_change(link), 1));
}

Mapping pvp_copies(const Column& column, const char* key) {
  const Settings& keys = column.keys;
  const std::filesystem::path output = output_path(keys);
  const std::filesystem::path folder = plain_folder(path_in(keys, key));
  const std::filesystem::path below = folder.lexically_relative(output);
  const bool is_inside = *below.begin() != "..";
  Mapping copies(keys.location(key));
  copies.set("folder", (is_inside ? below : folder.filename()).string());
  const auto of_this_run = [&column](const std::filesystem::path& path, const char* swept_key) {
    return (column.run.folder.empty() || column.run.swept_keys.contains(swept_key) ? path : path / column.run.folder)
        .string();
  };
  if (!is_inside || !column.run.folder.empty())
    copies.set("elsewhere", of_this_run(folder, key)).set("output", of_this_run(output, "outputPath"));
  if (keys.flag("checkpointWrite", false)) {
    const Index width = keys.whole("checkpointIndexWidth", -1, -Settings::largest_whole, 100);
    copies.set("digits", width >= 0
                             ? width
                             : std::ssize(fmt::format("{:.0f}", std::round(keys.number("stopTime", 0) / column.dt))));
  }
  Mapping files(keys.location(key));
  for (const Sheet& sheet : column.sheets) attempt(sheet.keys, [&] { list_layer(column, sheet, files); });
  for (const Link& link : column.links) attempt(link.keys, [&] { list_connection(column, link, files); });
  return copies.set("files", files.value());
}

double clock_unit(const Settings& keys) {
  const std::string unit = keys.choice("checkpointWriteClockUnit",
                                       {"seconds", "second", "sec", "s", "minutes", "minute", "min", "m", "hours",
                                        "hour", "hr", "h", "days", "day", "d"},
                                       "seconds");
  return std::map<char, double>{{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}}.at(unit[0]);
}

template <class Work>
auto from_checkpoint(const Settings& keys, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    keys.fail(flag_key, std::string(error.what()) + "; with false this group starts afresh");
  }
}

Value saved_activity(const Column& column, const Sheet& sheet, const SavedState& saved) {
  const std::string file = sheet.name + "_" + saved.label + ".pvp";
  const std::vector shape{column.batch, sheet.ny, sheet.nx, sheet.nf};
  const MakeArray read = from_checkpoint(sheet.keys, [&] { return column.saved->activity(file, shape); });
  return column.array(sheet.name + ".start_" + saved.state, shape,
                      mapped(read, [offset = saved.offset](double value) { return value - offset; }),
                      column.saved->file(file).string());
}

}  // namespace

std::optional<Mapping> checkpoint_of(const Column& column) {
  const Settings& keys = column.keys;
  Mapping checkpoint(keys.location());
  if (!keys.flag("checkpointWrite", false)) {
    if (keys.text("lastCheckpointDir", "").empty()) return std::nullopt;
    return checkpoint.set("pvp", pvp_copies(column, "lastCheckpointDir").value());
  }
  const std::string mode = keys.choice("checkpointWriteTriggerMode", {"step", "time", "clock"}, "step");
  if (mode == "clock") {
    checkpoint.set("seconds", keys.number("checkpointWriteClockInterval") * clock_unit(keys));
  } else {
    const double steps = mode == "step" ? keys.number("checkpointWriteStepInterval", 1)
                                        : keys.number("checkpointWriteTimeInterval", column.dt) / column.dt;
    if (mode == "time" && steps > 1 && std::abs(steps - std::round(steps)) > 1e-4 * steps)
      keys.warn("checkpointWriteTimeInterval",
                fmt::format("it is no multiple of dt, and is taken as {:.0f} steps", steps));
    checkpoint.set("every", fmt::format("{:.0f}", std::clamp(steps, 1.0, static_cast<double>(most_steps))));
  }
  checkpoint.set("keep", keys.flag("deleteOlderCheckpoints", false) ? keys.whole("numCheckpointsKept", 1, 1)
                                                                    : Settings::largest_whole);
  if (keys.text("checkpointWriteDir", "").empty()) return checkpoint;
  return checkpoint.set("pvp", pvp_copies(column, "checkpointWriteDir").value());
}

void survey_checkpoint(Column& column) {
  const Settings& keys = column.keys;
  if (keys.text(folder_key, "").empty()) return;
  column.saved = keys.about(folder_key, [&keys] { return SavedColumn(path_in(keys, folder_key)); });
  std::vector<const Settings*> groups;
  groups.reserve(column.sheets.size() + column.links.size());
  for (const Sheet& sheet : column.sheets) groups.push_back(&sheet.keys);
  for (const Link& link : column.links) groups.push_back(&link.keys);
  const char* default_key = "defaultInitializeFromCheckpointFlag";
  // Earlier versions of PetaVision read every group, and the key would mean nothing otherwise.
  const bool is_unsaid = !keys.has(default_key) &&
                         std::ranges::none_of(groups, [](const Settings* group) { return group->has(flag_key); });
  for (const Settings* group : groups) {
    attempt(*group, [&] {
      if (group->flag(flag_key, keys.flag(default_key, is_unsaid))) column.restored.insert(group);
    });
  }
  if (is_unsaid) keys.differs(folder_key, "reads only groups with initializeFromCheckpointFlag = true, and not all");
  if (column.restored.empty())
    keys.warn(folder_key, "nothing is read from it, since no group has initializeFromCheckpointFlag = true");
}

void restore_layer(const Column& column, const Sheet& sheet, Mapping& layer) {
  const Settings& keys = sheet.keys;
  if (!column.restored.contains(&keys)) return;
  const auto is_delayed = [&sheet](const Link& link) {
    return link.pre == &sheet && std::ranges::max(link.delays) > 0;
  };
  if (std::ranges::any_of(column.links, is_delayed)) keys.differs(flag_key, "also reads the activity that delays hold");
  if (sheet.is({"LIF", "LIFGap", "Retina"})) keys.differs(flag_key, "also reads the spikes of the last step");
  if (sheet.recodes()) keys.differs(flag_key, "also reads the activity of this layer, where gsyn starts from 0");
  const std::string type = layer.value().entry("type")->value.text;
  if (const std::vector<SavedState> states = saved_states(sheet); !states.empty()) {
    Mapping starts(keys.location());
    for (const SavedState& saved : states) starts.set(saved.state, saved_activity(column, sheet, saved));
    layer.set("start", states.size() > 1 ? starts.value() : starts.value().entries[0].value);
  } else if ((type == "linear" || type == "rate" || type == "frames") && !sheet.is({"InputRegionLayer"})) {
    layer.set("start", saved_activity(column, sheet, {"A", "activity"})).set("step_zero", "as_is");
  } else if (type == "potential") {
    layer.erase("step_zero");
  }
}

std::optional<std::vector<Index>> restored_places(const Column& column, const Sheet& sheet) {
  if (!column.restored.contains(&sheet.keys)) return std::nullopt;
  return from_checkpoint(sheet.keys,
                         [&] { return column.saved->numbers(sheet.name + "_FrameNumbers.bin", column.batch); });
}

std::optional<Patches> restored_patches(const Column& column, const Link& link, const std::string& label) {
  if (!column.restored.contains(&link.keys)) return std::nullopt;
  const std::string file = link.name() + "_" + label + ".pvp";
  if (leaves_out(column, link)) {
    if (std::error_code unreadable; exists(column.saved->file(file), unreadable))
      link.keys.warn(flag_key, fmt::format("{} is not read, as in PetaVision, since suppressNonplasticCheckpoints is "
                                           "true and this connection does not learn",
                                           file));
    return std::nullopt;
  }
  return Patches{from_checkpoint(link.keys, [&] { return column.saved->patches(file, link.geometry, link.arbors); }),
                 column.saved->file(file).string()};
}

}  // namespace gsyn::pv
