# A torus of conductance-based neurons, four excitatory to each inhibitory one, which keep each other firing
# irregularly. Synapses are drawn by distance, and each has a delay of its own. docs/guides/experiments.md has the results, and a larger setting.
simulation: {dt: 0.25, steps: 40000, seed: 1}  # 10 s, with times in ms and potentials in mV

cell: &cell
  type: conductance_lif
  border: wrap
  phase: 0
  rest: -60
  threshold: -50
  refractory: 5
  noise_excitatory: 0.2

layers:
  excitatory: {<<: *cell, shape: [32, 32, 4]}
  inhibitory: {<<: *cell, shape: [32, 32, 1]}

synapses:
  - &exciting {type: sparse, pre: excitatory, probability: 0.12, sigma: 5, delay_range: [2, 12], weights: 0.4}
  - &inhibiting {type: sparse, pre: inhibitory, channel: inhibitory, probability: 0.16, sigma: 5, delay_range: [2, 6], weights: 5}

connections:
  e_to_e: {<<: *exciting, post: excitatory}
  e_to_i: {<<: *exciting, post: inhibitory}
  i_to_e: {<<: *inhibiting, post: excitatory}
  i_to_i: {<<: *inhibiting, post: inhibitory}

probes:
  excitatory_rate: {type: rates, layer: excitatory, every: 200}
  inhibitory_rate: {type: rates, layer: inhibitory, every: 200}
  excitatory_spikes: {type: spikes, layer: excitatory, format: npy}
  inhibitory_spikes: {type: spikes, layer: inhibitory, format: npy}
  potentials: {type: record, layer: excitatory, variable: v, region: {y: [0, 1], x: [0, 1]}}
