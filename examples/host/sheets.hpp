#pragma once

// The model of both hosts. A bright bar drives a sheet of adapting neurons, and they inhibit their neighbours.

#include <cstdint>
#include <gsyn/connection.hpp>
#include <iostream>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

constexpr int side = 32;
constexpr int cells = side * side;
constexpr int halo = 2;
constexpr int steps = 400;

inline gsyn::embed::Layer sheet(const std::string& name) {
  return {.name = name, .shape = {side, side, 1}, .halo_before = {halo}, .binary = true};
}

inline const char* const drive_keys = "{type: conv, kernel: 3, weights: 1.5}";
inline const char* const inhibition_keys = "{type: conv, kernel: 5, weights: 0.25, channel: inhibitory, delay: 2}";

/// A cell's place in a data store. The halo stays zero.
ON_BOTH inline int in_store(int cell) { return (cell / side + halo) * (side + 2 * halo) + cell % side + halo; }

ON_BOTH inline bool is_on_bar(int cell) { return cell % side >= 12 && cell % side < 20; }

ON_BOTH inline float retina_spike(int step, int cell) {
  auto noise = static_cast<std::uint32_t>(step * cells + cell);
  for (int round = 0; round < 3; ++round) noise = (noise ^ noise >> 15U) * 0x9E3779B1U;
  return (noise >> 8U) % 100 < (is_on_bar(cell) ? 30 : 5) ? 1 : 0;
}

struct Neuron {
  float v = 0;
  float fatigue = 0;
  int spikes = 0;

  /// Returns its activity.
  ON_BOTH float update(float excitation, float inhibition) {
    v += 0.1F * (excitation - inhibition - v);
    fatigue *= 0.98F;
    if (v < 1 + fatigue) return 0;
    v = 0;
    fatigue += 0.3F;
    ++spikes;
    return 1;
  }
};

inline void report(const std::vector<Neuron>& neurons, const gsyn::embed::Connection& drive) {
  int on_bar = 0;
  int beside = 0;
  for (int cell = 0; cell < cells; ++cell) (is_on_bar(cell) ? on_bar : beside) += neurons[cell].spikes;
  std::cout << on_bar << " spikes on the bar and " << beside << " beside it, by the route " << drive.route() << '\n';
}
