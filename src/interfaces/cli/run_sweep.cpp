#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "files/formats/csv_writer.hpp"
#include "interfaces/cli/report.hpp"
#include "interfaces/cli/run.hpp"
#include "interfaces/cli/signals.hpp"
#include "interfaces/jobs/run_inputs.hpp"
#include "model/choose_split.hpp"
#include "runtime/ranks/on_root.hpp"

namespace gsyn {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* table_name = "sweep.csv";

// How a run stands.
struct Outcome {
  bool has_report = false;  // of these params
  std::string error{};
  bool is_stale = false;
};

// The data of a sweep's runs, as the sweep first found it.
class SweepData {
 public:
  void note(const Model& model) {
    for (const auto& [path, files] : model.scope.data) first_.try_emplace(key_of(path, *files), files);
  }

  // Otherwise one table would mix the results of old and new data.
  void require_unchanged(const Model& model) {
    note(model);
    for (const auto& [path, files] : model.scope.data) {
      const DataFiles& first = *first_.at(key_of(path, *files));
      if (!std::ranges::equal(first.stamps(), files->stamps(), {}, &FileStamp::modified_ns, &FileStamp::modified_ns))
        throw InputError(quote(path) + " has changed since the sweep began; run the sweep again");
    }
  }

 private:
  // A list of images stands for itself, and for them.
  static std::string key_of(const std::string& path, const DataFiles& files) {
    return std::filesystem::is_directory(path) ? path : path + '\0' + files.paths().front().string();
  }

  std::map<std::string, std::shared_ptr<const DataFiles>> first_;
};

// It also checks every run's params and split before any starts.
std::vector<Outcome> earlier_outcomes(const Request& request, const ModelOptions& options, const Split& split,
                                      const std::filesystem::path& output, Checksums& checksums, SweepData& data,
                                      Group& ranks) {
  std::vector<Index> states(request.sweep->runs());
  for (Index run = ranks.rank(); run < std::ssize(states); run += ranks.size()) {
    Model model = load_model(request.params_of(run), options);
    const std::string name = request.sweep->folder_of(run);
    with_location({}, "the sweep's run " + quote(name), [&] { check_split(split, model, split.ranks()); });
    // A run that has begun may no longer need their source.
    if (Group alone; !std::filesystem::exists(output / name)) StartWeights(model).find(alone);
    data.note(model);
    states[run] = static_cast<Index>(earlier_run_in(output / name, std::move(model), options.precision, checksums));
  }
  ranks.reduce(states, Group::Reduce::most);
  std::vector<Outcome> outcomes;
  outcomes.reserve(states.size());
  for (const Index state : states)
    outcomes.push_back({EarlierRun{state} == EarlierRun::finished, "", EarlierRun{state} == EarlierRun::stale});
  return outcomes;
}

// The cells of a run's row that come from its run.json, by column.
Json results_in(const std::filesystem::path& folder, const Outcome& outcome) {
  if (!outcome.error.empty()) return {{"status", "failed"}, {"error", outcome.error}};
  const Json report = outcome.has_report ? record_in(folder) : Json::object();
  Json cells{{"status", report.value("status", "waiting")}};
  for (const char* key : {"steps", "steps_per_second"}) {
    if (report.contains(key)) cells[key] = report[key];
  }
  for (const char* section : {"probes", "layers"}) {
    for (const Json& part : report.value(section, Json::array())) {
      for (const auto& [key, figure] : part.items()) {
        if (figure.is_number() && key != "rows") cells[part.value("name", "") + "." + key] = figure;
      }
    }
  }
  return cells;
}

std::vector<Json> rows_of(const std::filesystem::path& output, const Sweep& sweep,
                          const std::vector<Outcome>& outcomes) {
  std::vector<Json> rows;
  rows.reserve(outcomes.size());
  for (Index run = 0; run < sweep.runs(); ++run)
    rows.push_back(results_in(output / sweep.folder_of(run), outcomes[run]));
  return rows;
}

void write_sweep_table(OutputFolder& folder, const Sweep& sweep, const std::vector<Json>& rows, const Json& report) {
  Json results = Json::object();
  for (const Json& row : rows) results.update(row);
  std::vector<std::string> columns{"folder"};
  for (const Sweep::Setting& setting : sweep.settings()) columns.push_back(setting.key);
  for (const auto& result : results.items()) columns.push_back(result.key());
  folder.claim(report);
  CsvWriter table(folder.create(table_name), columns);
  for (Index run = 0; run < sweep.runs(); ++run) {
    table.add_text(sweep.folder_of(run), false);
    for (const Sweep::Setting& setting : sweep.settings())
      table.add_text(setting.text(run), setting.value(run).number().has_value());
    for (const auto& result : results.items()) {
      const Json cell = rows[run].value(result.key(), Json(""));
      table.add_text(cell.is_string() ? cell.get<std::string>() : cell.dump(), cell.is_number());
    }
    table.end_row();
  }
  table.close();
  folder.seal_all();
  folder.update_record(report);
}

// A fault of one run ends only that run, if its whole team knows of it.
Outcome run_one(const Request& request, Index run, const ModelOptions& options, const std::filesystem::path& output,
                Resume resume, Checksums& checksums, SweepData& data, Group& team) {
  const std::string name = request.sweep->folder_of(run);
  Outcome outcome{true};
  std::string success;
  try {
    const std::unique_ptr<Job> job = plan_job(request.params_of(run), options, output / name, resume, team);
    on_root(team, [&] {
      data.require_unchanged(job->model);
      return std::string();
    });
    const bool done = run_job(*job, output / name, resume, checksums, true) == job->model.simulation.steps;
    success = fmt::format("{}, in {} on {}", done ? "done" : "interrupted", job->options.precision, job->device.text());
  } catch (const Diverged& error) {
    outcome.error = error.what();
  } catch (const InputError& error) {
    if (team.size() > 1 && dynamic_cast<const JointError*>(&error) == nullptr) throw;
    outcome.error = error.what();
  }
  if (team.is_root()) std::cout << fmt::format("{}: {}{}\n", name, success, outcome.error) << std::flush;
  return outcome;
}

}  // namespace

