#pragma once

#include "compute/ops/kernel.hpp"
#include "compute/ops/sites.hpp"

namespace gsyn {

/// Writes to its output how many spikes each neuron has in this step. Its input is a table of int32 words: where each
/// neuron's spikes start in the table, where the last one's end, and then the steps of each neuron's spikes in order.
struct ListedSpikes {
  static constexpr std::string_view name = "listed_spikes";

  bool restarts = false;  ///< whether the steps count from a sample's start
  TileNumbers numbers{};

  void describe(OpTraits& traits) const;

  struct Body {
    bool restarts;
    TileNumbers numbers;
    const Clock* clock;
    const std::int32_t* table;
    View<float> out;

    GSYN_HOST_DEVICE void operator()(const Dims& at) const {
      const Dims& extent = out.extent();
      const Index neuron = numbers(((at.z * extent.y + at.y) * extent.x + at.x) * extent.f + at.f);
      const auto first_from = [&](Index step) {
        std::int32_t begin = table[neuron];
        for (std::int32_t end = table[neuron + 1]; begin < end;) {
          const std::int32_t middle = begin + (end - begin) / 2;
          (table[middle] < step ? begin : end) = table[middle] < step ? middle + 1 : middle;
        }
        return begin;
      };
      const Index step = restarts ? clock->sample_step : clock->step;
      out[at] = static_cast<float>(first_from(step + 1) - first_from(step));
    }
  };

  template <class Device>
  void run(const Device& device, const Binding& io, Blend /*blend*/) const {
    device.each(io.outputs[0].extent(),
                Body{restarts, numbers, io.clock, io.input<std::int32_t>(0).data(), io.output(0)});
  }
};

}  // namespace gsyn
