"""Plots the time of the `conv` delivery against its activity, from the JSON of side_by_side.py.

python3 benchmarks/plot_activity.py results.json docs/pictures/activity.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import NullFormatter

STYLES = {
    "cudnn": {"color": "#777777"},
    "native": {"color": "#0072b2"},
    "events": {"color": "#d55e00"},
    "auto": {"color": "black", "linestyle": "none", "marker": "o", "fillstyle": "none"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    conv = json.loads(options.results.read_text())["conv"]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gsyn"})
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for panel, coding, title in zip(panels, ["bits", "reals"], ["Spikes", "Real values"], strict=True):
        for route, style in STYLES.items():
            times = conv["microseconds"][f"{'reals' if route == 'cudnn' else coding}/{route}"]
            panel.loglog([float(percent) for percent in times], list(times.values()), label=route, **style)
        panel.set(title=title, xlabel="Active inputs (%)")
        panel.set_yticks([20, 50, 100, 200, 500, 1000, 2000])
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("µs a delivery")
    panels[0].legend()
    figure.suptitle(f"3×3 convolution, 128 to 128 features, 16×64×64 cells, float32, {conv['card']}", fontsize=10)
    figure.savefig(options.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
