#include "results/report/report.hpp"

#include <functional>

#include "core/text.hpp"
#include "results/output/page_file.hpp"
#include "results/report/figures.hpp"

namespace gsyn::report {
namespace {

using DrawProbe = void (*)(const Desk&, const RunProbe&, const std::string&);

void draw_layer_array(const Desk& desk, const RunProbe& probe, const std::string& file) {
  if (!draw_reconstruction(desk, probe, file)) draw_recording(desk, probe, file);
}

// Null for a list of synapses, and for a plugin's probe.
DrawProbe drawing_of(const RunProbe& probe) {
  const std::string& type = probe.type;
  if (type == "weights" || (type == "pvp" && probe.text("layer").empty())) return draw_weight_snapshots;
  if (type == "record" || type == "pvp" || (type == "rates" && probe.text("per") == "neuron")) return draw_layer_array;
  if (type == "stats" || type == "norms" || type == "energy" || type == "rates") return draw_table;
  if (type == "spikes") return draw_spike_list;
  if (type == "accuracy") return draw_confusion;
  return type == "log" ? draw_log : nullptr;
}

struct Drawing {
  std::string file;
  std::function<void()> draw;
  Index turn = 0;
};

// The kinds take turns, so that a page that fills up has some of each.
std::vector<Drawing> plan_drawings(const Desk& desk) {
  const Run& run = desk.run;
  if (run.sweep_runs) return {{"sweep.csv", [&desk] { draw_sweep_table(desk, "sweep.csv"); }}};
  std::vector<Drawing> drawings;
  std::map<std::string, Index> turns;
  std::set<std::string> learners;
  if (run.is_training) drawings.push_back({"training.csv", [&desk] { draw_learning_curves(desk, "training.csv"); }});
  for (const RunConnection& c : run.connections) {
    const std::string file = c.declared_name + ".weights.npy";
    if ((c.learns() || (run.is_training && run.files.contains(file))) && learners.insert(file).second)
      drawings.push_back({file, [&desk, &c, file] { draw_learned_weights(desk, c, file); }, turns["learned"]++});
  }
  for (const RunProbe& probe : run.probes) {
    const DrawProbe draw = drawing_of(probe);
    const std::string file = file_of(probe);
    if (draw != nullptr && probe.keys.is(Value::Kind::map))
      drawings.push_back({file, [&desk, &probe, draw, file] { draw(desk, probe, file); },
                          turns[probe.type + probe.text("variable")]++});
  }
  std::ranges::stable_sort(drawings, {}, &Drawing::turn);
  return drawings;
}

// Arrays that a front end made, such as the first weights of a .params model, lie beside the params that name them.
void add_named_files(const Value& keys, std::set<std::string>& names) {
  if (keys.text.ends_with(".npy")) names.insert(keys.text);
  for (const Value& item : keys.items) add_named_files(item, names);
  for (const Entry& entry : keys.entries) add_named_files(entry.value, names);
}

void name_other_files(const Desk& desk, std::set<std::string> known) {
  const Run& run = desk.run;
  known.insert("resolved.yaml");
  for (const RunLayer& layer : run.layers) add_named_files(layer.keys, known);
  for (const RunConnection& c : run.connections) add_named_files(c.keys, known);
  for (const auto& [file, bytes] : run.files) {
    if (known.contains(file) || (run.is_training && !file.ends_with(".txt"))) continue;
    const char* reason = "a plugin's probe wrote it, or an earlier run in this folder";
    if (file.find("_batchElement_") != std::string::npos) reason = "only the first batch element of a log is drawn";
    desk.page.leave_out(file, run.params_fault.empty() ? reason : "it cannot be drawn without resolved.yaml");
  }
}

}  // namespace

DrawnReport draw_report(const Run& run) {
  Page page;
  Findings findings(run, page);
  const Desk desk{run, page, findings};
  std::vector<std::string> warnings;
  const auto note_damage = [&](const std::string& file, const std::string& fault) {
    page.leave_out(file, fault);
    warnings.push_back(quote(file) + " is not drawn: " + fault);
  };
  if (!run.params_fault.empty()) note_damage("resolved.yaml", run.params_fault);
  if (!run.sweep_runs) draw_network(desk);

  std::set<std::string> planned;
  for (const Drawing& drawing : plan_drawings(desk)) {
    planned.insert(drawing.file);
    try {
      const auto listed = run.files.find(drawing.file);
      std::error_code unknown;
      if (run.folder.empty()) {
        page.leave_out(drawing.file, "the simulation has written no output folder");
      } else if (listed == run.files.end() ||
                 (!listed->second && !std::filesystem::exists(run.file(drawing.file), unknown))) {
        page.leave_out(drawing.file, "the run has not written it");
      } else if (page.is_full()) {
        page.leave_out(drawing.file, Page::no_room);
      } else {
        drawing.draw();
      }
    } catch (const InputError& error) {
      note_damage(drawing.file, error.what());
    }
  }
  name_other_files(desk, std::move(planned));
  findings.judge_counts();
  return {page.html(run), warnings};
}

std::vector<std::string> write_report(const std::filesystem::path& folder) {
  const Run run = read_run(folder);
  check_page_replaceable(folder);
  const DrawnReport drawn = draw_report(run);
  write_page(folder, drawn.html);
  return drawn.warnings;
}

}  // namespace gsyn::report
