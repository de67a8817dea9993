"""Draws docs/pictures/speed.svg from the tables that compare gsyn with a peer in docs/performance.md.

build-docs/tools/bin/python benchmarks/plot_speed.py    # scripts/docs makes that environment, with Matplotlib
"""

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
PICTURE = DOCS / "pictures/speed.svg"
TABLE = re.compile(r"(?:^\*\*(?P<title>.+)\*\*\n\n)?(?P<rows>(?:^\|.*\n)+)", re.MULTILINE)


@dataclass
class Bar:
    label: str
    speed: float  # the lower end of a range
    text: str


def plain(markdown: str) -> str:
    return re.sub(r"`|\[|\]\(.*?\)", "", markdown)


def read_comparisons(page: str) -> dict[str, list[Bar]]:
    """A comparison is a table with a bold title, whose last column is a ratio. Tables of one title are joined."""
    groups: dict[str, list[Bar]] = {}
    for table in TABLE.finditer(page):
        head, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in table["rows"].splitlines())
        if not table["title"]:
            if "Times as fast" in head:
                raise ValueError(f"the table of '{rows[0][0]}' needs a title that names the device and the peer")
            continue
        for label, *_, ratio in rows:
            if head[-1] == "Times as fast":
                bar = Bar(plain(label), float(ratio.split()[0]), ratio)
            elif head[-1] == "Times as long":
                bar = Bar(plain(label), 1 / float(ratio), f"{1 / float(ratio):.2f}")
            else:
                raise ValueError(f"the last column of '{table['title']}' is no ratio")
            groups.setdefault(plain(table["title"]), []).append(bar)
    return groups


def describe(groups: dict[str, list[Bar]]) -> str:
    return "\n".join(f"{title}. {bar.label}: {bar.text}" for title, bars in groups.items() for bar in bars)


def draw(groups: dict[str, list[Bar]]) -> None:
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "gsyn"})
    figure, panels = plt.subplots(1, 2, figsize=(10, 6.4), sharex=True)
    figure.subplots_adjust(left=0.24, right=0.99, bottom=0.08, top=0.94, wspace=0.9)
    half = sum(len(bars) + 1.5 for bars in groups.values()) / 2
    filled = [0.0, 0.0]
    for title, bars in groups.items():
        side = int(filled[0] >= half)
        panel, top = panels[side], filled[side]
        margin = {"transform": panel.get_yaxis_transform(), "va": "center"}
        panel.text(-0.8, top, title, weight="bold", bbox={"color": "white", "pad": 1}, **margin)
        for y, bar in enumerate(bars, 1):
            panel.barh(top + y, bar.speed, height=0.72, color="#0072b2" if bar.speed >= 1 else "#d55e00")
            panel.text(-0.02, top + y, bar.label, ha="right", **margin)
            panel.text(max(bar.speed, 1) + 0.15, top + y, bar.text, va="center")
        filled[side] += len(bars) + 1.5
    for panel in panels:
        panel.axvline(1, color="#444444", linewidth=0.8)
        panel.set(ylim=(max(filled) - 0.7, -0.8), yticks=[], xlabel="times as fast; the line at 1 is the peer")
        panel.margins(x=0.12)
        panel.spines[["left", "right", "top"]].set_visible(False)
    figure.suptitle("The speed of gsyn against its peers, in float32 unless marked", fontsize=12)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None, "Description": describe(groups)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="draw nothing, and fail if the picture has other figures")
    options = parser.parse_args()
    groups = read_comparisons((DOCS / "performance.md").read_text(encoding="utf-8"))
    if not options.check:
        draw(groups)
    elif ElementTree.parse(PICTURE).findtext(".//{http://purl.org/dc/elements/1.1/}description") != describe(groups):
        sys.exit(f"{PICTURE} does not show the figures of performance.md. Run: {sys.executable} {sys.argv[0]}")


if __name__ == "__main__":
    main()
