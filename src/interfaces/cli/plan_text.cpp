#include "interfaces/cli/plan_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "compute/ops/routes.hpp"

namespace gsyn {
namespace {

std::string pace_text(const Schedule& when, Index frames) {
  if (when.on_save && when.period == most_steps) return "when needed";
  if (when.period == most_steps) return when.phase + 1 == most_steps ? "never" : "once";
  return when.period > 1 ? fmt::format("once in {}", when.period) : std::to_string(frames);
}

// The names of all that a layer's update does, as "a_b + b + b_c + c".
std::string kernel_text(const Model& model, const Strategy& strategy, std::size_t layer) {
  const LayerStrategy& chosen = strategy.layers[layer];
  std::string text = model.layers[layer].name;
  if (chosen.fused) text = model.connections[*chosen.fused].name + " + " + text;
  if (chosen.loop) {
    text.clear();
    for (const std::size_t i : std::span(chosen.loop->connections).subspan(chosen.loop->trails ? 1 : 0)) {
      const Connection& c = model.connections[i];
      text += (text.empty() ? "" : " + ") + c.name + " + " + model.layers[c.post].name;
    }
  }
  if (chosen.pools) {
    const Connection& pooling = model.connections[*chosen.pools];
    text += " + " + pooling.name + " + " + model.layers[pooling.post].name;
  }
  return text;
}

}  // namespace

std::string store_text(const LayerStrategy& layer) {
  if (layer.keeps_bits) return layer.keeps_values ? "floats, bits" : "bits";
  return layer.keeps_values ? "floats" : "nothing";
}

std::vector<Row> schedule_rows(const Model& model, const Strategy& strategy) {
  std::vector<Row> rows{{"stage", "steps at a time", "work (+ joins what is fused)"}};
  for (std::size_t s = 0; s < strategy.stages.size(); ++s) {
    std::vector<std::size_t> layers = strategy.stages[s].layers;
    std::ranges::stable_sort(layers, {}, [&model](std::size_t i) { return model.layers[i].phase; });
    for (const std::size_t i : layers) {
      const LayerStrategy& layer = strategy.layers[i];
      if (layer.host) continue;
      const std::string pace = pace_text(layer.updates, strategy.frames(i));
      for (const std::size_t c : layer.incoming) {
        const Index held_for = strategy.connections[c].held_for;
        if (c == layer.fused || strategy.connections[c].in_loop) continue;
        rows.push_back({std::to_string(s + 1), held_for > 0 ? fmt::format("once in {}", held_for) : pace,
                        model.connections[c].name});
      }
      if (!layer.loop_of) rows.push_back({std::to_string(s + 1), pace, kernel_text(model, strategy, i)});
    }
    for (const std::size_t i : layers) {
      for (const std::size_t index : strategy.layers[i].learners) {
        const Connection& c = model.connections[index];
        rows.push_back({std::to_string(s + 1), pace_text(c.learning->changes, 1), c.name + " learns"});
      }
    }
  }
  return rows;
}

std::string event_share_text(const Job& job, const RunResult& result, std::size_t connection) {
  const Strategy& strategy = job.program.plan.strategy;
  if (strategy.connections[connection].in_loop || !strategy.layers[job.model.connections[connection].post].is_counted())
    return "";
  const double share = event_share(job, result, connection);
  return share > 0 || job.program.routes[connection].ends_with(events_route) ? fmt::format("{:.0f}%", 100 * share) : "";
}

}  // namespace gsyn
