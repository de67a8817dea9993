#include "frontends/petavision/translate.hpp"

#include <cmath>

#include "core/text.hpp"
#include "files/params/sweep.hpp"
#include "frontends/petavision/parts.hpp"
#include "model/schedule.hpp"

namespace gsyn::pv {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::string_view wanted) {
  return std::ranges::equal(path.extension().native(), wanted, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

// An input's own randomSeed changes its shuffle. That of the first flips bits of gsyn's seed, which all shuffles share.
Index first_shuffle_seed(const Column& column) {
  std::optional<Index> first;
  for (const Sheet& sheet : column.sheets) {
    attempt(sheet.keys, [&] {
      if (!first && sheet.is_input() && batch_method(sheet.keys) == "random") first = input_seed(sheet.keys);
    });
  }
  return first.value_or(usual_input_seed);
}

Mapping simulation_of(Column& column) {
  const Settings& keys = column.keys;
  column.batch = keys.whole("nbatch", 1, 1);
  column.dt = keys.number("dt", 1);
  if (column.dt <= 0) keys.fail("dt", fmt::format("found {:g}, expected a time above 0", column.dt));
  column.seed = keys.whole("randomSeed", 0, 0, Index{1} << 53);
  column.shuffle_seed = first_shuffle_seed(column);
  const double steps = std::round(keys.number("stopTime", 0) / column.dt);
  if (steps == 0) keys.warn("stopTime", "the run has no steps; give it a stopTime, or use --steps");
  if (steps < 0 || steps > static_cast<double>(most_steps))
    keys.refuse("stopTime", fmt::format("the run would have {:g} steps, expected 1 to 2^48", steps));
  Mapping simulation(keys.location());
  simulation.set("batch", column.batch)
      .set("dt", column.dt)
      .set("steps", fmt::format("{:.0f}", steps))
      .set("seed", column.seed ^ column.shuffle_seed ^ usual_input_seed)
      .set("step_zero", true);
  if (steps == 0) simulation.erase("steps");
  if (!keys.flag("errorOnNotANumber", false)) simulation.set("nan", "continue");
  return simulation.set("output", output_path(keys).string());
}

void sort_group(Column& column, const Settings& keys, Index number) {
  const auto is_among = [&keys](const std::vector<std::string>& types) {
    return std::ranges::count(types, keys.type()) > 0;
  };
  if (is_among(layer_types())) {
    column.sheet_names[keys.name()] = &column.sheets.emplace_back(Sheet{.keys = keys, .number = number});
  } else if (is_among(connection_types())) {
    column.link_names[keys.name()] = &column.links.emplace_back(Link{keys});
  } else if (is_among(probe_types())) {
    column.probe_groups.push_back(&keys);
  } else {
    std::vector<std::string> all;
    for (const auto* types : {&layer_types(), &connection_types(), &probe_types()})
      all.insert(all.end(), types->begin(), types->end());
    column.refused_names.insert(keys.name());
    keys.refuse({}, "this type is not supported" + (keys.type() == "GapConn" ? "; use a HyPerConn with channelCode = 3"
                                                                             : suggestion(keys.type(), all)));
  }
}

Value translate_run(const std::vector<Group>& groups, const SweptRun& run,
                    const std::shared_ptr<Column::NamedArray>& latest, Findings& findings) {
  std::deque<Settings> all;
  for (const Group& group : groups) all.emplace_back(group, findings).refuse_unsupported();
  Column column(all.front(), run, latest);
  for (std::size_t i = 1; i < all.size(); ++i) sort_group(column, all[i], static_cast<Index>(i));
  for (const Group& group : groups) {
    for (const Setting& setting : group.settings) ++column.mentions[setting.value.text.value_or("")];
  }
  Mapping root(column.keys.location());
  attempt(column.keys, [&] {
    root.add("simulation", simulation_of(column));
    Mapping figures(column.keys.location());
    survey_layers(column);
    survey_connections(column);
    attempt(column.keys, [&] { survey_checkpoint(column); });
    translate_probes(column, figures);
    translate_zero_probes(column);
    translate_layers(column);
    translate_connections(column);
    column.layers.append(figures);
    for (const auto& [name, section] :
         {std::pair("layers", &column.layers), {"connections", &column.connections}, {"probes", &column.probes}})
      root.add(name, *section);
    if (const std::optional<Mapping> checkpoint = checkpoint_of(column)) root.add("checkpoint", *checkpoint);
    const bool is_strict = column.keys.flag("errorOnUnusedParam", false);
    for (const Settings& keys : all) {
      if (!column.refused_names.contains(keys.name())) keys.review(is_strict);
    }
  });
  findings.require_none();
  return root.value();
}

bool is_same(const Value& a, const Value& b) {
  const auto same_entry = [](const Entry& x, const Entry& y) { return x.key == y.key && is_same(x.value, y.value); };
  return a.kind == b.kind && a.text == b.text && std::ranges::equal(a.items, b.items, is_same) &&
         std::ranges::equal(a.entries, b.entries, same_entry);
}

// Lists each key that differs between the runs, as deep down as they all have the same keys.
void list_differences(const std::vector<const Value*>& runs, const std::string& path, Mapping& lists) {
  const Value& first = *runs.front();
  if (std::ranges::all_of(runs, [&first](const Value* run) { return is_same(*run, first); })) return;
  const auto has_same_keys = [&first](const Value* run) {
    return run->is(Value::Kind::map) && std::ranges::equal(run->entries, first.entries, {}, &Entry::key, &Entry::key);
  };
  if (!std::ranges::all_of(runs, has_same_keys)) {
    Value list(Value::Kind::list);
    for (const Value* run : runs) list.items.push_back(*run);
    lists.set(path, list);
    return;
  }
  for (std::size_t i = 0; i < first.entries.size(); ++i) {
    std::vector<const Value*> parts;
    parts.reserve(runs.size());
    for (const Value* run : runs) parts.push_back(&run->entries[i].value);
    list_differences(parts, (path.empty() ? "" : path + ".") + first.entries[i].key, lists);
  }
}

std::string folder_of_run(Index run, Index runs) {
  return fmt::format("paramsweep_{:0{}}", run, std::to_string(runs - 1).size());
}

// Takes the output folders out of the runs, and gives them all the one in which those lie.
std::vector<std::string> sweep_folders(std::vector<Value>& runs, bool are_swept) {
  std::vector<fs::path> paths;
  paths.reserve(runs.size());
  for (Value& run : runs) {
    const fs::path own = run.find("simulation")->find("output")->text;
    paths.push_back(are_swept ? own : own / folder_of_run(std::ssize(paths), std::ssize(runs)));
  }
  fs::path common = paths.front().parent_path();
  const auto is_outside = [&common](const fs::path& path) {
    return path == common || *path.lexically_relative(common).begin() == "..";
  };
  while (common.has_relative_path() && std::ranges::any_of(paths, is_outside)) common = common.parent_path();
  std::vector<std::string> folders;
  folders.reserve(runs.size());
  for (const fs::path& path : paths) folders.push_back(path.lexically_relative(common).string());
  for (Value& run : runs) run.find("simulation")->find("output")->text = common.string();
  return folders;
}

Value with_sweep(std::vector<Value> runs, bool sweeps_output, const SourceLocation& location) {
  if (!std::ranges::all_of(runs, [&runs](const Value& run) { return run.entries.size() == runs[0].entries.size(); }))
    throw InputError(location, "ParameterSweep: checkpoints in only some of the runs are not supported");
  const std::vector<std::string> folders = sweep_folders(runs, sweeps_output);
  std::vector<const Value*> all;
  all.reserve(runs.size());
  for (const Value& run : runs) all.push_back(&run);
  Mapping lists(location);
  list_differences(all, "", lists);
  // gsyn's sweep needs a key, also where the swept ones change nothing.
  if (lists.value().entries.empty())
    lists.set("simulation.seed", std::vector(runs.size(), *runs[0].find("simulation")->find("seed")));
  runs[0].entries.push_back(
      {"sweep", location, Mapping(location).set("in_step", lists.value()).set("folders", folders).value()});
  return std::move(runs[0]);
}

}  // namespace

bool is_model_file(const fs::path& path) { return has_extension(path, ".params") || has_extension(path, ".lua"); }

Translation translate(const ParamsFile& parsed, const SourceLocation& file) {
  constexpr Index most_groups = 5000;
  constexpr Index most_translated_groups = 200'000;
  const Index count = parsed.sweeps.empty() ? 1 : std::ssize(parsed.sweeps.front().values);
  if (std::ssize(parsed.groups) > most_groups || count > Sweep::most_runs ||
      count * std::ssize(parsed.groups) > most_translated_groups) {
    throw InputError(
        file, fmt::format("found {} groups and {} runs; the limits are {} groups, {} runs, and {} for their product",
                          parsed.groups.size(), count, most_groups, Sweep::most_runs, most_translated_groups));
  }
  Findings findings;
  const auto latest = std::make_shared<Column::NamedArray>();
  std::vector<Group> groups = parsed.groups;
  std::vector<Value> runs;
  SweptRun own;
  for (Index run = 0; run < count; ++run) {
    for (const SweptKey& swept : parsed.sweeps) {
      std::ranges::find(groups, swept.group, &Group::name)
          ->set({swept.key, swept.values[run].location, swept.values[run]});
      if (swept.group == groups.front().name) own.swept_keys.insert(swept.key);
      own.array_suffix = fmt::format(".{}", run);
      own.folder = folder_of_run(run, count);
    }
    runs.push_back(translate_run(groups, own, latest, findings));
  }
  Translation made{parsed.sweeps.empty() ? runs.front()
                                         : with_sweep(std::move(runs), own.swept_keys.contains("outputPath"),
                                                      parsed.sweeps.front().location),
                   parsed.warnings};
  std::ranges::move(findings.notes(file), std::back_inserter(made.warnings));
  return made;
}

Translation translate_file(const fs::path& path) {
  const SourceLocation file = SourceLocation::named(path.string());
  if (has_extension(path, ".lua")) {
    throw InputError(file,
                     "gsyn runs no Lua. The program leaves its params in paramsFileString, or prints them: try\n"
                     "  lua -e 'dofile(\"model.lua\"); io.write(paramsFileString or \"\")' > model.params\n"
                     "or take the pv.params that PetaVision wrote to its outputPath");
  }
  return translate(read_params_file(path), file);
}

}  // namespace gsyn::pv
