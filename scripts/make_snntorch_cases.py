"""Makes tests/stored/snntorch: networks as snnTorch exports them, with an input and the spikes that it gave.

It needs the packages snntorch, nir and nirtorch. The tests do not.
"""

from pathlib import Path
from typing import Any

import nir
import numpy as np
import snntorch as snn
import torch
from snntorch import utils
from snntorch.export_nir import export_to_nir
from torch import nn

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "stored" / "snntorch"


def leaky(*shape: int, **options: Any) -> Any:
    return snn.Leaky(beta=torch.full(shape, 0.9), threshold=torch.full(shape, 0.5), init_hidden=True, **options)


def convolutional() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(2, 8, 3, padding=(1, 0)),
        leaky(8, 10, 12),
        nn.AvgPool2d((2, 3)),
        nn.Conv2d(8, 4, 3, stride=(2, 1), padding=1),
        leaky(4, 3, 4),
        nn.Flatten(),
        nn.Linear(48, 5),
        leaky(5, output=True),
    )


def recurrent() -> nn.Sequential:
    synaptic = {"alpha": 0.6 + 0.2 * torch.rand(9), "beta": 0.8 + 0.1 * torch.rand(9), "threshold": torch.ones(9)}
    return nn.Sequential(
        nn.Linear(7, 20),
        snn.RLeaky(beta=0.85, linear_features=20, init_hidden=True),
        nn.Linear(20, 9),
        snn.RSynaptic(linear_features=9, init_hidden=True, **synaptic),
        nn.Linear(9, 4),
        leaky(4, output=True),
    )


def recurrent_to_zero() -> nn.Sequential:
    usual = {"threshold": torch.ones(6), "reset_mechanism": "zero", "init_hidden": True}
    return nn.Sequential(
        nn.Linear(7, 6),
        snn.RSynaptic(alpha=0.7, beta=0.9, linear_features=6, **usual),
        nn.Linear(6, 6),
        snn.RLeaky(beta=0.95, linear_features=6, output=True, **usual),
    )


def store(name: str, network: nn.Sequential, shape: tuple[int, ...]) -> None:
    samples = (torch.rand(4, 30, *shape) < 0.3).float()
    nir.write(FOLDER / f"{name}.nir", export_to_nir(network, samples[:1, 0], ignore_dims=[0]))
    utils.reset(network)
    with torch.no_grad():
        spikes = torch.stack([network(frame)[0] for frame in samples.unbind(1)], 1)
    np.savez_compressed(FOLDER / f"{name}.npz", input=samples.bool().numpy(), spikes=spikes.bool().numpy())
    print(f"{name}: the output fires on {spikes.mean():.0%} of the steps")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    store("convolutional", convolutional(), (2, 10, 14))
    store("recurrent", recurrent(), (7,))
    store("recurrent_to_zero", recurrent_to_zero(), (7,))
