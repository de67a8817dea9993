"""Writes a plan as a model for the command."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gsyn._torch.plan import Plan, Replay
from gsyn._torch.tape import Call, Value, leaves
from gsyn._torch.writer import ModelWriter


def _replace(path: Path, write: Any) -> None:
    draft = path.with_name(path.name + ".draft")
    with draft.open("wb") as file:
        write(file)
    draft.replace(path)


def _yaml(model: dict[str, Any]) -> str:
    """A line of JSON for each part."""
    lines = []
    for section, parts in model.items():
        entries = [f"  {json.dumps(name)}: {json.dumps(keys)}" for name, keys in parts.items()]
        lines += [f"{section}:", *entries, ""] if parts else []
    return "\n".join(lines)


def save(plan: Plan, example: torch.Tensor, file: str | os.PathLike[str]) -> None:
    if len(plan.parts) != 1:
        between = ", ".join(plan.in_pytorch(plan.stages)) or "a change of axes"
        raise ValueError(f"only a net that is wholly in gsyn can be saved, and PyTorch has {between}")
    last = plan.stages.index(plan.parts[0])
    writer = ModelWriter(plan.parts[0].nodes, plan.parts[0].outputs, is_inference=True, folds=False)
    if any(list(node.inputs[0].values.values()) != [plan.tape.input] for node in writer.inputs.values()):
        early = ", ".join(plan.in_pytorch(plan.stages[:last])) or "a tensor that is added or multiplied"
        raise ValueError(f"only a net that is wholly in gsyn can be saved, and PyTorch has {early}")
    views = [plan.analysis.views.get(value) for value in leaves(plan.tape.output, Value)]
    if not all(
        view and view.node in plan.parts[0].outputs and view.is_whole_layer and view.step is None for view in views
    ):
        late = ", ".join(plan.in_pytorch(plan.stages[last:])) or "the net takes a part of them"
        warnings.warn(f"the saved model ends with whole layers on every step, before {late}", stacklevel=3)
    run = Replay(plan, example)
    for stage in plan.stages[:last]:
        if isinstance(stage, Call) and not stage.changes_net:
            run.make(stage)
    if writer.batch_statistics or writer.masks:
        raise ValueError("a net that has dropout or takes the statistics of its batch in evaluation cannot be saved")
    model = writer.model(plan.analysis.steps, plan.analysis.batch)
    path = Path(file).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)

    def stored(tensor: torch.Tensor, *names: str) -> str:
        name = ".".join([path.stem, *names, "npy"])
        _replace(path.with_name(name), lambda out: np.save(out, tensor.detach().cpu().contiguous().numpy()))
        return f"./{name}"

    for name, node in writer.inputs.items():
        samples = run.layer(node).transpose(0, 1).movedim(-1, 2)
        source = stored(samples if node.moves else samples[:, 0], name)
        model["layers"][name] |= {"source": source, "sequence": node.moves, "features": "first"}
    for entry in writer.entries:
        assert entry.array is not None
        values, node = run.array(entry.array), entry.node
        if entry.part in writer.layers:
            is_number = values.numel() == 1
            model["layers"][entry.part][entry.key] = (
                values.item() if is_number else stored(values.view(node.shape), entry.part, entry.key)
            )
            continue
        if entry.key == "weights" and node.keys.get("kernel") == 1:
            values = values.view(*values.shape[:2], *[1] * len(node.space))
        elif entry.key == "weights" and node.keys["type"] == "dense":
            values = values.flatten(1)
        model["connections"][entry.part][entry.key] = stored(values, entry.part, entry.key)
    names = ["output"] if len(writer.outputs) == 1 else [f"output_{name}" for name in writer.outputs]
    recording = {"type": "record", "sequence": True, "features": "first"}
    model["probes"] = {name: recording | {"layer": layer} for name, layer in zip(names, writer.outputs, strict=True)}
    _replace(path, lambda out: out.write(_yaml(model).encode()))
