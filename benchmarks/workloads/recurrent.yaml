# Two dense recurrent layers with a leaky read-out, of a size that is used for spoken digits.
simulation: {batch: 128, steps: 250, seed: 1}
leaky: &leaky {type: general_lif, tau: 10, tau_synapse: 5, gain: 10}
layers:
  ear: {type: poisson, shape: [700], rate: 0.05}
  first: &hidden {<<: *leaky, shape: [1024], threshold: 1, after_spike: subtract_next}
  second: *hidden
  out: {<<: *leaky, shape: [20]}
connections:
  to_first: {type: dense, pre: ear, post: first, weights: {type: normal, std: 0.14}}
  first_loop: {type: dense, pre: first, post: first, weights: {type: normal, std: 0.015}}
  to_second: {type: dense, pre: first, post: second, weights: {type: normal, std: 0.075}}
  second_loop: {type: dense, pre: second, post: second, weights: {type: normal, std: 0.015}}
  to_out: {type: dense, pre: second, post: out, weights: {type: normal, std: 0.03}}
probes:
  scores: {type: record, layer: out, every: 250}
