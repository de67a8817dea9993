// A small simulator with its own layers, neurons and time loop, which uses gsyn only for its connections.

#include <algorithm>

#include "sheets.hpp"

int main() try {
  const gsyn::embed::Layer retina = sheet("retina");
  const gsyn::embed::Layer cortex = sheet("cortex");
  std::vector<float> retina_store(retina.store_size());
  std::vector<float> cortex_store(cortex.store_size());
  std::vector<float> channels(cortex.gsyn_size());
  std::vector<Neuron> neurons(cells);

  gsyn::Context context;
  gsyn::embed::Connection drive(context, retina, cortex, {.text = drive_keys});
  gsyn::embed::Connection inhibit(context, cortex, cortex, {.text = inhibition_keys});

  for (int step = 0; step < steps; ++step) {
    for (int cell = 0; cell < cells; ++cell) retina_store[in_store(cell)] = retina_spike(step, cell);
    std::ranges::fill(channels, 0);
    drive.deliver(retina_store.data(), channels.data());
    inhibit.deliver(cortex_store.data(), channels.data());
    for (int cell = 0; cell < cells; ++cell)
      cortex_store[in_store(cell)] = neurons[cell].update(channels[cell], channels[cells + cell]);
  }
  report(neurons, drive);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
