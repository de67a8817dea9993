// A small simulator with its own layers, neurons and time loop, which uses gsyn only for its connections. A bright bar
// drives a sheet of adapting neurons, and they inhibit their neighbours.

#include <algorithm>
#include <gsyn/connection.hpp>
#include <iostream>
#include <random>

namespace {

constexpr int side = 32;
constexpr int halo = 2;
constexpr int steps = 400;

// The host's own buffers. Their halos stay zero.
struct Sheet {
  gsyn::embed::Layer layer;
  std::vector<float> store = std::vector<float>(layer.store_size());
  std::vector<float> gsyn = std::vector<float>(layer.gsyn_size());

  float& activity(int y, int x) { return store[(y + halo) * (side + 2 * halo) + x + halo]; }
  float channel(int which, int y, int x) const { return gsyn[(which * side + y) * side + x]; }
};

Sheet sheet_named(const std::string& name) {
  return {{.name = name, .shape = {side, side, 1}, .halo_before = {halo}, .binary = true}};
}

struct Neuron {
  float v = 0;
  float fatigue = 0;

  bool fires(float excitation, float inhibition) {
    v += 0.1F * (excitation - inhibition - v);
    fatigue *= 0.98F;
    if (v < 1 + fatigue) return false;
    v = 0;
    fatigue += 0.3F;
    return true;
  }
};

bool is_on_bar(int x) { return x >= 12 && x < 20; }

void simulate() {
  Sheet retina = sheet_named("retina");
  Sheet cortex = sheet_named("cortex");

  gsyn::Context context;  // for the GPU: context(gsyn::Device::cuda, stream), with the buffers there
  gsyn::embed::Connection drive(context, retina.layer, cortex.layer, {.text = "{type: conv, kernel: 3, weights: 1.5}"});
  gsyn::embed::Connection inhibit(context, cortex.layer, cortex.layer,
                                  {.text = "{type: conv, kernel: 5, weights: 0.2, channel: inhibitory, delay: 2}"});

  std::mt19937 random(1);
  std::vector<Neuron> neurons(side * side);
  int on_bar = 0;
  int beside = 0;
  for (int step = 0; step < steps; ++step) {
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) retina.activity(y, x) = random() % 100 < (is_on_bar(x) ? 30 : 5) ? 1 : 0;
    }

    std::ranges::fill(cortex.gsyn, 0);
    drive.deliver(retina.store.data(), cortex.gsyn.data());
    inhibit.deliver(cortex.store.data(), cortex.gsyn.data());

    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) {
        const bool fires = neurons[y * side + x].fires(cortex.channel(0, y, x), cortex.channel(1, y, x));
        cortex.activity(y, x) = fires ? 1 : 0;
        (is_on_bar(x) ? on_bar : beside) += fires ? 1 : 0;
      }
    }
  }
  std::cout << on_bar << " spikes on the bar and " << beside << " beside it, by the route " << drive.route() << '\n';
}

}  // namespace

int main() {
  try {
    simulate();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