void run_sweep(const Request& request, const ModelOptions& options, const std::filesystem::path& output, bool resume,
               Group& ranks) {
  const Sweep& sweep = *request.sweep;
  const Split split = parse_split(options.split, 1);
  const Index team_size = split.ranks();
  if (ranks.size() % team_size != 0) {
    throw InputError(
        fmt::format("--split: each run of the sweep takes {0} ranks, and there are {1}; start gsyn with mpirun -np "
                    "{0}, or a multiple",
                    team_size, ranks.size()));
  }
  Checksums checksums;
  SweepData data;
  std::vector<Outcome> outcomes = earlier_outcomes(request, options, split, output, checksums, data, ranks);
  std::vector<Index> runs;
  for (Index run = 0; run < sweep.runs(); ++run) {
    if (!outcomes[run].has_report) runs.push_back(run);
  }
  Json report{
      {"status", "running"}, {"model", std::filesystem::absolute(options.file).string()}, {"runs", sweep.runs()}};
  std::optional<OutputFolder> folder;
  on_root(ranks, [&] {
    folder.emplace(output, std::vector<PlannedFile>{{table_name}}, std::vector<std::filesystem::path>{});
    write_sweep_table(*folder, sweep, rows_of(output, sweep, outcomes), report);
    std::cout << fmt::format("{}: a sweep of {} runs, of which {} are already finished", options.file, sweep.runs(),
                             sweep.runs() - std::ssize(runs))
              << std::endl;
    return std::string();
  });

  const Index teams = ranks.size() / team_size;
  const std::unique_ptr<Group> team = ranks.subgroup(ranks.rank() / team_size);
  const Resume usual = resume ? Resume::yes : Resume::if_same_model;
  for (Index i = ranks.rank() / team_size; i < std::ssize(runs) && team->all(!was_told_to_stop()); i += teams) {
    Outcome& outcome = outcomes[runs[i]];
    outcome = run_one(request, runs[i], options, output, outcome.is_stale ? Resume::no : usual, checksums, data, *team);
  }
  ranks.meet();
  for (Index i = 0; i < std::ssize(runs); ++i) {
    Outcome& outcome = outcomes[runs[i]];
    outcome = {ranks.reduced(outcome.has_report ? 1 : 0, Group::Reduce::most) != 0,
               ranks.broadcast(outcome.error, i % teams * team_size)};
  }
  Index not_done = 0;
  if (folder) {
    const std::vector<Json> rows = rows_of(output, sweep, outcomes);
    not_done = std::ranges::count_if(rows, [](const Json& row) { return row["status"] != "done"; });
    report["status"] = not_done == 0 ? "done" : (was_told_to_stop() ? "interrupted" : "failed");
    write_sweep_table(*folder, sweep, rows, report);
    std::cout << "results are in " << (output / table_name).string() << '\n' << report_hint(output) << std::endl;
  }
  not_done = ranks.reduced(not_done, Group::Reduce::most);
  if (not_done > 0)
    throw std::runtime_error(
        fmt::format("{} of the {} runs did not finish; {} says which", not_done, sweep.runs(), table_name));
}

}  // namespace gsyn
