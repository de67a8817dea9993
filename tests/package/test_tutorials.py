"""Follows each page of docs/tutorials in an empty folder. The page a-b.md has its result checked by test_a_b."""

import os
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, ROOT, output_of

TUTORIALS = ROOT / "docs" / "tutorials"
BLOCK = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def statements_of(page):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        language, body = block[2], textwrap.dedent(block[4])
        if title := re.search(r'title="(.+?)"', block[3]):
            yield f"Path({title[1]!r}).parent.mkdir(parents=True, exist_ok=True)"
            yield f"Path({title[1]!r}).write_text({body!r})"
        elif language == "python":
            # A traceback then has the page's line numbers.
            placed = "\n" * text.count("\n", 0, block.start(4)) + body
            yield f"exec(compile({placed!r}, {str(page)!r}, 'exec'), names)"
        elif language == "sh":
            commands = re.sub(r"^pip install.*", "", body, flags=re.MULTILINE)
            yield f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {commands!r}], check=True)"
        elif language != "text":
            raise ValueError(f"{page.name}: a block of {language!r} is neither run nor saved")


def follow(page, then=""):
    """Returns what the page prints. Its files stay in the working folder, and the code `then` sees its variables.

    `python` blocks share one interpreter, each `sh` block has a bash of its own, a block with a title is saved as that
    file, and `text` blocks are what the reader should see.
    """
    start = ["import subprocess", "from pathlib import Path", "names = {'__name__': '__main__'}"]
    script = [*start, *statements_of(TUTORIALS / page), f"exec({textwrap.dedent(then)!r}, names)"]
    path = os.pathsep.join([str(Path(sys.executable).parent), str(PROGRAM.parent), os.environ["PATH"]])
    with tempfile.TemporaryFile("w+") as source:
        source.write("\n".join(script))
        source.seek(0)
        return output_of(sys.executable, "-u", "-", stdin=source, env=os.environ | {"PATH": path, "MPLBACKEND": "agg"})


def test_every_tutorial_has_a_check_of_its_result():
    unchecked = [page.name for page in TUTORIALS.glob("*.md") if f"test_{page.stem.replace('-', '_')}" not in globals()]
    assert unchecked == []


def test_a_page_is_followed_in_its_order_up_to_the_first_failure():
    page = Path("page.md").resolve()
    blocks = [
        '```yaml title="a/b.yaml"\nsaved\n```',
        "```python\nx = 1\nprint(x)\n```",
        "  ```sh\n  pip install nothing\n  cat a/b.yaml\n  ```",
        "```text\nshown\n```",
        "```python\nprint(x + 1)\n```",
    ]
    page.write_text("\n\n".join(blocks))
    assert follow(page, then="print(x + 2)") == "1\nsaved\n2\n3\n"
    page.write_text("```sh\nfalse\ntrue\n```")
    with pytest.raises(AssertionError, match="exit status 1"):
        follow(page)


def test_dictionary():
    follow("dictionary.md")
    images, dictionary = np.load("test.npy")[..., 0], np.load("learned/dictionary.weights.npy")[:, 0]

    def error_of(code):
        """Adds up the patterns at a stride of 2, on a canvas with a margin of 3."""
        canvas = np.zeros((8, 34, 34))
        for y, x in np.ndindex(14, 14):
            canvas[:, 2 * y : 2 * y + 8, 2 * x : 2 * x + 8] += np.tensordot(code[:, y, x], dictionary, 1)
        return images - canvas[:, 3:-3, 3:-3]

    np.testing.assert_allclose(np.linalg.norm(dictionary, axis=(1, 2)), 1, rtol=1e-5)
    np.testing.assert_allclose(images - np.load("recon.npy")[..., 0], error_of(np.load("code.npy")), atol=1e-4)
    random_error, random_code = np.load("before/error.npy"), np.load("before/code.npy")
    for code in (np.load("after/code.npy"), np.load("code.npy")):
        assert np.linalg.norm(error_of(code)) < min(0.21 * np.linalg.norm(images), np.linalg.norm(random_error) / 2)
        assert np.count_nonzero(code) < 0.55 * np.count_nonzero(random_code)


