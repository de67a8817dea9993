"""The way in from PyTorch. Only a call of `from_torch` imports it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Neuron:
    """What a PyTorch module of neurons computes from its first argument, which the equations see as G.

    `definition` is as in the section `neurons`, and a parameter's value may be a tensor of the module's. An attribute
    or a returned field that has the name of a state is that state. `steps` says where the argument has its time.
    """

    definition: Mapping[str, Any]
    steps: Literal["one", "first", "second", "folded"] = "one"
    keeps_state: bool = True
    """Whether the module does, or else its caller passes the state of the step before."""
    weights: Any = None
    """[neurons, inputs], if the module multiplies its argument first."""
    recurrent_weights: Any = None
    """From its own activity of the step before: a matrix, or a convolution that keeps the size."""
    recurrent_bias: Any = None


def from_torch(
    net: Any,
    example: Any,
    *,
    neurons: Mapping[type, Callable[[Any], Neuron]] | None = None,
    batch_first: bool = False,
    verify: bool = True,
) -> Any:
    """A torch.nn.Module on the parameters of `net`, which takes [steps, batch, …] and starts from a fresh state.

    `neurons` describes modules of your own classes. It raises ValueError if `net` cannot be traced, or if it does not
    agree with the result on the example.
    """
    from gsyn._torch.module import FastModule  # noqa: PLC0415

    fast = FastModule(net, example, dict(neurons or {}), batch_first)
    if verify:
        fast.verify(example)
    return fast
