# The firing patterns of the adaptive exponential neuron under a step of current, after Naud, Marcille, Clopath and
# Gerstner (2008). The eight neurons show, in order: tonic spiking, adaptation, an initial burst, regular bursting,
# delayed acceleration, delayed bursting, a transient spike and irregular spiking. docs/guides/equations.md plots them.
simulation: {dt: 0.1, duration: 600}  # ms, with mV, pA, nS and pF

layers:
  cells:
    type: adex
    shape: [8]
    C:    [200, 200, 130, 200, 200, 100, 100, 100]
    gL:   [ 10,  12,  18,  10,  12,  10,  10,  12]
    EL:   [-70, -70, -58, -58, -70, -65, -65, -60]
    a:    [  2,   2,   4,   2, -10, -10,  10, -11]
    tauw: [ 30, 300, 150, 120, 300,  90,  90, 130]
    b:    [  0,  60, 120, 100,   0,  30, 100,  30]
    Vr:   [-58, -58, -50, -46, -58, -47, -47, -48]
    I:    [500, 500, 400, 210, 300, 110, 180, 160]
    VT: -50
    Vcut: -30

probes:
  v: {type: record, layer: cells, variable: v}
  spikes: {type: spikes, layer: cells, format: npy}
