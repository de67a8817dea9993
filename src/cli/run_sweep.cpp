#include <fmt/core.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "cli/signals.hpp"
#include "core/text.hpp"
#include "formats/csv_writer.hpp"
#include "model/choose_split.hpp"
#include "params/yaml.hpp"
#include "ranks/on_root.hpp"

namespace gsyn {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* table_name = "sweep.csv";

bool is_finished(const std::filesystem::path& folder, const Model& model, const ModelOptions& options) {
  const Json report = report_in(folder);
  const std::string resolved = format_yaml(model.resolved);
  const bool precise_enough =
      report.value("precision", "") == options.precision || report.value("precision", "") == precision_names[0];
  return report.value("status", "") == "done" && precise_enough && std::filesystem::exists(folder / resolved_name) &&
         read_text(folder / resolved_name, std::ssize(resolved) + 1) == resolved;
}

// It also checks every run's params before any starts.
std::vector<Index> unfinished_runs(const Request& request, const ModelOptions& options,
                                   const std::filesystem::path& output, Group& ranks) {
  std::vector<Index> finished(request.sweep->runs());
  Group alone;
  for (Index run = ranks.rank(); run < std::ssize(finished); run += ranks.size())
    finished[run] =
        is_finished(output / request.sweep->folder_of(run), load_model(request.params_of(run), options, alone), options)
            ? 1
            : 0;
  ranks.reduce(finished, Group::Reduce::most);
  std::vector<Index> runs;
  for (Index run = 0; run < std::ssize(finished); ++run) {
    if (finished[run] == 0) runs.push_back(run);
  }
  return runs;
}

// The cells of a run's row that come from its run.json, by column.
Json results_in(const std::filesystem::path& folder, bool is_current) {
  const Json report = is_current ? report_in(folder) : Json::object();
  Json cells{{"status", report.value("status", "waiting")}};
  for (const char* key : {"steps", "seconds", "error"}) {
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

void write_sweep_table(const OutputFolder& folder, const Sweep& sweep, const std::vector<Index>& is_current) {
  std::vector<Json> rows;
  Json results = Json::object();
  for (Index run = 0; run < sweep.runs(); ++run)
    results.update(rows.emplace_back(results_in(folder.path() / sweep.folder_of(run), is_current[run] != 0)));
  std::vector<std::string> columns{"folder"};
  for (const Sweep::Setting& setting : sweep.settings()) columns.push_back(setting.key);
  for (const auto& result : results.items()) columns.push_back(result.key());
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
}

// Returns whether it is done. Numbers that diverge end only their own run.
bool run_one(const Request& request, Index run, const ModelOptions& options, const std::filesystem::path& output,
             Group& team) {
  const std::string name = request.sweep->folder_of(run);
  std::string outcome;
  try {
    const Job job(request.params_of(run), options, team);
    outcome =
        run_job(job, output / name, Resume::if_same_model, true) == job.model.simulation.steps ? "done" : "interrupted";
    if (team.is_root())
      std::cout << fmt::format("{}: {}, in {} on {}\n", name, outcome, job.options.precision, job.device.text())
                << std::flush;
  } catch (const Diverged& error) {
    if (team.is_root()) std::cout << fmt::format("{}: {}\n", name, error.what()) << std::flush;
  }
  return outcome == "done";
}

}  // namespace

void run_sweep(const Request& request, const ModelOptions& options, const std::filesystem::path& output, Group& ranks) {
  const Sweep& sweep = *request.sweep;
  const Index team_size = parse_split(options.split, 1).ranks();
  if (ranks.size() % team_size != 0) {
    throw InputError(
        fmt::format("--split: each run of the sweep takes {0} ranks, and there are {1}; start gsyn with mpirun -np "
                    "{0}, or a multiple",
                    team_size, ranks.size()));
  }
  const std::vector<Index> runs = unfinished_runs(request, options, output, ranks);
  Json report{
      {"status", "running"}, {"model", std::filesystem::absolute(options.file).string()}, {"runs", sweep.runs()}};
  std::optional<OutputFolder> folder;
  on_root(ranks, [&] {
    folder.emplace(output, std::vector<PlannedFile>{{table_name}}, std::vector<std::filesystem::path>{}).claim(report);
    std::cout << fmt::format("{}: a sweep of {} runs, of which {} are already finished", options.file, sweep.runs(),
                             sweep.runs() - std::ssize(runs))
              << std::endl;
    return std::string();
  });

  const std::unique_ptr<Group> team = ranks.subgroup(ranks.rank() / team_size);
  std::vector<Index> is_current(sweep.runs(), 1);
  Index not_done = 0;
  for (Index i = ranks.rank() / team_size; i < std::ssize(runs); i += ranks.size() / team_size) {
    const bool goes_on = team->all(!was_told_to_stop());
    is_current[runs[i]] = goes_on ? 1 : 0;
    if (!(goes_on && run_one(request, runs[i], options, output, *team)) && team->is_root()) ++not_done;
  }
  ranks.meet();
  ranks.reduce(is_current, Group::Reduce::least);
  not_done = ranks.reduced(not_done, Group::Reduce::sum);
  if (folder) {
    write_sweep_table(*folder, sweep, is_current);
    report["status"] = not_done == 0 ? "done" : (was_told_to_stop() ? "interrupted" : "failed");
    folder->seal_all();
    folder->write_report(report);
    std::cout << "results are in " << (output / table_name).string() << std::endl;
  }
  ranks.meet();
  if (not_done > 0)
    throw std::runtime_error(
        fmt::format("{} of the {} runs did not finish; {} says which", not_done, sweep.runs(), table_name));
}

}  // namespace gsyn
