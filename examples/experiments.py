"""Runs the three experiments of docs/guides/experiments.md, prints their figures and draws their pictures.

python3 examples/experiments.py --pictures docs/pictures
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
Array = npt.NDArray[Any]


class Lab:
    def __init__(self, command: list[str], folder: Path, pictures: Path) -> None:
        self.command, self.folder, self.pictures = command, folder, pictures

    def run(self, model: str, name: str, *assignments: str) -> Path:
        """Returns the folder with the results."""
        options = [word for assignment in assignments for word in ("--set", assignment)]
        command = [*self.command, str(ROOT / "params" / f"{model}.yaml"), "--output", str(self.folder / name), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return self.folder / name

    def draw(self, name: str, *parts: Array) -> None:
        """Stacks arrays with values from 0 for black to 1 for white."""
        width = max(part.shape[1] for part in parts)
        padded = [np.pad(part, [(4, 4), (0, width - part.shape[1])], constant_values=1) for part in parts]
        Image.fromarray((255 * np.vstack(padded).clip(0, 1)).round().astype(np.uint8)).save(self.pictures / name)


def report(results: Path) -> Any:
    return json.loads((results / "run.json").read_text(encoding="utf-8"))


def column(results: Path, probe: str, name: str) -> Array:
    return np.array(np.genfromtxt(results / f"{probe}.csv", delimiter=",", names=True)[name])


def mosaic(tiles: Array, columns: int, zoom: int) -> Array:
    framed = np.pad(
        tiles.repeat(zoom, 1).repeat(zoom, 2), [(0, -len(tiles) % columns), (1, 1), (1, 1)], constant_values=1
    )
    return np.vstack([np.hstack(list(row)) for row in framed.reshape(-1, columns, *framed.shape[1:])])


def threshold_for(wanted: float, measure: Callable[[float], float], low: float, high: float) -> float:
    """The highest threshold, to 1 in 1,000 of the range, at which a falling measure is still at least `wanted`."""
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if measure(middle) >= wanted else (low, middle)
    return low


def dictionary(lab: Lab) -> None:
    trained = lab.run("dictionary", "trained")
    print(f"dictionary: learned in {report(trained)['seconds']:.0f} s")
    unseen = [f"layers.image.{key}" for key in ("samples=[800, 1000]", "epochs=1", "shuffle=false")]
    unseen += [f"probes.{layer}={{type: record, layer: {layer}, every: sample}}" for layer in ("image", "error")]
    unseen += ["connections.dictionary.learn=none"]
    weights = trained / "dictionary.weights.npy"

    def untrained(threshold: float) -> Path:
        return lab.run("dictionary", "matched", *unseen, f"layers.code.threshold={threshold}")

    learned = lab.run("dictionary", "learned", *unseen, f"connections.dictionary.weights={weights}")
    active = column(learned, "activity", "l0").mean()
    runs = {
        "random": lab.run("dictionary", "random", *unseen),
        "random, matched": untrained(
            threshold_for(active, lambda t: column(untrained(t), "activity", "l0").mean(), 0, 4)
        ),
        "learned": learned,
    }
    images = np.load(learned / "image.npy")
    guesses = []
    for name, results in runs.items():
        errors = np.load(results / "error.npy")
        l0, l1 = (column(results, "activity", norm).mean() for norm in ("l0", "l1"))
        print(f"  {name:16} error {np.linalg.norm(errors) / np.linalg.norm(images):.3f}, active {l0:.0f}, l1 {l1:.0f}")
        guesses.append(images - errors)
    kernels = np.load(weights)[:, 0]
    kernels = 0.5 + kernels / (2 * np.abs(kernels).max((1, 2), keepdims=True))
    rows = [mosaic(0.5 + each[:9, :, :, 0] / 6, 9, 3) for each in (images, guesses[0], guesses[2])]
    lab.draw("dictionary.png", mosaic(kernels, 16, 6), *rows)


def readout_accuracy(rates: Array, labels: Array, train: int) -> float:
    """Of ridge regression, whose penalty is chosen by leaving out each training sample in turn."""
    x = (rates - rates[:train].mean(0)) / rates[:train].std()
    targets = np.eye(10)[labels[:train]]
    offsets = targets.mean(0)
    u, s, vt = np.linalg.svd(x[:train], full_matrices=False)

    def left_out_error(penalty: float) -> float:
        hat = u * (s**2 / (s**2 + penalty)) @ u.T + 1 / train
        return float((((targets - hat @ targets) / (1 - np.diag(hat))[:, None]) ** 2).sum())

    penalty = min(np.logspace(-1, 5, 13).tolist(), key=left_out_error)
    scores = x[train:] @ (vt.T * (s / (s**2 + penalty)) @ u.T @ (targets - offsets)) + offsets
    return float((scores.argmax(1) == labels[train:]).mean())


def stdp_seed(lab: Lab, seed: int) -> Array:
    """Returns the learned weights."""
    labels = np.load(ROOT / "params" / "fashion" / "labels.npy")
    trained = lab.run("stdp", "trained", f"simulation.seed={seed}")
    # Each image is shown alone: nothing learns or adapts, and nothing is left of the one before.
    frozen = [f"layers.image.{key}" for key in ("samples=null", "epochs=1", "shuffle=false")]
    frozen += [f"simulation.seed={seed}", "simulation.batch=50", "connections.fields.learn=none"]
    frozen += ["layers.cells.restart_on=image"]

    def rates(*assignments: str) -> Array:
        return np.array(np.load(lab.run("stdp", "frozen", *frozen, *assignments) / "rates.npy"))

    weights = trained / "fields.weights.npy"
    learned = rates(f"connections.fields.weights={weights}")
    threshold = threshold_for(learned.mean(), lambda t: rates(f"layers.cells.threshold={t}").mean(), -70, -40)
    print(f"stdp, seed {seed}: learned in {report(trained)['seconds']:.0f} s")
    for name, each in {"untrained": rates(f"layers.cells.threshold={threshold}"), "learned": learned}.items():
        print(f"  {name:10} {1000 * each.mean():.2f} Hz, {readout_accuracy(each, labels, 600):.1%} right")
    return np.array(np.load(weights))


def stdp(lab: Lab) -> None:
    images, labels = (np.load(ROOT / "params" / "fashion" / f"{name}.npy") for name in ("images", "labels"))
    print(
        f"stdp: the pixels themselves give {readout_accuracy(images.reshape(len(images), -1) / 255, labels, 600):.1%}"
    )
    fields, _, _ = (stdp_seed(lab, seed).reshape(-1, 28, 28) for seed in (1, 2, 3))
    lab.draw("stdp.png", mosaic(1 - fields / fields.max((1, 2), keepdims=True), 20, 1).repeat(2, 0).repeat(2, 1))


def balanced_sheet(lab: Lab) -> None:
    results = lab.run("balanced_sheet", "sheet")
    run = report(results)
    settled = round(500 / run["dt"])
    print(f"balanced sheet: {run['steps'] * run['dt'] / 1000:g} s in {run['seconds']:.0f} s")
    for layer in ("excitatory", "inhibitory"):
        hertz = 1000 * column(results, f"{layer}_rate", "rate")
        seconds = hertz[20:].reshape(-1, 20).mean(1)
        steps, _, neurons = np.load(results / f"{layer}_spikes.npy").T
        trains = [steps[(neurons == neuron) & (steps > settled)] for neuron in range(neurons.max() + 1)]
        cv = [np.diff(train).std() / np.diff(train).mean() for train in trains if len(train) > 10]
        print(f"  {layer}: {seconds.min():.1f} to {seconds.max():.1f} Hz in each second after the first")
        quartiles = np.percentile(cv, [25, 75]).round(2)
        print(f"    CV {np.mean(cv):.2f} over {len(cv)} of {len(trains)} neurons, with quartiles {quartiles}")
    steps, _, neurons = np.load(results / "excitatory_spikes.npy").T
    span = [run["steps"] - 2000 / run["dt"], run["steps"]]
    counts = np.histogram2d(neurons[neurons % 16 == 0] / 16, steps[neurons % 16 == 0], [256, 800], [[0, 256], span])[0]
    totals = np.histogram(steps, 800, (span[0], span[1]))[0]
    lab.draw("balanced_sheet.png", counts == 0, np.linspace(totals.max(), 0, 60)[:, None] > totals)


EXPERIMENTS = {each.__name__: each for each in (dictionary, stdp, balanced_sheet)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gsyn", default=str(ROOT / "build" / "gsyn"), help="the gsyn program")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--pictures", type=Path, default=Path("output"), help="the folder for the pictures")
    options = parser.parse_args()
    options.pictures.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            EXPERIMENTS[name](Lab([options.gsyn, "run"], Path(folder), options.pictures))


if __name__ == "__main__":
    main()
