# An early visual pathway: filters for each input feature, Lp pooling into complex cells, and divisive normalisation.
# It needs no data files.
simulation: {dt: 1, steps: 500, seed: 1}  # times are in ms

layers:
  retina: {type: poisson, shape: [48, 48, 4], rate: 0.1}
  simple: {type: linear, shape: [24, 24, 16]}
  energy: {type: linear, shape: [24, 24, 8]}
  complex: {type: lif, shape: [24, 24, 8], tau: 10, threshold: 0.5}

connections:
  # A group for each feature makes it depthwise. Each has 16 / 4 filters.
  filters: {type: conv, pre: retina, post: simple, kernel: 5, groups: 4, weights: {type: normal, std: 0.5}}
  pairs: {type: lp_pool, pre: simple, post: energy, power: 2, width: 2, stride: 2}
  compete: {type: lrn, pre: energy, post: complex, size: 5, alpha: 1, beta: 0.5}

probes:
  spikes: {type: record, layer: complex}
