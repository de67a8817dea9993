"""Makes tests/stored/LIBRARY: networks as a library exports them, with an input and the output that it gave.

    python3 scripts/make_nir_cases.py snntorch|spikingjelly|norse|sinabs|rockpool

It needs that library, nir and nirtorch. The tests do not. Run it for Norse 1.1, and again for a later Norse.
"""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import nir
import numpy as np
import torch
from torch import nn

STORED = Path(__file__).resolve().parents[1] / "tests" / "stored"


def random_spikes(*shape: int) -> torch.Tensor:
    return (torch.rand(4, 30, *shape) < 0.3).float()


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    layer.weight.data = gain * (layer.weight.data + 0.1)
    return layer


def stepped(step: Callable[[torch.Tensor], torch.Tensor], samples: torch.Tensor) -> torch.Tensor:
    return torch.stack([step(frame) for frame in samples.unbind(1)], 1)


def store(name: str, graph: Any, samples: torch.Tensor, output: torch.Tensor) -> None:
    path = STORED / sys.argv[1] / name
    path.parent.mkdir(exist_ok=True)
    nir.write(path.with_suffix(".nir"), graph)
    np.savez_compressed(path.with_suffix(".npz"), input=samples.bool().numpy(), spikes=output.detach().numpy())
    print(f"{name}: the output's mean is {output.mean():.2f}")


def snntorch_cases() -> None:
    snn = import_module("snntorch")

    def case(name: str, shape: tuple[int, ...], *layers: nn.Module) -> None:
        network, samples = nn.Sequential(*layers), random_spikes(*shape)
        graph = import_module("snntorch.export_nir").export_to_nir(network, samples[:1, 0], ignore_dims=[0])
        import_module("snntorch.utils").reset(network)
        store(name, graph, samples, stepped(lambda frame: network(frame)[0], samples))

    def leaky(*shape: int, **options: Any) -> Any:
        return snn.Leaky(beta=torch.full(shape, 0.9), threshold=torch.full(shape, 0.5), init_hidden=True, **options)

    case(
        "convolutional",
        (2, 10, 14),
        nn.Conv2d(2, 8, 3, padding=(1, 0)),
        leaky(8, 10, 12),
        nn.AvgPool2d((2, 3)),
        nn.Conv2d(8, 4, 3, stride=(2, 1), padding=1),
        leaky(4, 3, 4),
        nn.Flatten(),
        nn.Linear(48, 5),
        leaky(5, output=True),
    )
    synaptic = {"alpha": 0.6 + 0.2 * torch.rand(9), "beta": 0.8 + 0.1 * torch.rand(9), "threshold": torch.ones(9)}
    case(
        "recurrent",
        (7,),
        nn.Linear(7, 20),
        snn.RLeaky(beta=0.85, linear_features=20, init_hidden=True),
        nn.Linear(20, 9),
        snn.RSynaptic(linear_features=9, init_hidden=True, **synaptic),
        nn.Linear(9, 4),
        leaky(4, output=True),
    )
    usual = {"threshold": torch.ones(6), "init_hidden": True}
    zero = usual | {"reset_mechanism": "zero"}
    case(
        "recurrent_to_zero",
        (7,),
        nn.Linear(7, 6),
        snn.RSynaptic(alpha=0.7, beta=0.9, linear_features=6, **zero),
        nn.Linear(6, 6),
        snn.RLeaky(beta=0.95, linear_features=6, output=True, **zero),
    )
    factors = torch.tensor([1, 1.2, 0, -0.3, 0.8, 1])
    for name, options in {"clamped": usual, "clamped_to_zero": zero}.items():
        case(
            name,
            (7,),
            linear(7, 6, 2),
            snn.Leaky(beta=factors, **options),
            linear(6, 6, 2),
            snn.Synaptic(alpha=factors.roll(1), beta=factors, **options),
            linear(6, 6, 2),
            snn.RLeaky(beta=1.0, linear_features=6, output=True, **options),
        )
    case("without_reset", (7,), nn.Linear(7, 6), leaky(6, reset_mechanism="none", output=True))


