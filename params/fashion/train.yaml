# The network of model.yaml, trained from random weights on all of Fashion-MNIST.
simulation: {batch: 100, seed: 1}

layers:
  image:
    type: input
    shape: [28, 28, 1]
    source: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    scale: 0.00392156862745098
    hold: 16
    shuffle: true
    epochs: 8
  conv1: {type: lif, shape: [28, 28, 32], tau: 2, restart_on: image}
  pool1: {type: linear, shape: [14, 14, 32]}
  conv2: {type: lif, shape: [14, 14, 64], tau: 2, restart_on: image}
  pool2: {type: linear, shape: [7, 7, 64]}
  score: {type: integrator, shape: [10], restart_on: image}

connections:
  image_conv1: {type: conv, pre: image, post: conv1, kernel: 3, weights: {type: fan_in, gain: 6}, bias: 0.5}
  conv1_pool1: {type: pool, pre: conv1, post: pool1, mode: max, kernel: 2}
  pool1_conv2: {type: conv, pre: pool1, post: conv2, kernel: 3, weights: {type: fan_in, gain: 4}, bias: 0}
  conv2_pool2: {type: pool, pre: conv2, post: pool2, mode: max, kernel: 2}
  pool2_score: {type: dense, pre: pool2, post: score, weights: {type: fan_in}, bias: 0, weighting: 0.0625}

training:
  loss: {type: cross_entropy, layer: score, labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz}
  optimiser: {type: adam, rate: 0.01}
  schedule: cosine
  dropout: {pool2: 0.3}
  validation:
    source: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
