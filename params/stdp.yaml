# Neurons learn prototypes of Fashion-MNIST images by spike timing, and compete through lateral inhibition.
# docs/guides/experiments.md has the results, and a larger setting.
simulation: {batch: 5, dt: 1, seed: 1}  # times are in ms

layers:
  image:
    type: input
    shape: [28, 28, 1]
    source: fashion/images.npy
    samples: [0, 600]  # the rest is kept for testing
    normalise: standard
    shuffle: true
    epochs: 8
    hold: 100
  retina: {type: poisson, shape: [28, 28, 1], restart_on: image, excess: clip}  # a few pixels fire on every step
  # Each spike raises a neuron's threshold for about a hundred samples, so that the neurons take turns.
  cells:
    {type: conductance_lif, shape: [100], tau_excitatory: 2, tau_inhibitory: 3, threshold_jump: 0.3, tau_threshold: 10000}

connections:
  look: {type: identity, pre: image, post: retina, scale: 0.15}  # 150 Hz for each deviation above the mean
  fields:
    type: dense
    pre: retina
    post: cells
    weights: {type: uniform}
    learn: {type: stdp, potentiation: 0.0003, depression: 0.00006, every: sample}
    normalise: {type: l2, to: 0.15}
  # Each neuron inhibits all the others: all of them, less itself.
  compete: {type: dense, pre: cells, post: cells, channel: inhibitory, weights: 6}
  spare: {type: identity, pre: cells, post: cells, channel: inhibitory, scale: -6}

probes:
  rates: {type: rates, layer: cells, per: neuron, every: sample}
  spikes: {type: spikes, layer: cells, format: npy}
  fields: {type: weights, connection: fields, every: 6000}
