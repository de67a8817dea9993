"""The connections of examples/plugin and tests/plugins in float64 NumPy."""

import numpy as np
from oracle_connections import operator

PATTERNS = {"window": "conv", "one_to_one": "identity", "all_to_all": "dense"}


def is_plugin(kind):
    return kind.startswith(("depressing", "lingering_", "blinking_"))


class PluginConnection:
    def __init__(self, keys, pre, post, arrays, dt):
        self.kind, _, pattern = keys["type"].partition("_")
        self.keys, self.dt, self.step = keys, dt, 0
        plain = keys | {"type": PATTERNS[pattern or "window"]}
        self.weighed = operator(plain, pre, post, arrays)
        self.bias = self.weighed.bias
        self.forget()

    def forget(self):
        self.resources, self.current = 1, 0.25

    def forward(self, activity):
        self.step += 1
        if self.kind == "depressing":
            # The models' constant border is negative, and releases nothing.
            released = self.resources * np.clip(self.keys["use"] * activity, 0, 1)
            self.resources = 1 - (1 - self.resources + released) * np.exp(-self.dt / self.keys["tau"])
            return released @ self.weighed.matrix.T + self.bias
        summed = self.weighed.forward(activity) - self.bias
        if self.kind == "blinking":
            return summed * (self.step % 2) + self.bias
        self.current = 0.5 * self.current + summed
        return self.current + self.bias
