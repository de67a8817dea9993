# A spiking network that learns Fashion-MNIST on a CPU in about a minute.
simulation: {batch: 100, seed: 1}

layers:
  image:
    type: input
    shape: [28, 28, 1]
    source: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    scale: 0.00392156862745098
    hold: 4
    shuffle: true
    epochs: 4
  conv: {type: lif, shape: [28, 28, 16], tau: 2, restart_on: image}
  pool: {type: linear, shape: [14, 14, 16]}
  hidden: {type: lif, shape: [128], tau: 2, restart_on: image}
  score: {type: integrator, shape: [10], restart_on: image}

connections:
  to_conv: {type: conv, pre: image, post: conv, kernel: 3, weights: {type: fan_in, gain: 6}, bias: 0.5}
  to_pool: {type: pool, pre: conv, post: pool, mode: max, kernel: 2}
  to_hidden: {type: dense, pre: pool, post: hidden, weights: {type: fan_in, gain: 4}, bias: 0}
  to_score: {type: dense, pre: hidden, post: score, weights: {type: fan_in}, bias: 0, weighting: 0.25}

training:
  loss: {type: cross_entropy, layer: score, labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz}
  optimiser: {type: adam, rate: 0.005}
  schedule: cosine
  validation:
    source: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
