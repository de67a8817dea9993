# The cortical microcircuit of Potjans and Diesmann (2014): 1 mm² of cortex, with 77,169 neurons and 3·10⁸ synapses.
# It takes 2.5 GB. Times are in ms, and potentials and currents in mV. docs/performance.md has the results.
simulation: {dt: 0.1, duration: 10500, seed: 1}

neurons:
  cell:
    parameters: {inputs: 0}  # from outside, each at 8 Hz
    states: {v: {type: normal, mean: -58, std: 10}, current: 0}
    update: current += G + 3.51234 * poisson(inputs * 0.008 * dt)
    equations: |
      dv/dt = (-65 - v + current) / 10 (unless refractory)
      dcurrent/dt = -current / 0.5
    spike: v >= -50
    reset: v = -65
    refractory: 2 + dt  # it counts from the start of the spike's step

# With one phase for all, a spike acts when its delay has passed since the end of its step.
layers:
  L23E: {type: cell, phase: 0, shape: [20683], inputs: 1600}
  L23I: {type: cell, phase: 0, shape: [5834], inputs: 1500}
  L4E: {type: cell, phase: 0, shape: [21915], inputs: 2100}
  L4I: {type: cell, phase: 0, shape: [5479], inputs: 1900}
  L5E: {type: cell, phase: 0, shape: [4850], inputs: 2000}
  L5I: {type: cell, phase: 0, shape: [1065], inputs: 1900}
  L6E: {type: cell, phase: 0, shape: [14395], inputs: 2900}
  L6I: {type: cell, phase: 0, shape: [2948], inputs: 2100}

shared:
  - &all [L23E, L23I, L4E, L4I, L5E, L5I, L6E, L6I]
  - &e {type: normal, mean: 3.51234, std: 0.351234}  # 87.8 pA
  - &i {type: normal, mean: -14.04936, std: 1.404936}
  - &twice {type: normal, mean: 7.02468, std: 0.702468}
  - &usual {by_pre: [*e, *i, *e, *i, *e, *i, *e, *i]}
  - &slow {type: normal, mean: 1.5, std: 0.75, min: 0.05, redraw: true}
  - &fast {type: normal, mean: 0.75, std: 0.375, min: 0.05, redraw: true}

connections:
  from:
    type: sparse
    pre: *all
    post: *all
    repeats: true
    probability:
      by_pair:  # a row for each post layer
        - [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0, 0.0076, 0]
        - [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0, 0.0042, 0]
        - [0.0077, 0.0059, 0.0497, 0.135, 0.0067, 0.0003, 0.0453, 0]
        - [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0, 0.1057, 0]
        - [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0]
        - [0.0548, 0.0269, 0.0257, 0.0022, 0.06, 0.3158, 0.0086, 0]
        - [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252]
        - [0.0364, 0.001, 0.0034, 0.0005, 0.0277, 0.008, 0.0658, 0.1443]
    weights:
      by_post: [{by_pre: [*e, *i, *twice, *i, *e, *i, *e, *i]}, *usual, *usual, *usual, *usual, *usual, *usual, *usual]
    delay_times: {by_pre: [*slow, *fast, *slow, *fast, *slow, *fast, *slow, *fast]}

probes:
  rate: {type: rates, layer: *all, every: 5000}
