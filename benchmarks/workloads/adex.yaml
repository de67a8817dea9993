# spiking.yaml with adaptive exponential neurons that the model defines itself, in ms, mV, pA, nS and pF.
simulation:
  batch: 16
  steps: 1024
  seed: 5  # the firing rates depend on the draw of the weights

neurons:
  own_adex:
    parameters: {C: 281, gL: 30, EL: -70.6, VT: -50.4, DeltaT: 2, Vcut: -40.4, Vr: -70.6, a: 4, b: 80.5, tauw: 144, I: 500}
    states: {v: EL, w: 0}
    equations: |
      dv/dt = (gL * (EL - v) + gL * DeltaT * exp((v - VT) / DeltaT) + I + G - w) / C
      dw/dt = (a * (v - EL) - w) / tauw
    method: euler
    spike: v > Vcut
    reset: v = Vr; w += b

layers:
  frames: {type: poisson, shape: [128, 128, 2], rate: 0.05}
  conv1: {type: own_adex, shape: [128, 128, 128]}
  pool1: {type: linear, shape: [64, 64, 128]}
  conv2: {type: own_adex, shape: [64, 64, 128]}
  pool2: {type: linear, shape: [32, 32, 128]}
  conv3: {type: own_adex, shape: [32, 32, 128]}
  pool3: {type: linear, shape: [16, 16, 128]}
  conv4: {type: own_adex, shape: [16, 16, 128]}
  pool4: {type: linear, shape: [8, 8, 128]}
  conv5: {type: own_adex, shape: [8, 8, 128]}
  pool5: {type: linear, shape: [4, 4, 128]}
  dense1: {type: own_adex, shape: [512]}
  dense2: {type: own_adex, shape: [110]}

connections:
  to_conv1: {type: conv, pre: frames, post: conv1, kernel: 3, weights: {type: normal, std: 3000}}
  to_pool1: {type: pool, pre: conv1, post: pool1, mode: max, kernel: 2}
  to_conv2: {type: conv, pre: pool1, post: conv2, kernel: 3, weights: {type: normal, std: 185}}
  to_pool2: {type: pool, pre: conv2, post: pool2, mode: max, kernel: 2}
  to_conv3: {type: conv, pre: pool2, post: conv3, kernel: 3, weights: {type: normal, std: 198}}
  to_pool3: {type: pool, pre: conv3, post: pool3, mode: max, kernel: 2}
  to_conv4: {type: conv, pre: pool3, post: conv4, kernel: 3, weights: {type: normal, std: 180}}
  to_pool4: {type: pool, pre: conv4, post: pool4, mode: max, kernel: 2}
  to_conv5: {type: conv, pre: pool4, post: conv5, kernel: 3, weights: {type: normal, std: 205}}
  to_pool5: {type: pool, pre: conv5, post: pool5, mode: max, kernel: 2}
  to_dense1: {type: dense, pre: pool5, post: dense1, weights: {type: normal, std: 135}}
  to_dense2: {type: dense, pre: dense1, post: dense2, weights: {type: normal, std: 550}}
