# out/ is from `mpirun -np 2 gsyn run model.yaml --output out --steps 7 --split y=2 --route events`. It has every kind
# of array that a checkpoint of format 1 can hold. Never write it again: later versions must go on from it as it is.
simulation: {batch: 2}
checkpoint: {keep: 1}

layers:
  image: {type: input, shape: [4, 4, 1], source: images.npy, hold: 5}
  reward: {type: poisson, shape: [1], rate: 0.5}
  noise: {type: poisson, shape: [4, 4, 2], rate: 0.3, border: wrap}
  echo: {type: lif, shape: [4, 4, 2], tau: 2, threshold: 0.6}
  sums: {type: integrator, shape: [4, 4, 2]}
  unpooled: {type: linear, shape: [4, 4, 2]}
  pooled: {type: linear, shape: [2, 2, 2]}
  normed: {type: linear, shape: [2, 2, 2]}
  error: {type: linear, shape: [4, 4, 1]}
  code: {type: lca, shape: [2, 2, 3], tau: 10, threshold: 0.05, adaptive_step: error, restart_on: image}

connections:
  listed: {type: sparse, pre: noise, post: echo, probability: 0.1, weights: 1, delay_range: [0, 2]}
  timed: {type: conv, pre: noise, post: sums, kernel: 3, delay: 2, weights: 0.25,
          learn: {type: stdp, potentiation: 0.001, depression: 0.001, max: 1, bounds: soft, every: 4}}
  rewarded: {type: dense, pre: echo, post: normed, weights: 0.1,
             learn: {type: reward_stdp, reward: reward, potentiation: 0.01, depression: 0.01, tau_eligibility: 2}}
  pool: {type: pool, pre: noise, post: pooled}
  unpool: {type: transpose, of: pool, pre: pooled, post: unpooled}
  norm: {type: batch_norm, pre: pooled, post: normed, statistics: running}
  show: {type: identity, pre: image, post: error}
  dictionary: {type: conv, pre: error, post: code, kernel: 2, weights: {type: uniform, high: 0.5},
               learn: {type: hebbian, rate: 0.01, momentum: 0.5, every: sample}}
  back: {type: transpose, of: dictionary, pre: code, post: error, channel: inhibitory}

probes:
  sums: {type: record, layer: sums}
  unpooled: {type: record, layer: unpooled}
  normed: {type: stats, layer: normed}
  energy: {type: energy, layers: [error, code]}
  rate: {type: rates, layer: echo, every: 4}
  accuracy: {type: accuracy, layer: code, labels: labels.npy}
