"""Windows whose padding leads to a larger layer."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view


@pytest.mark.parametrize("split", [[], ["--split", "y=2,x=2"]])
def test_padding_grows_a_layer(on_each_device, split):
    random = np.random.default_rng(0)
    x, weights = random.random((2, 5, 6, 8)) < 0.3, random.normal(size=(4, 8, 2, 2)).astype(np.float32)
    model = {
        "simulation": {"batch": 2},
        "layers": {
            "x": {"type": "input", "shape": [5, 6, 8], "source": "x.npy"},
            "pooled": {"type": "linear", "shape": [6, 7, 8]},
            "y": {"type": "linear", "shape": [9, 10, 4]},
        },
        "connections": {
            "pool": {"type": "pool", "pre": "x", "post": "pooled", "kernel": 2, "padding": 1},
            "conv": {"type": "conv", "pre": "pooled", "post": "y", "kernel": 2, "padding": 2, "weights": "w.npy"},
        },
        "probes": {"y": {"type": "record", "layer": "y"}},
    }

    def windows(values, padding):
        return sliding_window_view(np.pad(values, [(0, 0), *[(padding, padding)] * 2, (0, 0)]), (2, 2), (1, 2))

    on_each_device.write(model, x=x, w=weights).run(*split)
    expected = np.einsum("nyxfij,ofij->nyxo", windows(windows(x, 1).max((4, 5)), 2), weights)
    np.testing.assert_allclose(on_each_device.array("y")[0], expected, atol=1e-5)
