#include <bit>

#include "compute/ops/measure.hpp"
#include "types/probes/array_sink.hpp"
#include "types/probes/probes.hpp"
#include "types/probes/table_sink.hpp"
#include "types/probes/watch_keys.hpp"

namespace gsyn {
namespace {

// Turns places in a region into the numbers of the neurons in the whole layer.
struct FlagReader {
  Layout region;
  std::vector<Index> chosen;  // rising; empty for all

  template <class Visit>
  void for_each_spike(const Frame& frame, const Visit& visit) const {
    frame.for_each_active([&](Index place) {
      if (!chosen.empty() && !std::ranges::binary_search(chosen, place % region.extent.per_sample())) return;
      Dims at = unravel(place, region.extent);
      const Index element = std::exchange(at.n, 0);
      visit(element, region.at(at));
    });
  }
};

Observation build_spikes(Params& params, const Probe& probe, const Model& model) {
  auto [watch, region, chosen] = read_watch(params, model);
  std::ranges::sort(chosen);
  watch.reduction = {PackFlags{}, PackFlags::words_of(watch.extent)};
  const FlagReader reader{Layout::nhwc(model.extent_of(watch.part)).crop(watch.origin, watch.extent), chosen};
  const bool as_array = params.has("format") && params.text("format") == "npy";
  const std::string file = probe.name + (as_array ? ".npy" : ".csv");
  const auto to_array = [reader](const Frame& frame, NpyWriter<Index>& writer) {
    reader.for_each_spike(frame, [&](Index element, Index neuron) {
      writer.append(std::array{frame.step, element, neuron});
    });
  };
  const auto to_table = [reader](const Frame& frame, TableSink& table) {
    reader.for_each_spike(frame, [&](Index element, Index neuron) {
      CsvWriter& writer = table.start_row(frame, element);
      writer.add(neuron);
      writer.end_row();
    });
  };
  const auto open = [=, dt = model.simulation.dt](const CreateFile& create) -> std::unique_ptr<Sink> {
    if (as_array) return std::make_unique<ArraySink<Index>>(create, file, std::vector<Index>{3}, to_array);
    return std::make_unique<TableSink>(create, file, dt, false, std::vector<std::string>{"neuron"}, to_table);
  };
  return {{watch}, {}, {{file}}, open, true};
}

}  // namespace

void add_spikes_probe(Registry& registry) {
  registry.probes.add({"spikes",
                       "Lists each spike, or other activity that is not 0, in NAME.csv. Neurons are numbered from 0 "
                       "through the whole layer, with the features running fastest.",
                       {watched_layer_key(), region_key(), chosen_neurons_key(),
                        format_key("`csv` writes a table. `npy` writes NAME.npy, with an int64 row [step, batch "
                                   "element, neuron] for each spike.")},
                       build_spikes});
}

}  // namespace gsyn
