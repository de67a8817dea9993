# A sheet of LIF neurons on a torus, with near excitation and delayed, wider inhibition. It needs no data files.
simulation: {dt: 1, steps: 2000, seed: 1}  # times are in ms, so a rate of 0.05 is 50 Hz

layers:
  noise: {type: poisson, shape: [64, 64, 1], rate: 0.05}
  sheet: {type: lif, shape: [64, 64, 1], tau: 10, threshold: 1, border: wrap}

connections:
  drive: {type: identity, pre: noise, post: sheet, scale: 6}
  near:
    type: conv
    pre: sheet
    post: sheet
    kernel: 7
    weights: {type: gaussian, sigma: 1.5, amplitude: 60, normalise: true}
  far:
    type: conv
    pre: sheet
    post: sheet
    channel: inhibitory
    delay: 2
    kernel: 19
    weights: {type: gaussian, sigma: 4, amplitude: 90, normalise: true}

probes:
  spikes: {type: record, layer: sheet, region: {y: [0, 8]}}
  potentials: {type: record, layer: sheet, variable: v, every: 100}
