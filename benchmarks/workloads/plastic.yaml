# Izhikevich neurons with STDP and delays on their excitatory synapses.
simulation: {dt: 0.5, duration: 1000, seed: 3}
neurons:
  izh:
    parameters: {a: 0.02, d: 8}
    states: {v: -65, u: -13}
    update: v += G + 20 * poisson(0.001 * dt)
    equations: |
      dv/dt = 0.04 * v**2 + 5 * v + 140 - u
      du/dt = a * (0.2 * v - u)
    method: euler
    spike: v >= 30
    reset: v = -65; u += d
layers:
  E: {type: izh, shape: [40000], phase: 0}
  I: {type: izh, shape: [10000], phase: 0, a: 0.1, d: 2}
connections:
  exc:
    {type: sparse, pre: E, post: [E, I], outdegree: {by_post: [80, 20]}, weights: 6, delay_time_range: [0.5, 20],
     learn: {type: stdp, potentiation: 0.1, depression: 0.12, max: 10}}
  inh: {type: sparse, pre: I, post: E, outdegree: 100, weights: -5}
probes:
  rate: {type: rates, layer: [E, I], every: 1000}
