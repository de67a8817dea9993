// Embeds a whole model: feeds it, steps it and reads it.

#include <gsyn/simulation.hpp>
#include <iostream>

int main() {
  gsyn::embed::Simulation simulation({.text = R"(
    layers:
      current: {type: input, shape: [3]}
      cells: {type: lif, shape: [3], tau: 10}
      count: {type: integrator, shape: [3]}
    connections:
      inject: {type: identity, pre: current, post: cells}
      tally: {type: identity, pre: cells, post: count}
  )"});

  const std::vector<float> currents{0.5, 2, 4};
  simulation.feed("current", {currents.data(), {{1, 3}}});
  simulation.step(210);
  for (const float spikes : simulation.read("count").data) std::cout << spikes << ' ';
  std::cout << "spikes\n";
}