def spikingjelly_cases() -> None:
    neuron, exchange = (import_module(f"spikingjelly.activation_based.{part}") for part in ("neuron", "nir_exchange"))

    def case(name: str, dt: float, *neurons: nn.Module) -> None:
        network = nn.Sequential(*(part for own in neurons for part in (linear(7, 7, 6), own)))
        samples = random_spikes(7)
        store(name, exchange.export_to_nir(network, samples[:, 0], dt=dt), samples, stepped(network, samples))

    case("lif", 1e-4, neuron.LIFNode(v_reset=0.3), neuron.ParametricLIFNode(3.0, v_reset=-0.2))
    case(
        "other_step",
        2e-3,
        neuron.IFNode(v_reset=0.4),
        neuron.LIFNode(4.0, decay_input=False, v_reset=-0.5),
        neuron.CUBALIFNode(v_threshold=4.0, v_reset=0.2),
        neuron.LIFNode(),
    )


def norse_cases() -> None:
    norse, box = import_module("norse.torch"), import_module("norse.torch.module.leaky_integrator_box")
    is_later = "time_scaling_factor" in inspect.signature(norse.to_nir).parameters

    def each(**values: float) -> dict[str, torch.Tensor]:
        return {name: torch.full([7], float(value)) for name, value in values.items()}

    # Norse 1.1 does not export v_reset.
    firing = each(v_th=1, v_reset=0.2 if is_later else 0)
    cells = [
        norse.LIFCell(norse.LIFParameters(**firing, **each(tau_mem_inv=100, tau_syn_inv=200, v_leak=0.6))),
        norse.IAFCell(norse.IAFParameters(**firing)),
        norse.LIFBoxCell(norse.LIFBoxParameters(**firing, **each(tau_mem_inv=400, v_leak=0.5))),
        box.LIBoxCell(box.LIBoxParameters(**each(tau_mem_inv=300, v_leak=-0.4))),
    ]
    network = norse.SequentialState(*(part for cell in cells for part in (linear(7, 7, 3), cell)))
    samples, state, frames = random_spikes(7), None, []
    graph = norse.to_nir(network) if is_later else norse.to_nir(network, samples[:, 0])
    for frame in samples.unbind(1):
        output, state = network(frame, state)
        frames.append(output)
    store("later" if is_later else "1_1", graph, samples, torch.stack(frames, 1))


def sinabs_cases() -> None:
    sinabs, layers = import_module("sinabs"), import_module("sinabs.layers")

    def case(name: str, *neurons: nn.Module) -> None:
        network = nn.Sequential(*(part for own in neurons for part in (linear(7, 7, 3), own)))
        samples = random_spikes(7)
        output = network(samples)
        store(name, sinabs.to_nir(network, samples), samples, output)

    tau, ones = torch.linspace(1.5, 6, 7), torch.ones(7)
    case("defaults", layers.IAF(), layers.LIF(tau, spike_threshold=ones), layers.ExpLeak(tau))
    single = {"spike_fn": sinabs.activation.SingleSpike, "min_v_mem": -1.0}
    case("settings", layers.IAF(**single), layers.LIF(tau, spike_threshold=ones, norm_input=False, **single))


def rockpool_cases() -> None:
    modules, exchange = import_module("rockpool.nn.modules"), import_module("rockpool.nn.modules.torch.nir")

    def case(name: str, *neurons: nn.Module) -> None:
        parts = [(modules.LinearTorch((7, 7), weight=linear(7, 7, 1).weight.data), own) for own in neurons]
        network = import_module("rockpool.nn.combinators").Sequential(*(part for pair in parts for part in pair))
        for parameter in nn.Module.parameters(network):
            parameter.requires_grad = False
        samples = random_spikes(7)
        output = network(samples)[0].clone()
        store(name, exchange.to_nir(network, samples[:1]), samples, output)

    tau = torch.linspace(0.005, 0.03, 7)
    case("lif", modules.LIFTorch(7, tau_mem=tau, tau_syn=0.004), modules.LIFTorch(7))
    case("other_step", exchange.LIFNeuronTorch(7, tau_mem=tau, dt=2e-3), modules.ExpSynTorch(7, tau=tau, dt=2e-3))


if __name__ == "__main__":
    torch.manual_seed(0)
    makers = (snntorch_cases, spikingjelly_cases, norse_cases, sinabs_cases, rockpool_cases)
    {make.__name__.removesuffix("_cases"): make for make in makers}[sys.argv[1]]()
