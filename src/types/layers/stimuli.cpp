// The layers that drive an experiment.

#include <fmt/core.h>

#include <bit>
#include <numeric>

#include "compute/ops/listed_spikes.hpp"
#include "core/text.hpp"
#include "equations/evaluate.hpp"
#include "files/formats/npy_reader.hpp"
#include "types/layers/layers.hpp"
#include "types/layers/neurons.hpp"

namespace gsyn {
namespace {

Dynamics build_poisson(Params& params, const Layer& layer, const Model& model) {
  const LayerKeys keys{params, layer, model};
  const bool counts = params.has("spikes") && params.text("spikes") == "many";
  keys.only_for("excess", !counts, "single spikes");
  if (counts) {
    Dynamics dynamics = dynamics_of(keys, "poisson_counts");
    dynamics.counts_spikes = true;
    return dynamics;
  }
  constexpr double rounding = 1e-9;
  if (const double rate = keys["rate"].most(); rate * keys.dt > 1 + rounding) {
    params.fail("rate", fmt::format("found {}, expected at most 1 / dt = {:g}. Rates are per unit of time: with dt in "
                                    "ms, 20 Hz is 0.02. For the sum of many inputs, use spikes: many",
                                    rate, 1 / keys.dt));
  }
  Dynamics dynamics = dynamics_of(keys, "poisson", {{"excess", params.has("excess") ? params.text("excess") : "stop"}});
  dynamics.breach = fmt::format(
      "its rate is driven above 1 / dt = {:g}, which single spikes cannot show. With "
      "spikes: many it counts them, and with excess: clip it fires on every such step",
      1 / keys.dt);
  return dynamics;
}

LayerType poisson() {
  return {"poisson",
          "Random spikes, with the probability (rate + G) · dt in each step. Connections into the layer therefore add "
          "to its rate. A negative sum gives no spikes.",
          {size_key("rate",
                    "The firing rate without input, in spikes per unit of time: with `dt` in ms, 0.02 is 20 Hz. The "
                    "limit is 1 / dt, unless the layer has `spikes: many`.")
               .fallback("0"),
           Key::choice("spikes",
                       "With `one`, a neuron fires at most once in a step. With `many`, A is a Poisson count with the "
                       "mean (rate + G) · dt, as from many inputs together.",
                       {"one", "many"})
               .optional("one"),
           Key::choice("excess",
                       "What happens when (rate + G) · dt exceeds 1.01 with `spikes: one`. `stop` ends the run with an "
                       "error, and `clip` fires one spike.",
                       {"stop", "clip"})
               .optional("stop")},
          build_poisson,
          false,
          equations::built_in_text("poisson")};
}

LayerType stimulus() {
  const auto build = [](Params& params, const Layer& layer, const Model& model) {
    if (!params.value("output").is(Value::Kind::scalar)) params.reject("output", params.value("output"));
    Value definition = Value::map();
    definition.set("channels", Value(Value::Kind::list));
    definition.set("output", params.value("output"));
    return dynamics_of({params, layer, model}, equations::translate(definition, params.subject(), layer.location));
  };
  return {"stimulus",
          "Activity that is a given function of the time t. The time is 0 in the first step, and returns to 0 when the "
          "stimulus or a layer that it feeds restarts. No connection may lead into the layer.",
          {Key::custom("output",
                       "The activity as an expression of the time t, in the language of neuron equations. Each neuron "
                       "draws its own random numbers.",
                       "an expression, such as 500 * (100 <= t < 400)")},
          build};
}

struct Spike {
  double neuron;
  double time;
};

std::vector<Spike> read_spikes(Params& params, Index neurons) {
  const Value times = params.value("times");
  std::vector<Spike> spikes;
  if (times.text.ends_with(".npy")) {
    const std::filesystem::path path = params.file("times");
    params.about("times", [&] {
      NpyReader reader(path);
      if (reader.shape().size() != 2 || reader.shape()[1] != 2)
        throw InputError(
            fmt::format("{} has shape {}, expected [spikes, 2]", quote(path.string()), format_list(reader.shape())));
      reader.for_each_value<double>(
          [&](Index i, double value) { (i % 2 == 0 ? spikes.emplace_back().neuron : spikes.back().time) = value; });
    });
    return spikes;
  }
  if (!times.is(Value::Kind::list)) params.reject("times", times);
  const bool is_nested = !times.items.empty() && times.items[0].is(Value::Kind::list);
  if ((is_nested ? std::ssize(times.items) : 1) != neurons)
    params.fail("times", fmt::format("found {} lists, expected one for each of the {} neurons",
                                     is_nested ? times.items.size() : 1, neurons));
  for (Index neuron = 0; neuron < neurons; ++neuron) {
    const Value& own = is_nested ? times.items[neuron] : times;
    if (!own.is(Value::Kind::list)) params.reject("times", own);
    for (const Value& time : own.items) {
      if (!time.number()) params.reject("times", time);
      spikes.push_back({static_cast<double>(neuron), *time.number()});
    }
  }
  return spikes;
}

Dynamics build_spike_times(Params& params, const Layer& layer, const Model& model) {
  constexpr Index most = Index{1} << 30;
  const Index neurons = layer.shape.neurons();
  std::vector<std::pair<Index, Index>> sorted;
  const std::vector<Spike> spikes = read_spikes(params, neurons);
  // Times that were kept in float32 may lie a last digit before their step.
  const bool are_single =
      params.value("times").is(Value::Kind::scalar) && std::ranges::all_of(spikes, [](const Spike& spike) {
        return equations::nearest_float(spike.time) == spike.time;
      });
  const double rounding = are_single ? 0x1p-23 : 0;
  for (const auto [neuron, time] : spikes) {
    const double steps = time / model.simulation.dt;
    const double step = std::floor(steps + std::clamp(steps * rounding, 1e-3, 0.5));
    if (!(neuron >= 0 && neuron < static_cast<double>(neurons)) || neuron != std::floor(neuron))
      params.fail("times", fmt::format("found the neuron {}, expected 0 to {}; a row has the neuron, then the time",
                                       neuron, neurons - 1));
    if (!(step >= 0 && step < most))
      params.fail("times", fmt::format("found the time {}, expected one from 0 to 2^30 steps", time));
    sorted.emplace_back(neuron, step);
  }
  if (neurons + std::ssize(sorted) >= most)
    params.fail("times", "the neurons and the spikes together pass the limit of 2^30");
  std::ranges::sort(sorted);
  std::vector<std::int32_t> table(neurons + 1);
  table[0] = static_cast<std::int32_t>(neurons + 1);
  for (const auto& [neuron, step] : sorted) ++table[neuron + 1];
  std::partial_sum(table.begin(), table.end(), table.begin());
  for (const auto& [neuron, step] : sorted) table.push_back(static_cast<std::int32_t>(step));
  std::vector<float> words(table.size());
  std::ranges::transform(table, words.begin(), [](std::int32_t word) { return std::bit_cast<float>(word); });

  Dynamics dynamics = dynamics_of({params, layer, model}, "input");
  dynamics.channels.clear();
  dynamics.counts_spikes = true;
  dynamics.spiking = std::ranges::adjacent_find(sorted) == sorted.end();
  dynamics.input_edges.push_back(
      {.op = ListedSpikes{},
       .layer = {},
       .from = {},
       .to = {Variable::Kind::channel},
       .table = Weights::of(WeightShape::flat(std::ssize(table), "words"), std::move(words))});
  return dynamics;
}

LayerType spike_times() {
  return {"spike_times",
          "Spikes at given times. A spike at the time t falls into step floor(t / dt) + 1, counted from the start or "
          "from a restart, and several spikes in one step add up. All batch elements get the same spikes. No "
          "connection may lead into the layer.",
          {Key::custom("times",
                       "The spike times, in the unit of `dt`. A .npy file has one row [neuron, time] for each spike, "
                       "with neurons counted from 0.",
                       "a list of times for each neuron, or a .npy file")},
          build_spike_times};
}

}  // namespace

void add_stimulus_layers(Registry& registry) {
  for (const auto& describe : {poisson, stimulus, spike_times}) registry.layers.add(describe());
}

}  // namespace gsyn
