# Learns a convolutional dictionary from Fashion-MNIST images by sparse coding.
# docs/guides/experiments.md has the results, and a larger setting.
simulation: {batch: 16, seed: 1}

layers:
  image:
    type: input
    shape: [28, 28, 1]
    source: fashion/images.npy
    samples: [0, 800]  # the rest is kept for testing
    normalise: standard
    shuffle: true
    epochs: 8
    hold: 100
  error: {type: linear, shape: [28, 28, 1]}
  code: {type: lca, shape: [14, 14, 32], tau: 40, threshold: 0.5, momentum: 0.8, restart_on: image}

connections:
  show: {type: identity, pre: image, post: error}
  dictionary:
    type: conv
    pre: error
    post: code
    kernel: 8
    weights: {type: normal}
    # The error times the code is the gradient that lowers the error.
    learn: {type: hebbian, every: sample, rate: 0.003, momentum: 0.5}
    normalise: {type: l2}
  reconstruct: {type: transpose, of: dictionary, pre: code, post: error, channel: inhibitory}

probes:
  energy: {type: energy, layers: [error, code], every: sample}
  activity: {type: norms, layer: code, every: sample}
  # For the report, at the end of every 30th batch. It draws the image less the error as the reconstruction.
  image: {type: record, layer: image, every: 3000}
  error: {type: record, layer: error, every: 3000}
  features: {type: weights, connection: dictionary, every: 3000}
