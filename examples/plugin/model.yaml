# A steady input drives a sheet strongly at first, and less as its synapses run down.
plugins: [libdepressing.so]

simulation: {dt: 1, steps: 500}

layers:
  noise: {type: poisson, shape: [32, 32, 2], rate: 0.05}
  cells: {type: lif, shape: [32, 32, 4], tau: 10, threshold: 1}

connections:
  drive: {type: depressing, pre: noise, post: cells, kernel: 5, weights: 3, use: 0.4, tau: 100}

probes:
  rate: {type: rates, layer: cells, every: 50}
