# The conductance-based network of Vogels and Abbott (2005), with a bias of 20 mV within its rest. It fires at about 17 Hz.
simulation: {dt: 0.1, steps: 100000, seed: 1}
cell: &cell
  {type: conductance_lif, phase: 0, tau: 20, rest: -40, reset: -60, threshold: -50, refractory: 5,
   start: {type: uniform, low: -60, high: -50}}
layers:
  E: {<<: *cell, shape: [3200]}
  I: {<<: *cell, shape: [800]}
connections:
  from:
    type: sparse
    pre: [E, I]
    post: [E, I]
    probability: 0.02
    delay: 7
    weights: {by_pre: [0.4, 5.1]}
    channel: {by_pre: [excitatory, inhibitory]}
probes:
  rate: {type: rates, layer: [E, I], every: 10000}
