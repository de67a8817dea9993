"""Training as PyTorch's autograd and optimisers do it, in float64. It knows the keys that training_models.py uses."""

import math
import os

import numpy as np
import pytest

if os.environ.get("GSYN_REQUIRE_TORCH") != "1":
    pytest.importorskip("torch")
import torch
import torch.nn.functional as F  # noqa: N812

torch.set_num_threads(1)

SLOPES = {
    "arctan": lambda x, a: a / 2 / (1 + (math.pi * a * x / 2) ** 2),
    "sigmoid": lambda x, a: a * torch.sigmoid(a * x) * torch.sigmoid(-a * x),
    "fast_sigmoid": lambda x, a: 1 / (1 + a * x.abs()) ** 2,
    "triangle": lambda x, a: a * (1 - a * x.abs()).clamp(min=0),
    "rectangle": lambda x, a: a * (x.abs() < 0.5 / a).double(),
    "gaussian": lambda x, a: a / math.sqrt(math.pi) * torch.exp(-((a * x) ** 2)),
}
ARRAY_KEYS = ("weights", "bias", "scale", "shift", "mean", "variance")
# A type with two coupled states, which gsyn integrates exactly.
ADAPTING = {
    "parameters": {"tau": 3, "tau_current": 2, "threshold": 1, "jump": 0.25},
    "states": {"v": 0, "current": 0, "rise": 0},
    "update": "current += G; rise *= 0.75",
    "equations": "tau * dv/dt = current - v\ntau_current * dcurrent/dt = -current",
    "spike": "v >= threshold + rise",
    "reset": "v -= threshold; rise += jump",
}
SMOOTH = {
    "parameters": {"gain": 1},
    "states": {"h": 0.125},
    "update": "h = tanh(gain * excitatory + h / 2) / (1 + inhibitory**2) + sin(h) * exp(-h * h) / 4",
    "output": "h + log1p(h * h) - arctan(h) / 2",
}


def features_first(array):
    return array.movedim(-1, 1)


def padded(x, cells, border):
    """The features come first. A mirror repeats the edge cell."""
    if not isinstance(border, str) or border == "zero":
        return F.pad(x, [cells] * 2 * (x.dim() - 2), value=0 if border == "zero" else border)
    for axis in range(2, x.dim()):
        x = x.index_select(
            axis, torch.tensor(np.pad(np.arange(x.shape[axis]), cells, {"mirror": "symmetric"}.get(border, border)))
        )
    return x


