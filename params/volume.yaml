# A block of tissue with 3-D layers, and sparse inhibition whose synapses have delays of their own. It needs no data files.
simulation: {dt: 1, steps: 500, seed: 1}  # times are in ms

layers:  # [depth, height, width, features]
  noise: {type: poisson, shape: [8, 16, 16, 2], rate: 0.05}
  tissue: {type: lif, shape: [8, 16, 16, 4], tau: 10, threshold: 1}
  voxels: {type: linear, shape: [2, 4, 4, 4]}

connections:
  drive: {type: conv, pre: noise, post: tissue, kernel: 3, weights: {type: uniform, high: 1.5}}
  inhibit:
    type: sparse
    pre: tissue
    post: tissue
    channel: inhibitory
    probability: 0.2
    sigma: 1.5
    self_connections: false
    delay_range: [1, 4]
    weights: 0.3
  measure: {type: pool, pre: tissue, post: voxels, mode: average}

probes:
  spikes: {type: record, layer: tissue, region: {z: [3, 5]}}
  rates: {type: record, layer: voxels, every: 10}
