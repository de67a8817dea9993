"""The order of updates and the reach of restarts, by the rules of the manual, from which layer leads to which."""

import itertools

STATELESS = ("input", "linear")


class Graph:
    def __init__(self, layers, feeds):
        """`feeds` are pairs of a layer and one that it feeds."""
        self.layers, self.feeds = layers, set(feeds)
        self.paths = self.feeds | {(name, name) for name in layers}
        for via, first, last in itertools.product(layers, repeat=3):
            if (first, via) in self.paths and (via, last) in self.paths:
                self.paths.add((first, last))

    def in_one_loop(self, a, b):
        return (a, b) in self.paths and (b, a) in self.paths

    def phases(self):
        """Where only some layers have a phase, the file must list each after those that feed it from outside a loop."""
        free = [name for name, layer in self.layers.items() if "phase" not in layer]
        pairs = [(a, b) for a, b in self.feeds if b in free and not self.in_one_loop(a, b)]
        pairs += [(a, b) for a, b in itertools.combinations(free, 2) if self.in_one_loop(a, b)]
        phase = {name: layer.get("phase", i) for i, (name, layer) in enumerate(self.layers.items())}
        for _, (a, b) in itertools.product(self.layers, pairs):
            phase[b] = max(phase[b], phase[a] + 1)
        return phase

    def starting_afresh(self):
        """For each length of a sample, the layers that restart and the stateless ones that lead to them."""
        lasting = [
            n for n, layer in self.layers.items() if layer["type"] not in STATELESS and "restart_on" not in layer
        ]
        following = {
            name
            for name, layer in self.layers.items()
            if layer["type"] in STATELESS and not any(self.in_one_loop(name, other) for other in lasting)
        }
        afresh = {}
        for name, layer in self.layers.items():
            if "restart_on" in layer:
                afresh.setdefault(self.layers[layer["restart_on"]]["hold"], set()).add(name)
        for names, _ in itertools.product(afresh.values(), self.layers):
            names.update({a for a, b in self.feeds if b in names and a in following})
        return afresh