class Trainer:
    def __init__(self, model, arrays, masks=None):
        self.model, self.keys, self.masks = model, model["training"], masks
        self.arrays = {name: torch.tensor(np.asarray(array, float)) for name, array in arrays.items()}
        self.layers, self.connections = model["layers"], model["connections"]
        self.margin = math.inf  # by which each potential has missed its threshold
        self.rates = []
        self.values = {}
        for name, c in self.connections.items():
            self.values |= {f"{name}.{key}": self.array(c[key]) for key in ARRAY_KEYS if isinstance(c.get(key), str)}
        for name, sharing in self.keys.get("parameters", {}).items():
            layer, key = name.split(".")
            shape = {"layer": [], "feature": self.layers[layer]["shape"][-1:], "neuron": self.layers[layer]["shape"]}[
                sharing
            ]
            self.values[name] = torch.full(shape, float(self.layers[layer][key]), dtype=torch.float64)
        frozen = self.keys.get("frozen", [])
        self.changed = {name for name in self.values if name not in frozen and name.split(".")[0] not in frozen}
        self.trained = {
            name: self.values[name].requires_grad_()
            for name in sorted(self.changed)
            if not name.endswith(("mean", "variance"))
        }

    def array(self, file):
        return self.arrays[file.removesuffix(".npy")].clone()

    def parameter(self, layer, key):
        value = self.values.get(f"{layer}.{key}", self.layers[layer].get(key))
        value = self.array(value) if isinstance(value, str) else torch.as_tensor(value, dtype=torch.float64)
        return features_first(value.expand(self.layers[layer]["shape"])[None])

    def spike(self, x):
        surrogate = {"type": "arctan", "alpha": 2} | self.keys.get("surrogate", {})
        sizes = x.detach().abs()
        self.margin = min(self.margin, sizes.min().item())
        if surrogate["type"] == "rectangle":
            self.margin = min(self.margin, (sizes - 0.5 / surrogate["alpha"]).abs().min().item())
        spikes = (x >= 0).double() + (x - x.detach()) * SLOPES[surrogate["type"]](x.detach(), surrogate["alpha"])
        return spikes, spikes if surrogate.get("through_reset") else spikes.detach()

    def update(self, name, states, excitatory, inhibitory):
        layer, drive = self.layers[name], excitatory - inhibitory
        kind, zero = layer["type"], torch.zeros_like(drive)
        if kind == "linear":
            return drive, states
        if kind == "integrator":
            return (v := (states or [zero])[0] + drive), [v]
        if kind == "smooth":
            h = (states or [zero + 0.125])[0]
            h = (
                torch.tanh(self.parameter(name, "gain") * excitatory + h / 2) / (1 + inhibitory**2)
                + h.sin() * torch.exp(-h * h) / 4
            )
            return h + torch.log1p(h * h) - h.atan() / 2, [h]
        tau, threshold = self.parameter(name, "tau"), self.parameter(name, "threshold")
        if kind == "lif":
            v = (states or [zero])[0]
            spikes, resets = self.spike((v := v + (drive - v) / tau) - threshold)
            return spikes, [v - resets * (threshold if layer["reset"] == "subtract" else v)]
        v, current, rise = states or [zero] * 3
        tau_current = self.parameter(name, "tau_current")
        leak, fading = torch.exp(-1 / tau), torch.exp(-1 / tau_current)
        v = v * leak + (current + drive) * tau_current / (tau_current - tau) * (fading - leak)
        spikes, resets = self.spike(v - threshold - rise * 0.75)
        return spikes, [v - resets * threshold, (current + drive) * fading, rise * 0.75 + resets * 0.25]

    def deliver(self, name, past, step):
        """past(lag) is the pre layer's activity of so many more steps ago."""
        c = self.connections[name]
        weights, bias = self.values.get(f"{c.get('of', name)}.weights"), self.values.get(f"{name}.bias")
        keys = self.connections[c.get("of", name)]
        x, kind, shape = past(0), keys["type"], self.layers[c["post"]]["shape"]
        border, axes = self.layers[c["pre"]].get("border", "zero"), len(shape) - 1
        if kind == "conv":
            x = padded(x, keys["padding"], border)
            y = getattr(F, f"conv{axes}d")(x, weights, None, keys.get("stride", 1), groups=keys.get("groups", 1))
        elif kind == "conv_transpose":
            y = F.conv_transpose2d(x, weights, None, 2, 1)
        elif kind == "slice":
            first, last = keys["post_features"]
            y = F.pad(x[:, slice(*keys["pre_features"])], [0, 0] * axes + [first, shape[-1] - last])
        elif kind == "local":
            patches = F.unfold(padded(x, 1, border), 3)
            y = torch.einsum("nkc,fck->nfc", patches, weights.reshape(shape[-1], patches.shape[2], -1))
        elif kind == "dense":
            y = x.flatten(1) @ weights.T
        elif kind == "sparse":
            rows = self.array(keys["synapses"]).long()
            y = x.new_zeros(len(x), math.prod(shape))
            for delay in rows[:, 3].unique().tolist():
                own = rows[:, 3] == delay
                y = y.index_add(
                    1,
                    rows[own, 1],
                    past(delay).movedim(1, -1).flatten(1)[:, rows[own, 0]] * self.values[f"{name}.weights"][own],
                )
            y = features_first(y.reshape(-1, *shape))
        elif kind == "pool":
            y = getattr(F, f"{'max' if keys['mode'] == 'max' else 'avg'}_pool{axes}d")(
                x, keys["kernel"], keys["stride"]
            )
        elif kind == "lrn":
            y = F.local_response_norm(x, 3, 0.5, 0.75, 1)
        elif kind == "batch_norm":
            y = self.normalised(name, x, step)
        else:
            y = x * keys.get("scale", 1)
        y = y.reshape(len(x), shape[-1], *shape[:-1]) * c.get("weighting", 1)
        return y if bias is None else y + bias.reshape([-1] + [1] * axes if kind.startswith("conv") else y.shape[1:])

    def normalised(self, name, x, step):
        mean, variance, scale, shift = (self.values[f"{name}.{key}"] for key in ("mean", "variance", "scale", "shift"))
        if f"{name}.mean" not in self.changed:
            return F.batch_norm(x, mean, variance, scale, shift)
        if step == 0:
            self.whole[name] = F.batch_norm(
                torch.cat(self.activity[self.connections[name]["pre"]]), mean, variance, scale, shift, True
            ).split(len(x))
        return self.whole[name][step]

    def take_step(self, name, step, states, zero):
        cut = step - step % self.keys.get("truncate", step + 1)
        drives = {"excitatory": zero(name), "inhibitory": zero(name)}
        for each, c in self.connections.items():
            if c["post"] != name:
                continue
            first = step - c.get("delay", 0) - (self.layers[c["pre"]]["phase"] >= self.layers[name]["phase"])

            def past(lag, first=first, pre=c["pre"]):
                seen = self.activity[pre][first - lag] if first >= lag else zero(pre)
                return seen.detach() if first - lag < cut else seen

            channel = c.get("channel", "excitatory")
            drives[channel] = drives[channel] + self.deliver(each, past, step)
        activity, states = self.update(name, [s.detach() for s in states] if step == cut else states, **drives)
        self.activity[name].append(activity * self.masks[name] if self.masks and name in self.masks else activity)
        return states

    def forward(self, samples, groups):
        """The layers of each group go through the steps together."""
        self.activity, self.whole = {name: [] for name in self.layers}, {}

        def zero(name):
            return features_first(torch.zeros(len(samples), *self.layers[name]["shape"], dtype=torch.float64))

        for name, layer in self.layers.items():
            if layer["type"] == "input":
                frames = self.array(layer["source"])[samples]
                frames = frames if layer.get("sequence") else frames[:, None]
                self.activity[name] = [
                    features_first(frame) for frame in frames.repeat_interleave(layer.get("hold", 1), 1).unbind(1)
                ]
                steps = len(self.activity[name])
        for group in groups:
            states = {name: [] for name in group}
            for step in range(steps):
                for name in group:
                    states[name] = self.take_step(name, step, states[name], zero)

    def loss(self, samples):
        keys = self.keys["loss"]

        def reduced(name):
            frames = torch.stack(self.activity[name]).movedim(2, -1).flatten(2)
            over = keys.get("over", "last")
            return {
                "last": frames[-1:],
                "mean": frames.mean(0)[None],
                "max": frames.gather(0, frames.argmax(0)[None]),
                "every": frames,
            }[over]

        scores = reduced(keys["layer"])
        labels = self.array(keys["labels"])[samples].long().expand(len(scores), -1) if "labels" in keys else None
        if keys["type"] == "cross_entropy":
            loss = F.cross_entropy(scores.flatten(0, 1), labels.flatten())
        else:
            loss = F.mse_loss(
                scores, reduced(keys["target"]) if "target" in keys else F.one_hot(labels, scores.shape[2]).double()
            )
        penalty = self.keys.get("rate_penalty", {})
        for name in penalty.get("layers", []):
            loss = (
                loss + penalty["weight"] * ((torch.stack(self.activity[name]).mean(0) - penalty["target"]) ** 2).mean()
            )
        return loss

    def optimiser(self):
        keys = self.keys["optimiser"]
        decay = keys.get("weight_decay", 0.01 if keys["type"] == "adamw" else 0)
        groups = [
            {"params": [value], "weight_decay": decay if name.endswith(".weights") else 0}
            for name, value in self.trained.items()
        ]
        if keys["type"] == "sgd":
            return torch.optim.SGD(groups, keys["rate"], keys.get("momentum", 0))
        return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[keys["type"]](
            groups, keys["rate"], eps=keys.get("epsilon", 1e-8)
        )

    def train(self, groups):
        """Returns the loss of each batch."""
        first = next(layer for layer in self.layers.values() if layer["type"] == "input")
        batches = torch.arange(len(self.array(first["source"]))).split(self.model["simulation"]["batch"]) * first.get(
            "epochs", 1
        )
        optimiser, losses = self.optimiser(), []
        cosine = (
            torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
            if self.keys.get("schedule") == "cosine"
            else None
        )
        for samples in batches:
            self.forward(samples, groups)
            self.rates.append({name: torch.stack(frames).mean().item() for name, frames in self.activity.items()})
            for value in self.trained.values():
                value.grad = torch.zeros_like(value)
            losses.append(loss := self.loss(samples))
            if loss.requires_grad:
                loss.backward()
            if "clip" in self.keys:
                torch.nn.utils.clip_grad_norm_(self.trained.values(), self.keys["clip"])
            optimiser.step()
            if cosine:
                cosine.step()
        return [loss.item() for loss in losses]
