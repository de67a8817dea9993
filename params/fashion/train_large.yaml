# Four convolutions with batch normalisation, and a hidden layer with dropout, on all of Fashion-MNIST.
simulation: {batch: 100, seed: 1}

cells: &cells {type: lif, tau: 2, restart_on: image}
conv: &conv {type: conv, kernel: 3, weights: {type: fan_in}}
pool: &pool {type: pool, mode: max, kernel: 2}

layers:
  image:
    type: input
    shape: [28, 28, 1]
    source: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    scale: 0.00392156862745098
    hold: 4
    shuffle: true
    epochs: 8
  sum1: {type: linear, shape: [28, 28, 64]}
  cells1: {<<: *cells, shape: [28, 28, 64]}
  sum2: {type: linear, shape: [28, 28, 64]}
  cells2: {<<: *cells, shape: [28, 28, 64]}
  pool2: {type: linear, shape: [14, 14, 64]}
  sum3: {type: linear, shape: [14, 14, 128]}
  cells3: {<<: *cells, shape: [14, 14, 128]}
  sum4: {type: linear, shape: [14, 14, 128]}
  cells4: {<<: *cells, shape: [14, 14, 128]}
  pool4: {type: linear, shape: [7, 7, 128]}
  hidden: {<<: *cells, shape: [512]}
  score: {type: integrator, shape: [10], restart_on: image}

connections:
  conv1: {<<: *conv, pre: image, post: sum1}
  norm1: {type: batch_norm, pre: sum1, post: cells1, scale: 2}
  conv2: {<<: *conv, pre: cells1, post: sum2}
  norm2: {type: batch_norm, pre: sum2, post: cells2, scale: 2}
  max2: {<<: *pool, pre: cells2, post: pool2}
  conv3: {<<: *conv, pre: pool2, post: sum3}
  norm3: {type: batch_norm, pre: sum3, post: cells3, scale: 2}
  conv4: {<<: *conv, pre: cells3, post: sum4}
  norm4: {type: batch_norm, pre: sum4, post: cells4, scale: 2}
  max4: {<<: *pool, pre: cells4, post: pool4}
  to_hidden: {type: dense, pre: pool4, post: hidden, weights: {type: fan_in, gain: 3}, bias: 0}
  to_score: {type: dense, pre: hidden, post: score, weights: {type: fan_in}, bias: 0, weighting: 0.25}

training:
  loss: {type: cross_entropy, layer: score, labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz}
  optimiser: {type: adamw, rate: 0.002, weight_decay: 0.1}
  schedule: cosine
  dropout: {pool2: 0.1, pool4: 0.3, hidden: 0.3}
  validation:
    source: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
