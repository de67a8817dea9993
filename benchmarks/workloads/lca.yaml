# Convolutional sparse coding of noise with unit variance.
simulation: {batch: 16}

layers:
  image: {type: input, shape: [32, 32, 3], source: images.npy, hold: 400}
  error: {type: linear, shape: [32, 32, 3]}
  code: {type: lca, shape: [16, 16, 128], tau: 100, threshold: 0.55, restart_on: image}

connections:
  show: {type: identity, pre: image, post: error}
  dictionary:
    {type: conv, pre: error, post: code, kernel: 8, padding: 3, weights: {type: normal}, normalise: {type: l2}}
  reconstruct: {type: transpose, of: dictionary, pre: code, post: error, channel: inhibitory}
