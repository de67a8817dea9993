#include "model/draw_schedules.hpp"

#include "core/components.hpp"
#include "model/layer_graph.hpp"

namespace gsyn {
namespace {

using Choice = std::optional<SampleSchedule>;

// The order of the file takes no part.
Choice longer(const Choice& a, const Choice& b) {
  if (!a || !b) return a ? a : b;
  return std::pair(a->samples, a->hold) < std::pair(b->samples, b->hold) ? b : a;
}

Choice shown_by(const Layer& layer) {
  return layer.dynamics.source ? Choice(layer.dynamics.source->stream.schedule) : std::nullopt;
}

std::vector<Choice> from_upstream(const Model& model, const LayerGraph& feeders, const LayerGraph& loops) {
  const auto restarting = [&model](std::size_t i) {
    const Layer& layer = model.layers[i];
    return layer.restart_on && !layer.dynamics.source ? shown_by(model.layers[*layer.restart_on]) : shown_by(layer);
  };
  std::vector<Choice> choices(feeders.size());
  for (const std::vector<std::size_t>& loop : loops) {
    Choice best;
    for (const std::size_t i : loop) {
      best = longer(best, restarting(i));
      for (const std::size_t feeder : feeders[i]) best = longer(best, choices[feeder]);
    }
    // A layer's restarts say how long its samples last.
    for (const std::size_t i : loop)
      choices[i] = restarting(i) && restarting(i)->hold != best->hold ? restarting(i) : best;
  }
  return choices;
}

std::vector<Choice> with_downstream(std::vector<Choice> choices, const LayerGraph& feeders, const LayerGraph& loops) {
  std::vector<Choice> joined(choices.size());
  for (std::size_t left = loops.size(); left-- > 0;) {
    Choice best;
    for (const std::size_t i : loops[left]) best = longer(best, joined[i]);
    for (const std::size_t i : loops[left]) {
      if (!choices[i]) choices[i] = best;
      for (const std::size_t feeder : feeders[i]) joined[feeder] = longer(joined[feeder], choices[i]);
    }
  }
  return choices;
}

}  // namespace

void choose_draw_schedules(Model& model) {
  if (model.schedules.size() < 2) return;
  const LayerGraph feeders = feeders_of(model);
  const LayerGraph loops = ordered_components(feeders);
  const std::vector<Choice> upstream = from_upstream(model, feeders, loops);
  const std::vector<Choice> choices = with_downstream(upstream, feeders, loops);
  const Choice longest = std::accumulate(model.schedules.begin(), model.schedules.end(), Choice(), longer);
  const auto position = [&](const Choice& choice) {
    return static_cast<std::size_t>(std::ranges::find(model.schedules, choice.value_or(*longest)) -
                                    model.schedules.begin());
  };
  for (std::size_t i = 0; i < choices.size(); ++i) model.layers[i].draw_schedule = position(choices[i]);
  for (Connection& c : model.connections)
    c.draw_schedule = position(upstream[c.pre] ? upstream[c.pre] : choices[c.post]);
}

}  // namespace gsyn
