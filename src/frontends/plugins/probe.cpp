#include <set>

#include "core/text.hpp"
#include "frontends/plugins/adapters.hpp"
#include "frontends/plugins/plugin_params.hpp"
#include "model/schedule_keys.hpp"
#include "types/probes/rows.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

// A frame arrives once, in stretches, so all its rows are made with the first. Only one element's values are kept.
struct PluginRows {
  plugin::Probe probe;
  Index neurons;
  mutable std::vector<float> rows{};

  void operator()(const Frame& frame, Index element, float* out) const {
    if (element == 0) measure(frame);
    std::copy_n(rows.begin() + element * std::ssize(probe.columns), probe.columns.size(), out);
  }

  void measure(const Frame& frame) const {
    const std::size_t width = probe.columns.size();
    rows.assign(frame.elements * width, 0);
    std::vector<float> values;
    values.reserve(neurons);
    Index element = 0;
    frame.read([&](Index /*first*/, std::span<const float> stretch) {
      while (!stretch.empty() && element < frame.elements) {
        const Index count = std::min(std::ssize(stretch), neurons - std::ssize(values));
        values.insert(values.end(), stretch.begin(), stretch.begin() + count);
        stretch = stretch.subspan(count);
        if (std::ssize(values) < neurons) continue;
        probe.measure(values, std::span(rows).subspan(element++ * width, width));
        values.clear();
      }
    });
  }
};

Observation build_plugin_probe(const plugin::Type<plugin::Probe>& type, Params& params, const Probe& part,
                               const Model& model) {
  const Watched watched = read_watch(params, model);
  const PluginParams given(params, model, watched.region);
  const plugin::Probe probe = type.build(given);
  given.require(!probe.columns.empty() && probe.measure, "has no columns, or nothing to measure them");
  std::set<std::string> taken{"step", "time", "batch", "sample"};
  for (const std::string& column : probe.columns)
    given.require(taken.insert(column).second, "has the column " + quote(column) + ", expected a new name");
  Observation observation{{watched.watch}, read_probe_schedule(params, model.layers[watched.watch.part], model)};
  write_table(observation, params, part, model, probe.columns, PluginRows{probe, watched.region.neurons()});
  return observation;
}

}  // namespace

ProbeType adapt(const plugin::Type<plugin::Probe>& type) {
  return {type.name, type.doc,
          keys_of(type.keys) + Keys{watched_layer_key(), variable_key(), region_key()} + table_keys(),
          std::bind_front(build_plugin_probe, type)};
}

}  // namespace gsyn
