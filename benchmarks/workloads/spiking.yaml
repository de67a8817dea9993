# A convolutional network for event-camera frames: 45 million neurons, of which about 5% fire a step.
simulation:
  batch: 16
  steps: 1024
  seed: 5  # the firing rates depend on the draw of the weights

layers:
  frames: {type: poisson, shape: [128, 128, 2], rate: 0.05}
  conv1: {type: lif, shape: [128, 128, 128], tau: 2}
  pool1: {type: linear, shape: [64, 64, 128]}
  conv2: {type: lif, shape: [64, 64, 128], tau: 2}
  pool2: {type: linear, shape: [32, 32, 128]}
  conv3: {type: lif, shape: [32, 32, 128], tau: 2}
  pool3: {type: linear, shape: [16, 16, 128]}
  conv4: {type: lif, shape: [16, 16, 128], tau: 2}
  pool4: {type: linear, shape: [8, 8, 128]}
  conv5: {type: lif, shape: [8, 8, 128], tau: 2}
  pool5: {type: linear, shape: [4, 4, 128]}
  dense1: {type: lif, shape: [512], tau: 2}
  dense2: {type: lif, shape: [110], tau: 2}

connections:
  to_conv1: {type: conv, pre: frames, post: conv1, kernel: 3, weights: {type: normal, std: 1.2}}
  to_pool1: {type: pool, pre: conv1, post: pool1, mode: max, kernel: 2}
  to_conv2: {type: conv, pre: pool1, post: conv2, kernel: 3, weights: {type: normal, std: 0.074}}
  to_pool2: {type: pool, pre: conv2, post: pool2, mode: max, kernel: 2}
  to_conv3: {type: conv, pre: pool2, post: conv3, kernel: 3, weights: {type: normal, std: 0.079}}
  to_pool3: {type: pool, pre: conv3, post: pool3, mode: max, kernel: 2}
  to_conv4: {type: conv, pre: pool3, post: conv4, kernel: 3, weights: {type: normal, std: 0.072}}
  to_pool4: {type: pool, pre: conv4, post: pool4, mode: max, kernel: 2}
  to_conv5: {type: conv, pre: pool4, post: conv5, kernel: 3, weights: {type: normal, std: 0.082}}
  to_pool5: {type: pool, pre: conv5, post: pool5, mode: max, kernel: 2}
  to_dense1: {type: dense, pre: pool5, post: dense1, weights: {type: normal, std: 0.054}}
  to_dense2: {type: dense, pre: dense1, post: dense2, weights: {type: normal, std: 0.22}}
