# Brunel's (2000) balanced network, in its asynchronous irregular state at about 37 Hz: g = 5, and twice the drive that
# reaches the threshold. Times are in ms, and potentials in mV. docs/performance.md has the results.
simulation: {dt: 0.1, duration: 1000, seed: 1}

neurons:
  cell:
    states: {v: 0}
    update: v += G + 0.1 * poisson(20 * dt)  # 1,000 inputs at 20 Hz
    equations: dv/dt = -v / 20 (unless refractory)
    spike: v >= 20
    reset: v = 10
    refractory: 2

layers:
  E: {type: cell, phase: 0, shape: [10000]}
  I: {type: cell, phase: 0, shape: [2500]}

connections:
  from:
    type: sparse
    pre: [E, I]
    post: [E, I]
    indegree: {by_pre: [1000, 250]}
    weights: {by_pre: [0.1, -0.5]}
    delay_time: 1.4  # the next step adds 0.1

probes:
  rate: {type: rates, layer: [E, I], every: 1000}
  spikes: {type: spikes, layer: E, format: npy}
