# The competitive STDP of Song, Miller and Abbott (2000). The weights of 1,000 inputs to one neuron start out uniform, and
# gather at their two bounds. Times are in ms, and potentials in mV. docs/performance.md has the results.
simulation: {dt: 0.1, duration: 100000, seed: 1}

layers:
  inputs: {type: poisson, shape: [1000], rate: 0.015}
  cell: {type: conductance_lif, shape: [1], tau: 10, rest: -74, threshold: -54, reset: -60, start: -60, refractory: 0}

connections:
  plastic:
    type: sparse
    pre: inputs
    post: cell
    probability: 1
    weights: {type: uniform, low: 0, high: 0.01}
    learn: {type: stdp, potentiation: 0.0001, depression: 0.000105, max: 0.01}

probes:
  rate: {type: rates, layer: cell, every: 100000}
  weights: {type: weights, connection: plastic, every: 100000}
