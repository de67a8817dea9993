"""Forked workers, and daemon threads at exit. Each case has an interpreter of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

START = """
import multiprocessing, os, signal, sys, threading, time
import gsyn
import numpy as np

def model(**more):
    return {
        "layers": {"x": {"type": "input", "shape": [512]}, "y": {"type": "integrator", "shape": [512]}},
        "connections": {"c": {"type": "dense", "pre": "x", "post": "y", "weights": np.ones((512, 512))}},
        **more,
    }

def fed(params, device="cpu", **options):
    sim = gsyn.Simulation(params, device=device, threads=2, **options)
    sim.feed("x", np.ones((1, 512)))
    return sim

def stepped(sim, steps=3):
    sim.step(steps)
    return sim.read("y").max() / 512

def convolved():
    return gsyn.ops.conv(np.ones((8, 32, 32, 8), np.float32), np.ones((8, 3, 3, 8), np.float32)).max()

def in_child(work):
    '''The child ends as a program does, with its destructors and the flushing of its files.'''
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            print(work())
        except RuntimeError as error:
            print(error)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

PROBES = {"y": {"type": "record", "layer": "y"}, "s": {"type": "stats", "layer": "y"}}
"""


def printed(script):
    command = [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", START + textwrap.dedent(script)]
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", "TMPDIR": os.getcwd()}
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, env=environment)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    assert not list(Path().glob("gsyn-*"))
    return result.stdout.splitlines()


def test_workers_compute_after_the_parent_has():
    assert printed("""
        def work(steps):
            return int(stepped(fed(model()), steps) + convolved())
        print(work(1))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, [2, 3]))
        print(work(4))
    """) == ["73", "[74, 75]", "76"]


def test_a_child_steps_its_own_copy():
    assert printed("""
        sim = fed(model())
        stepped(sim)
        in_child(lambda: stepped(sim, 5))
        print(stepped(sim), len(os.listdir(".")))
    """) == ["8.0", "6.0 0"]


def test_a_child_leaves_the_parents_folder_alone():
    lines = printed("""
        def contents():
            return {name: open("out/" + name, "rb").read() for name in os.listdir("out") if name != "arrays"}
        with fed(model(probes=PROBES), output="out") as sim:
            stepped(sim)
            before = contents()
            in_child(lambda: stepped(sim))
            in_child(lambda: sim.read("y").max() / 512)
            assert contents() == before
            in_child(sim.close)
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True).start()
            stepped(sim)
        os.system("cp -r out first")
        fed(model(probes=PROBES), output="out").close()  # The worker holds no lock.
    """)
    assert "belongs to its parent" in lines[0]
    assert lines[1] == "3.0"
    assert (np.load("first/y.npy")[:, 0, 0] / 512).tolist() == [1, 2, 3, 4, 5, 6]
    assert len(Path("first/s.csv").read_text().splitlines()) == 7


def test_a_child_lacks_the_threads_that_decode_images():
    Path("images").mkdir()
    for name in "abcd":
        Image.new("L", (2, 2), 255).save(f"images/{name}.png")
    lines = printed("""
        layers = {"x": {"type": "images", "shape": [2, 2, 1], "source": "images"}}
        sim = gsyn.Simulation({"layers": layers}, device="cpu")
        sim.step()
        in_child(sim.step)
    """)
    assert "lacks the threads" in lines[0]


def test_a_fork_while_other_threads_work():
    lines = printed("""
        sim, context = fed(model()), gsyn.ops.Context()
        def add():
            return gsyn.ops.pool(np.ones((8, 64, 64, 8), np.float32), 2, mode="sum", context=context).max()
        threading.Thread(target=sim.step, args=[10**12], daemon=True).start()
        threading.Thread(target=lambda: all(iter(add, None)), daemon=True).start()
        while not sim._lock.locked():
            time.sleep(0.01)
        in_child(sim.step)
        for _ in range(3):
            in_child(add)
    """)
    assert "in the middle of a call" in lines[0]
    assert lines[1:] == ["4.0"] * 3


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_child_is_told_that_it_has_no_gpu(device):
    *refusals, fallen_back, parents = printed("""
        import warnings
        sim, context = fed(model(), "cuda"), gsyn.ops.Context("cuda")
        for work in [sim.step, context.synchronize, lambda: gsyn.ops.Context("cuda"), lambda: fed(model(), "cuda")]:
            in_child(work)
        with warnings.catch_warnings(record=True) as caught:
            in_child(lambda: (fed(model(), "auto").device, len(caught)))
        print(stepped(sim))
    """)
    assert ["spawn" in line for line in refusals] == [True] * 4
    assert (fallen_back, parents) == ("('cpu', 1)", "3.0")


@pytest.mark.parametrize("count", [1, 10**12])
def test_the_exit_stops_a_daemon_thread_and_completes_its_folder(device, count):
    printed(f"""
        def work():
            with fed(model(probes=PROBES), "{device}", output="out") as sim:
                stepped(sim)
                started.set()
                while True:
                    sim.step({count})
        started = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        threading.Thread(target=lambda: all(iter(convolved, None)), daemon=True).start()
        started.wait()
        time.sleep(0.05)
    """)
    report = json.loads(Path("out/run.json").read_text())
    assert report["status"] == "done"
    assert len(np.load("out/y.npy")) == report["steps"] >= 3
