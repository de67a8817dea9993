# The same kind of network as spiking.yaml, small and with awkward sizes.
simulation:
  batch: 5
  steps: 1024
  seed: 4  # the firing rates depend on the draw of the weights

layers:
  frames: {type: poisson, shape: [100, 76, 2], rate: 0.05}
  conv1: {type: lif, shape: [100, 76, 48], tau: 2}
  pool1: {type: linear, shape: [50, 38, 48]}
  conv2: {type: lif, shape: [50, 38, 96], tau: 2}
  pool2: {type: linear, shape: [25, 19, 96]}
  dense1: {type: lif, shape: [200], tau: 2}
  dense2: {type: lif, shape: [30], tau: 2}

connections:
  to_conv1: {type: conv, pre: frames, post: conv1, kernel: 5, weights: {type: normal, std: 0.68}}
  to_pool1: {type: pool, pre: conv1, post: pool1, mode: max, kernel: 2}
  to_conv2: {type: conv, pre: pool1, post: conv2, kernel: 5, weights: {type: normal, std: 0.074}}
  to_pool2: {type: pool, pre: conv2, post: pool2, mode: max, kernel: 2}
  to_dense1: {type: dense, pre: pool2, post: dense1, weights: {type: normal, std: 0.011}}
  to_dense2: {type: dense, pre: dense1, post: dense2, weights: {type: normal, std: 0.38}}