def izhikevich_spikes(steps, *, a=0.02, b=0.2, c=-65, d=8, current=0, noise=0, weights=((0,),)):
    """By Euler's method in steps of 0.1 ms, with noise of its own. Gives [steps, neurons]."""
    rng, weights = np.random.default_rng(0), np.asarray(weights)
    v = np.full(len(weights), -65.0)
    u, fired = b * v, np.zeros((steps, len(v)), bool)
    for step in range(steps):
        v = v + weights[fired[step - 11]].sum(0)
        drift = 0.04 * v**2 + 5 * v + 140 - u + current
        v, u = v + 0.1 * drift + noise * 0.1**0.5 * rng.normal(size=len(v)), u + 0.1 * a * (b * v - u)
        fired[step] = v >= 30
        v, u = np.where(fired[step], c, v), u + d * fired[step]
    return fired


def test_circuit():
    keep = """
        times = {f"{name}_{layer}": sim.spikes(f"spikes_{layer}").time
                 for name, sim in [("network", network), ("damped", damped)] for layer in "EI"}
        np.savez("kept.npz", single=single.spikes().time, e=e, i=i, **times)
    """
    printed = follow("circuit.md", then=keep)
    kept = np.load("kept.npz")
    assert all(
        shown in printed
        for shown in re.findall(r"```text\n(.*?)```", (TUTORIALS / "circuit.md").read_text(), re.DOTALL)
    )
    np.testing.assert_allclose(kept["single"], 0.1 * (1 + np.flatnonzero(izhikevich_spikes(3000, current=10))))

    def both(excitatory, inhibitory):
        return np.concatenate([np.broadcast_to(excitatory, 800), np.broadcast_to(inhibitory, 200)])

    e, i = kept["e"], kept["i"]
    fired = izhikevich_spikes(
        10000,
        a=both(0.02, 0.02 + 0.08 * i),
        b=both(0.2, 0.25 - 0.05 * i),
        c=both(-65 + 15 * e, -65),
        d=both(8 - 6 * e, 2),
        noise=both(5, 2),
        weights=both(2.3, -10)[:, None] * (np.random.default_rng(1).random((1000, 1000)) < 0.1),
    )
    assert len(kept["damped_E"]) == pytest.approx(fired[:, :800].sum(), rel=0.1)
    assert len(kept["damped_I"]) == pytest.approx(fired[:, 800:].sum(), rel=0.1)
    # Over one second, the number of a Fourier term is its frequency in Hz.
    rhythm, level = (abs(np.fft.rfft(np.histogram(kept[run], 200, (0, 1000))[0])) for run in ("network_E", "damped_E"))
    assert 8 <= 1 + rhythm[1:].argmax() <= 12
    assert rhythm[8:13].max() > 3 * level[8:13].max()
    assert "Spikes of I" in Path("circuit.html").read_text()


def test_own_data():
    follow("own-data.md")
    answers = np.genfromtxt("tested/right.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    folders = np.array([path.parent.name for path in sorted(Path("spots/test").glob("*/*.npy"))])
    assert sorted(answers["sample"]) == list(range(100))
    accuracy = np.mean(answers["answer_name"] == folders[answers["sample"]])
    assert accuracy > 0.85
    validation = np.genfromtxt("output/spots/validation.csv", delimiter=",", names=True)
    assert accuracy == pytest.approx(validation["accuracy"].max())


def test_pytorch():
    printed = follow("pytorch.md")
    assert "  gsyn: 0, 1, 2, 3, 4, 5, 6, 7, 9\n" in printed
    assert "PyTorch:" not in printed
    agreeing, *epochs, alone = map(float, re.findall(r"([\d.]+)%", printed))
    assert agreeing > 90
    assert len(epochs) == 4
    assert epochs[-1] > 70
    assert alone == pytest.approx(epochs[-1], abs=1)
    assert printed.count("times as fast") == 2
