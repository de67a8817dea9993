"""The neurons of SpikingJelly, snnTorch, Norse and Sinabs as equations. None of the libraries is imported here."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch

from gsyn.pytorch import Neuron

Descriptions = Mapping[type, Callable[[Any], Neuron]]
Parameters = dict[str, Any]

_ARCTAN = "alpha / 2 / (1 + (pi / 2 * alpha * x) ** 2)"
_SIGMOID = "alpha * exp(-alpha * abs(x)) / (1 + exp(-alpha * abs(x))) ** 2"
_FAST_SIGMOID = "1 / (1 + alpha * abs(x)) ** 2"


class Unsupported(Exception):
    """Why something stays in PyTorch."""


def library_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def _bases(module: torch.nn.Module) -> set[tuple[str, str]]:
    return {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(module).__mro__}


def _choice(table: Mapping[str, Any], name: str, what: str) -> Any:
    if name not in table:
        raise Unsupported(f"gsyn does not know the {what} {name}")
    return table[name]


def _definition(parameters: Parameters, states: Mapping[str, float], *lines: str, **results: str) -> dict[str, Any]:
    """It keeps only the parameters that the lines name."""
    words = set("".join(c if c.isalnum() or c == "_" else " " for c in " ".join(lines)).split())
    used = {name: value for name, value in parameters.items() if name in words}
    return {"parameters": used, "states": dict(states), "update": [line for line in lines if line]} | (
        results or {"spike": "s"}
    )


def _firing(potential: str, comparison: str, slope: str) -> str:
    return f"x = {potential} - threshold; s = surrogate({potential} {comparison} threshold, x, {slope})"


def _spikingjelly(module: Any) -> Neuron:
    slopes = {
        "ATan": _ARCTAN,
        "Sigmoid": _SIGMOID,
        "Erf": "alpha / sqrt(pi) * exp(-(alpha * x) ** 2)",
        "PiecewiseQuadratic": "alpha * max(1 - alpha * abs(x), 0)",
        "PiecewiseExp": "alpha / 2 * exp(-alpha * abs(x))",
        "SoftSign": "alpha / 2 / (1 + alpha * abs(x)) ** 2",
        "SuperSpike": "alpha / (1 + abs(x)) ** 2",
        "NonzeroSignLogAbs": "alpha / (1 + alpha * abs(x))",
        "Rect": "where(abs(x) < 0.5 / alpha, alpha, 0)",
    }
    decays = getattr(module, "decay_input", True)
    charges = {
        "IFNode": "v += G",
        "LIFNode": "v += (G - (v - rest)) / tau" if decays else "v = v - (v - rest) / tau + G",
        "ParametricLIFNode": "v += (G - (v - rest)) * sigmoid(w)" if decays else "v = v - (v - rest) * sigmoid(w) + G",
        "QIFNode": "v += (G + a0 * (v - v_rest) * (v - v_c)) / tau",
        "EIFNode": "v += (G + v_rest - v + delta_T * exp((v - theta_rh) / delta_T)) / tau",
    }
    charge = _choice(charges, type(module).__name__, "neuron")
    function = module.surrogate_function
    if library_of(function) != "spikingjelly" or not function.spiking:
        raise Unsupported("its surrogate is not one of SpikingJelly's that spike")
    slope = _choice(slopes, type(function).__name__, "surrogate")
    names = ("tau", "w", "a0", "v_rest", "v_c", "delta_T", "theta_rh")
    parameters = {name: getattr(module, name, None) for name in names}
    parameters |= {"threshold": module.v_threshold, "rest": module.v_reset or 0.0, "alpha": function.alpha}
    fired = "detach(s)" if module.detach_reset else "s"
    reset = f"v = where({fired}, {'v - threshold' if module.v_reset is None else 'rest'}, v)"
    states = {"v": float(module._memories_rv["v"])}
    return Neuron(_definition(parameters, states, charge, _firing("v", ">=", slope), reset), steps_of(module))


def _snntorch(module: Any) -> Neuron:
    kind = type(module).__name__
    leaky = ("", "clip(beta, 0, 1) * mem + {}")
    synaptic = ("syn = clip(decay, 0, 1) * syn + {}", "clip(beta, 0, 1) * mem + syn")
    lapicque = ("", "{} * (time_step / C) + (1 - time_step / (R * C)) * mem")
    forms = {"Leaky": leaky, "RLeaky": leaky, "Synaptic": synaptic, "RSynaptic": synaptic, "Lapicque": lapicque}
    current, charge = _choice(forms, kind, "neuron")
    factor = module.graded_spikes_factor
    if module.inhibition or module.state_quant or factor.requires_grad or not bool((factor == 1).all()):
        raise Unsupported("gsyn knows no inhibition, state_quant or graded spikes")
    slopes = {"atan": _ARCTAN, "sigmoid": _SIGMOID, "fast_sigmoid": _FAST_SIGMOID, "straight_through_estimator": "1"}
    function = module.spike_grad
    if getattr(function, "__module__", "") != "snntorch.surrogate":
        raise Unsupported("its spike_grad is not one of snnTorch's")
    slope = _choice(slopes, function.__qualname__.partition(".")[0], "surrogate")
    parameters = {name: getattr(module, name, None) for name in ("beta", "threshold", "R", "C", "time_step", "V")}
    parameters["decay"] = getattr(module, "alpha", None)
    parameters["alpha"] = next(iter(inspect.getclosurevars(function).nonlocals.values()), None)

    one_to_one = kind.startswith("R") and not module.all_to_all
    drive = "(G + V * spk)" if one_to_one else "G"
    charge = charge.format(drive)
    if module.reset_mechanism == "subtract":
        charge, prompt_reset = f"{charge} - where(fired, threshold, 0)", "mem -= (s - fired) * threshold"
    elif module.reset_mechanism == "zero":
        charge = charge.replace("mem", "where(fired, 0, mem)") if kind == "Leaky" else f"where(fired, 0, {charge})"
        prompt_reset = "mem -= (s - fired) * mem"
    else:
        prompt_reset = ""
    lines = (
        "fired = detach(mem > threshold)" if prompt_reset else "",
        current.format(drive),
        f"mem = {charge}",
        _firing("mem", ">", slope),
        "" if getattr(module, "reset_delay", True) else prompt_reset,
        "spk = s" if one_to_one else "",
    )
    states = dict.fromkeys(["mem"] + ["syn"] * bool(current) + ["spk"] * one_to_one, 0.0)
    loop = module.recurrent if kind.startswith("R") and module.all_to_all else None
    return Neuron(
        _definition(parameters, states, *lines),
        recurrent_weights=getattr(loop, "weight", None),
        recurrent_bias=getattr(loop, "bias", None),
    )


def _norse_slope(p: Any) -> tuple[str, float]:
    slopes = {"super": _FAST_SIGMOID, "triangle": "alpha * max(1 - abs(x), 0)", "tanh": "1 - tanh(alpha * x) ** 2"}
    slope = _choice(slopes, p.method, "method")
    if p.method != "super":
        return slope, float(p.alpha)
    # Some releases ignore alpha, so the width is measured.
    from norse.torch.functional.threshold import threshold  # noqa: PLC0415

    with torch.enable_grad():
        x = torch.ones((), dtype=torch.float64, requires_grad=True)
        return slope, float(torch.autograd.grad(threshold(x, p.method, p.alpha), x)[0].rsqrt() - 1)


def _norse(module: Any) -> Neuron:
    current = "i += G; v += step * tau_mem_inv * (v_leak - v + i); i -= step * tau_syn_inv * i"
    box = "v += step * tau_mem_inv * (G + v_leak - v)"
    charges = dict.fromkeys(["LIF", "LIFRecurrent", "LI", "LILinear"], current)
    charges |= {"LIFBox": box, "LIBox": box, "IAF": "v += G"}
    kind = type(module).__name__.removesuffix("Cell")
    charge = _choice(charges, kind, "neuron")
    p = module.p
    parameters = {name: getattr(p, name, None) for name in ("tau_mem_inv", "tau_syn_inv", "v_leak", "v_reset")}
    parameters["step"] = module.dt
    start = torch.as_tensor(p.v_reset if kind == "IAF" else p.v_leak)
    if start.numel() > 1 or isinstance(start, torch.nn.Parameter):
        raise Unsupported("its potential starts from a value that is trained, or differs between neurons")
    states = {"v": float(start.detach())} | ({"i": 0.0} if charge == current else {})
    if hasattr(p, "v_th"):
        slope, alpha = _norse_slope(p)
        parameters |= {"threshold": p.v_th, "alpha": alpha}
        levels = {"reset_value": "v_reset", "reset_subtract": "v - threshold"}
        level = _choice(levels, p.reset_method.__name__, "reset") if kind == "LIFBox" else "v_reset"
        reset = f"v = where({'detach(s)' if kind == 'LIFRecurrent' else 's'}, {level}, v)"
        definition = _definition(parameters, states, charge, _firing("v", ">", slope), reset)
    else:
        definition = _definition(parameters, states, charge, output="v")
    weights = (getattr(module, name, None) for name in ("input_weights", "recurrent_weights"))
    return Neuron(definition, steps_of(module), False, *weights)


def _sinabs_firing(module: Any, parameters: Parameters) -> list[str]:
    def gaussian(mean: str, width: str) -> str:
        return f"exp(-((x - {mean}) / {width}) ** 2 / 2) / ({width} * sqrt(2 * pi))"

    sides = f"{gaussian('sigma', '(spread * sigma)')} + {gaussian('-sigma', '(spread * sigma)')}"
    periodic = "where(x < 0, x, threshold * (2 * ((v_mem / threshold - 0.5) % 1) - 1))"
    slopes = {
        "SingleExponential": "grad_scale / (threshold * grad_width) * exp(-abs(x) / (threshold * grad_width))",
        "PeriodicExponential": f"grad_scale * exp(-abs({periodic}) / grad_width)",
        "Heaviside": "(x >= -window) / threshold",
        "Gaussian": f"grad_scale * {gaussian('mu', 'sigma')}",
        "MultiGaussian": f"grad_scale * ((1 + h) * {gaussian('mu', 'sigma')} - h * ({sides}))",
    }
    count = "max(floor(v_mem / threshold), 0)"
    spikes = {"SingleSpike": "v_mem >= threshold", "MultiSpike": count, "MaxSpike": f"min({count}, most)"}
    resets = {"MembraneSubtract": "v_mem -= s * level", "MembraneReset": "v_mem = where(detach(s), 0, v_mem) + level"}
    function, reset = module.surrogate_grad_fn, module.reset_fn
    spike = _choice(spikes, getattr(module.spike_fn, "__name__", type(module.spike_fn).__name__), "spike function")
    slope = _choice(slopes, type(function).__name__, "surrogate")
    line = _choice(resets, type(reset).__name__, "reset")
    level = next(iter(vars(reset).values()))
    parameters |= {"spread" if name == "s" else name: value for name, value in vars(function).items()}
    parameters |= {"level": level, "most": getattr(module.spike_fn, "max_num_spikes_per_bin", None) or 1e30}
    return [
        f"x = v_mem - threshold; s = surrogate({spike}, v_mem, {slope})",
        line.replace("level", "threshold") if level is None else line,
    ]


def _sinabs(module: Any) -> Neuron:
    kind = type(module).__name__.removesuffix("Squeeze")
    leaks = _choice({"LIF": True, "LIFRecurrent": True, "ExpLeak": True, "IAF": False}, kind, "neuron")
    names = ("tau_mem", "tau_syn", "alpha_mem", "alpha_syn", "min_v_mem")
    parameters = {name: getattr(module, name, None) for name in names} | {"threshold": module.spike_threshold}
    decay, synaptic_decay = (f"alpha_{x}" if module.train_alphas else f"exp(-1 / tau_{x})" for x in ("mem", "syn"))
    has_current = module.alpha_syn_calculated is not None
    drive = ("i_syn" if has_current else "G") + (f" * (1 - {decay})" if module.norm_input else "")
    lines = [
        f"i_syn = {synaptic_decay} * (i_syn + G)" if has_current else "",
        f"v_mem = {decay} * v_mem + {drive}" if leaks else f"v_mem += {drive}",
        *(_sinabs_firing(module, parameters) if module.spike_fn else ["s = v_mem"]),
        "" if module.min_v_mem is None else "v_mem = where(detach(v_mem > min_v_mem), v_mem, min_v_mem)",
    ]
    result = "spike" if getattr(module.spike_fn, "__name__", "") == "SingleSpike" else "output"
    states = dict.fromkeys(["v_mem"] + ["i_syn"] * has_current, 0.0)
    loop = getattr(module, "rec_connect", None)
    if loop is not None and (type(loop) is not torch.nn.Linear or loop.bias is not None):
        raise Unsupported("its rec_connect is no Linear without a bias")
    definition = _definition(parameters, states, *lines, **{result: "s"})
    return Neuron(definition, steps_of(module), recurrent_weights=getattr(loop, "weight", None))


_LIBRARIES = {"spikingjelly": _spikingjelly, "snntorch": _snntorch, "norse": _norse, "sinabs": _sinabs}
_NORSE_SEQUENCES = {("norse", "SNN"), ("norse", "SNNRecurrent")}
_NEURON_BASES = _NORSE_SEQUENCES | {
    ("spikingjelly", "BaseNode"),
    ("spikingjelly", "SimpleBaseNode"),
    ("snntorch", "SpikingNeuron"),
    ("norse", "SNNCell"),
    ("norse", "SNNRecurrentCell"),
    ("norse", "LILinearCell"),
    ("sinabs", "StatefulLayer"),
}


def is_neuron(module: torch.nn.Module, own: Descriptions) -> bool:
    return type(module) in own or bool(_bases(module) & _NEURON_BASES)


def steps_of(module: Any, own: Descriptions | None = None) -> Literal["one", "first", "second", "folded"]:
    if own and type(module) in own:
        return own[type(module)](module).steps
    bases = _bases(module)
    if ("sinabs", "StatefulLayer") in bases:
        return "folded" if ("sinabs", "SqueezeMixin") in bases else "second"
    return "first" if bases & _NORSE_SEQUENCES or getattr(module, "step_mode", "s") == "m" else "one"


def describe(module: torch.nn.Module, own: Descriptions) -> Neuron:
    """A subclass may compute anything, so only the class itself counts."""
    if type(module) in own:
        return own[type(module)](module)
    if library_of(module) not in _LIBRARIES:
        raise Unsupported(f"gsyn does not know the neuron {type(module).__name__}; the keyword neurons can describe it")
    return _LIBRARIES[library_of(module)](module)


def make_fresh(module: Any, own: Descriptions) -> None:
    """It replaces the tensors of the state, and changes none of them."""
    libraries = {library for library, _ in _bases(module)}
    if hasattr(module, "_memories_rv"):
        starts = module._memories_rv.items()
        module._memories.update({key: x.clone() if torch.is_tensor(x) else x for key, x in starts})
        module.reset()
    elif libraries & {"snntorch", "sinabs"} and is_neuron(module, {}):
        states = module._non_persistent_buffers_set if "snntorch" in libraries else set(module._buffers)
        module._buffers.update(
            {key: x.new_zeros(0) for key, x in module._buffers.items() if key in states and x is not None}
        )
    elif type(module) in own and callable(getattr(module, "reset", None)):
        module.reset()
