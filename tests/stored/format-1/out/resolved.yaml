simulation:
  batch: 2
  dt: 1
  seed: 0
  steps: 7
layers:
  image:
    type: input
    shape: [4, 4, 1]
    phase: 0
    border: zero
    source: /tmp/format-1/images.npy
    sequence: false
    normalise: none
    scale: 1
    hold: 5
    shuffle: false
    epochs: 1
  reward:
    type: poisson
    shape: [1]
    phase: 1
    border: zero
    rate: 0.5
  noise:
    type: poisson
    shape: [4, 4, 2]
    phase: 2
    border: wrap
    rate: 0.3
  echo:
    type: lif
    shape: [4, 4, 2]
    phase: 3
    border: zero
    tau: 2
    threshold: 0.6
    rest: 0
    reset: rest
    refractory: 0
    decay: euler
  sums:
    type: integrator
    shape: [4, 4, 2]
    phase: 4
    border: zero
  unpooled:
    type: linear
    shape: [4, 4, 2]
    phase: 5
    border: zero
  pooled:
    type: linear
    shape: [2, 2, 2]
    phase: 6
    border: zero
  normed:
    type: linear
    shape: [2, 2, 2]
    phase: 7
    border: zero
  error:
    type: linear
    shape: [4, 4, 1]
    phase: 8
    border: zero
  code:
    type: lca
    shape: [2, 2, 3]
    phase: 9
    border: zero
    restart_on: image
    tau: 10
    threshold: 0.05
    transfer: soft
    signed: false
    momentum: 0
    method: lca
    adaptive_step: error
connections:
  listed:
    type: sparse
    pre: noise
    post: echo
    channel: excitatory
    delay: 0
    route: auto
    probability: 0.1
    weights: 1
    delay_range: [0, 2]
  timed:
    type: conv
    pre: noise
    post: sums
    channel: excitatory
    delay: 2
    learn: {type: stdp, every: 4, potentiation: 0.001, depression: 0.001, tau_pre: 20, tau_post: 20, min: 0, max: 1, bounds: soft}
    route: auto
    kernel: [3, 3]
    stride: [1, 1]
    padding: [[1, 1], [1, 1]]
    dilation: [1, 1]
    groups: 1
    weights: 0.25
  rewarded:
    type: dense
    pre: echo
    post: normed
    channel: excitatory
    delay: 0
    learn: {type: reward_stdp, every: 1, reward: reward, tau_eligibility: 2, potentiation: 0.01, depression: 0.01, tau_pre: 20, tau_post: 20, min: 0}
    route: auto
    weights: 0.1
  pool:
    type: pool
    pre: noise
    post: pooled
    channel: excitatory
    delay: 0
    route: auto
    mode: max
    kernel: [2, 2]
    dilation: [1, 1]
    stride: [2, 2]
    padding: [[0, 0], [0, 0]]
    include_border: false
    ties: first
  unpool:
    type: transpose
    pre: pooled
    post: unpooled
    channel: excitatory
    delay: 0
    route: auto
    of: pool
  norm:
    type: batch_norm
    pre: pooled
    post: normed
    channel: excitatory
    delay: 0
    route: auto
    statistics: running
    scale: 1
    shift: 0
    mean: 0
    variance: 1
    epsilon: 0.00001
    momentum: 0.1
  show:
    type: identity
    pre: image
    post: error
    channel: excitatory
    delay: 0
    route: auto
    scale: 1
  dictionary:
    type: conv
    pre: error
    post: code
    channel: excitatory
    delay: 0
    learn: {type: hebbian, every: sample, rate: 0.01, momentum: 0.5, decay: 0, accumulate: false}
    route: auto
    kernel: [2, 2]
    stride: [2, 2]
    padding: [[0, 0], [0, 0]]
    dilation: [1, 1]
    groups: 1
    weights: {type: uniform, low: 0, high: 0.5}
  back:
    type: transpose
    pre: code
    post: error
    channel: inhibitory
    delay: 0
    route: auto
    of: dictionary
probes:
  sums:
    type: record
    layer: sums
    variable: activity
    every: 1
  unpooled:
    type: record
    layer: unpooled
    variable: activity
    every: 1
  normed:
    type: stats
    layer: normed
    variable: activity
    every: 1
  energy:
    type: energy
    layers: [error, code]
    every: 1
  rate:
    type: rates
    layer: echo
    per: layer
    every: 4
  accuracy:
    type: accuracy
    layer: code
    labels: /tmp/format-1/labels.npy
checkpoint:
  keep: 1
