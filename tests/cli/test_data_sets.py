"""Data sets as tonic, SpikingJelly and their makers leave them on disk, and equal shares and downsampling."""

import gzip
import io
import re
import shutil
import struct
import zipfile

import h5py
import numpy as np
import pytest
from conftest import ROOT
from event_files import (
    as_aedat2,
    as_columns,
    as_dat,
    as_evt3,
    as_nmnist,
    as_npy,
    as_npz,
    frames_of,
    random_events,
    saved,
    write_heidelberg,
)
from numpy.testing import assert_array_equal
from test_events import EVENTS, answers, model_of, save, shown

COUNTS = frames_of(EVENTS, 1000)
FRAMES = COUNTS.transpose(0, 3, 1, 2).astype("f8", order="C")
APART = {name: EVENTS[name] for name in "txyp"}


def model_with(source, batch=1, **keys):
    """Without a bin width, unless it is among the keys."""
    probes = {"frames": {"type": "record", "layer": "eye"}}
    return model_of(source, batch, probes) | {
        "layers": {"eye": {"type": "events", "shape": [6, 8, 2], "source": source} | keys}
    }


def shown_with(project, name, content, **keys):
    save(project, {name: content})
    project.write(model_with(name, **keys)).run()
    return project.array("frames")[:, 0]


def scored(project, model):
    model["probes"]["right"] = {"type": "accuracy", "layer": "eye"}
    project.write(model).run()
    return answers(project)


@pytest.mark.parametrize(
    "names", [["t", "x", "y", ("p", "on")], ["timestamp", "x", "y", "polarity"], [("t", "a"), *"xyp"]]
)
def test_fields_go_by_their_titles_and_the_makers_names(project, names):
    records = np.array(list(zip(*APART.values(), strict=True)), list(zip(names, ["u8", "u2", "u2", "?"], strict=True)))
    assert_array_equal(shown(project, "a.npy", saved(records)), COUNTS)


@pytest.mark.parametrize(
    ("fields", "shape", "axes"), [("tx", [8], (1, 3)), ("txp", [8, 2], (1,)), ("txy", [6, 8, 1], (3,))]
)
def test_events_without_y_or_p(project, fields, shape, axes):
    content = as_npy(EVENTS, [(name, "i4") for name in fields])
    assert_array_equal(shown(project, "a.npy", content, shape=shape), COUNTS.sum(axes).reshape(-1, *shape))
    assert "need a layer" in project.refusal("--set", "layers.eye.shape=[6, 8, 2]")


def test_a_row_of_binary_events_is_split_among_ranks(project):
    save(project, {"a.npy": as_npy(EVENTS[::9], [(name, "i4") for name in "txp"])})
    project.write(model_of("a.npy", shape=[8, 2], binary=True)).run("--split", "x=2")
    assert_array_equal(project.array("frames")[:, 0], frames_of(EVENTS[::9], 1000).any(1))


@pytest.mark.parametrize(("unit", "factor"), [("s", 1e6), ("ms", 1e3)])
def test_times_with_fractions_keep_their_microsecond(project, unit, factor):
    events = random_events(1, 3000, 400, start=1000)
    content = as_npz(**{name: events[name] for name in "xyp"}, t=events["t"] / factor)
    assert_array_equal(shown(project, "a.npz", content, time_unit=unit, bin_width=1), frames_of(events, 1))
    assert "or the key time_unit" in project.write(model_of("a.npz")).refusal()


def test_whole_times_take_a_unit_too(project):
    assert_array_equal(shown(project, "a.npy", as_npy(EVENTS), time_unit="ms", bin_width=10**6), COUNTS)


@pytest.mark.parametrize(("order", "dtype"), [("C", "i4"), ("F", ">f8")])
def test_plain_arrays_need_their_columns_named(project, order, dtype):
    content = saved(np.array(as_columns(EVENTS, "txxyp", dtype), order=order))
    assert_array_equal(shown(project, "a.npy", content, columns="tx_yp"), COUNTS)
    assert "expected [events, 4]" in project.refusal("--set", "layers.eye.columns=txyp")


def test_tonics_gestures_are_labelled_by_their_file_names(project):
    names = ["user01_led/0", "user01_led/10", "user01_led/2", "user02_fluorescent_led/2"]
    films = [random_events(i, 500, 4000) for i in range(4)]
    for name, events in zip(names, films, strict=True):
        save(project, {f"set/{name}.npy": saved(as_columns(events, "xypt") / [1, 1, 1, 1000])})
    assert [row["label"] for row in scored(project, model_of("set", 4, origin=0))] == ["0", "10", "2", "2"]
    assert_array_equal(project.array("frames"), np.stack([frames_of(events, 1000, 0) for events in films], 1))
    rows = scored(project, model_of("set", labels_from="folders"))
    assert [row["label_name"] for row in rows] == [name.split("/")[0] for name in names]


def test_any_files_may_be_named_by_their_labels(project):
    save(project, {"set/a/3.npy": as_npy(EVENTS), "set/b/1.npy": as_npy(EVENTS)})
    assert [row["label"] for row in scored(project, model_of("set", labels_from="file_names"))] == ["3", "1"]
    save(project, {"set/b/x.npy": as_npy(EVENTS)})
    assert "x.npy' is not named by its label" in project.refusal()


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_spikingjellys_events(project, write):
    events = random_events(2, 30_000, 5000)
    content = as_npz(write, t=events["t"], x=events["x"].astype("u1"), y=events["y"], p=events["p"] > 0, label=3)
    assert_array_equal(shown(project, "a.npz", content), frames_of(events, 1000))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_with_wide_fields_and_a_comment(project, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    events = random_events(3, 100_000, 5000)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        archive.comment = b"a comment" * 1000
        for name in "txyp":
            archive.writestr(f"{name}.npy", saved(events[name]))
    assert b"PK\6\6" in content.getvalue()
    assert_array_equal(shown(project, "a.npz", content.getvalue()), frames_of(events, 1000))


def test_spikingjellys_frames(project):
    content = as_npz(frames=FRAMES)
    assert_array_equal(shown_with(project, "a.npz", content), COUNTS)
    assert_array_equal(shown_with(project, "a.npz", as_npz(frames=np.asfortranarray(FRAMES, "u2"))), COUNTS)
    assert_array_equal(shown_with(project, "a.npz", content, binary=True, frames=4, trim=True), COUNTS[:4] > 0)
    pooled = COUNTS.reshape(-1, 3, 2, 2, 4, 2).sum((2, 4, 5))[..., None]
    assert_array_equal(shown_with(project, "a.npz", content, shape=[3, 2, 1], sensor=[6, 8]), pooled)
    assert_array_equal(shown_with(project, "a.npz", as_npz(frames=FRAMES[:, 0, 0]), shape=[8]), FRAMES[:, 0, 0])


@pytest.mark.parametrize("keys", [{}, {"type": "input", "sequence": True}])
def test_frames_in_class_folders_last_as_long_as_the_longest(project, keys):
    save(project, {"set/cat/a_3.npz": as_npz(frames=FRAMES[:3]), "set/dog/a_5.npz": as_npz(frames=FRAMES[:5] * 0)})
    assert [row["label_name"] for row in scored(project, model_with("set", 2, **keys))] == ["cat", "dog"]
    expected = np.zeros((5, 2, 6, 8, 2))
    expected[:3, 0] = COUNTS[:3]
    assert_array_equal(project.array("frames"), expected)


@pytest.mark.parametrize("trim", [False, True])
@pytest.mark.parametrize(("split_by", "count"), [("time", 2000), ("time", 1), ("number", 2000), ("number", 3)])
def test_equal_shares_leave_their_remainder_to_the_last_frame(project, split_by, count, trim):
    events = np.random.default_rng(0).permutation(EVENTS[:count])
    places = events["t"] - events["t"].min() if split_by == "time" else np.arange(count)
    width = max((places.max() if split_by == "time" else count) // 7, 1)
    bins = events.copy()
    bins["t"] = places // width if trim else np.minimum(places // width, 6)
    found = shown_with(project, "a.npy", as_npy(events), frames=7, split_by=split_by, trim=trim)
    assert_array_equal(found, frames_of(bins, 1, 0, 7))
    assert found.sum() == count or trim


def test_each_recording_has_its_own_bins(project):
    slow = EVENTS.copy()
    slow["t"] *= 1000
    slow["t"][-1], quick = 32_000_000, EVENTS.copy()
    quick["t"][-1] = 32_000
    save(project, {"set/a.npy": as_npy(quick), "set/b.npy": as_npy(slow), "set/c.npy": as_npy(EVENTS[:0])})
    project.write(model_with("set", 3, frames=4, split_by="time", origin=0, trim=True)).run()
    expected = frames_of(quick, 8000, 0, 4)
    assert_array_equal(project.array("frames"), np.stack([expected, expected, 0 * expected], 1))


def test_downsampling(project):
    events = random_events(3, 5000, 3000, height=18, width=21)
    smaller = events.copy()
    smaller["y"], smaller["x"] = events["y"] // 3, events["x"] * 8 // 21
    assert_array_equal(shown(project, "a.npy", as_npy(events), sensor=[18, 21]), frames_of(smaller, 1000))
    assert "expected x from 0 to 19 and y from 0 to 17" in project.refusal("--set", "layers.eye.sensor=[18, 20]")


def with_member(name, content):
    file = io.BytesIO(as_npz(**{key: APART[key] for key in "xyp"}))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_labels_with_more_bits_than_bytes_are_refused(project):
    path = project.folder / "a.h5"
    write_heidelberg(path, [np.zeros(1, "f2")], [np.zeros(1, "u2")], np.zeros(1, "u4"))
    stored_type = struct.pack("<BxxxIHH", 0x10, 4, 0, 32)
    assert path.read_bytes().count(stored_type) == 1
    path.write_bytes(path.read_bytes().replace(stored_type, stored_type[:-2] + struct.pack("<H", 250)))
    message = project.write(model_with("a.h5", shape=[700], bin_width=1000)).refusal()
    assert "a.h5" in message
    assert "'/labels': it is damaged" in message


def stating(content, size):
    """The same archive, whose last member claims so many bytes."""
    entry = content.rindex(b"PK\1\2")
    return content[: entry + 24] + struct.pack("<I", size) + content[entry + 28 :]


STORED = as_npz(np.savez, **APART)
WIDTH = {"bin_width": 1000}
BAD_FILES = {
    "event 0 has t = nan": ("a.npy", saved(np.array([[0, 0, np.nan, 0]])), WIDTH | {"columns": "xytp"}),
    "event 0 has x = 0.5": ("a.npy", saved(np.array([[0.5, 0, 0, 0]])), WIDTH | {"columns": "xytp"}),
    "check time_unit": ("a.npy", saved(np.array([[0, 0, 2**62, 0]])), WIDTH | {"columns": "xytp", "time_unit": "s"}),
    "has named fields": ("a.npy", as_npy(EVENTS), WIDTH | {"columns": "xytp"}),
    "is cut off, or no zip archive": ("a.npz", STORED[:-30], WIDTH),
    "has a wrong checksum": ("a.npz", STORED[:1000] + b"\1" + STORED[1001:], WIDTH),
    "states more bytes than the archive can hold": ("a.npz", stating(STORED, 2**31), WIDTH),
    "its array 't' is cut off": ("a.npz", with_member("t.npy", saved(EVENTS["t"])[:-8]), WIDTH),
    "has more bytes than its shape needs": ("a.npz", with_member("t.npy", saved(EVENTS["t"]) + b"1"), WIDTH),
    "an array 't' of shape [1999]": ("a.npz", with_member("t.npy", saved(EVENTS["t"][1:])), WIDTH),
    "holds Python objects": ("a.npz", with_member("t.npy", saved(np.array([{}]))), WIDTH),
    "no field 'x', only 'arr'": ("a.npz", as_npz(arr=[1]), WIDTH),
    "holds frames, and no events": ("a.npz", as_npz(frames=FRAMES), WIDTH),
    "has no array 'frames'": ("a.npz", STORED, {}),
    "expected [frames, 2, 6, 8]": ("a.npz", as_npz(frames=COUNTS), {}),
    "has 30 frames, expected at most 4": ("a.npz", as_npz(frames=FRAMES), {"frames": 4}),
    "expected counts of events": ("a.npz", as_npz(frames=-FRAMES), {}),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_array_is_refused(project, words):
    name, content, keys = BAD_FILES[words]
    save(project, {name: content})
    message = project.write(model_with(name, **keys)).refusal()
    assert words in message
    assert f"{name}'" in message


def test_a_small_archive_cannot_fill_the_memory(project):
    save(project, {"a.npz": as_npz(**dict.fromkeys("xt", np.zeros(2**24 + 1, "u1")))})
    assert f"a.npz' unpacks to more than {2**24} events" in project.write(model_of("a.npz", shape=[8])).refusal()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "bin_width: this key is missing"),
        ({"frames": 4}, "or else frames and split_by"),
        ({"split_by": "time"}, "frames: this key is missing"),
        ({"split_by": "number", "frames": 4, "origin": 0}, "does not look at times"),
        ({"type": "input", "source": ".", "sequence": True}, "events need a layer of type events"),
        ({"type": "input", "source": "."}, "needs sequence: true"),
    ],
)
def test_events_need_their_bins(project, keys, words):
    save(project, {"a.npy": as_npy(EVENTS)})
    assert words in project.write(model_with(**{"source": "a.npy"} | keys)).refusal()


def spoken(path, seed=0, samples=6, **options):
    """Synthetic samples in SHD's layout, whose label says which half of 20 channels spikes. Gives their frames."""
    random = np.random.default_rng(seed)
    labels = np.arange(samples, dtype="u2") % 2
    times = [np.sort(random.random(0 if i == 4 else 50 + i)).astype("f2") for i in range(samples)]
    units = [
        (random.integers(10, size=len(row)) + 10 * label).astype("u2") for row, label in zip(times, labels, strict=True)
    ]
    write_heidelberg(path, times, units, labels, ["zero", "null"], **options)
    counts = np.zeros((samples, 9, 20), np.float32)
    for i in range(samples):
        np.add.at(counts[i], ((times[i].astype("f8") * 8).astype(int), units[i]), 1)
    return counts


HEARING = {"shape": [20], "bin_width": 125_000, "origin": 0, "frames": 9}


@pytest.mark.parametrize("name", ["shd.h5", "shd.h5.gz"])
def test_heidelberg_files_have_many_samples_and_their_labels(project, name):
    counts = spoken(project.folder / "shd.h5", **({"chunks": (4,), "compression": "gzip"} if name == "shd.h5" else {}))
    save(project, {"shd.h5.gz": gzip.compress((project.folder / "shd.h5").read_bytes())})
    rows = scored(project, model_with(name, 6, **HEARING, shuffle=True))
    order = [int(row["sample"]) for row in rows]
    assert order != sorted(order)
    assert [row["label_name"] for row in rows] == [["zero", "null"][sample % 2] for sample in order]
    assert_array_equal(project.array("frames"), counts[order].swapaxes(0, 1))
    project.write(model_with(name, 6, **HEARING | {"shape": [4], "sensor": [20]})).run()
    assert_array_equal(project.array("frames"), counts.reshape(6, 9, 4, 5).sum(3).swapaxes(0, 1))


def test_a_packed_file_is_unpacked_in_tmpdir(project, monkeypatch):
    counts = spoken(project.folder / "shd.h5")
    save(project, {"shd.h5.gz": gzip.compress((project.folder / "shd.h5").read_bytes())})
    scratch = project.folder / "scratch"
    monkeypatch.setenv("TMPDIR", str(scratch))
    refused = project.write(model_with("shd.h5.gz", 6, **HEARING)).attempt()
    assert refused.returncode != 0
    assert f"temporary file in '{scratch}'" in refused.stderr
    scratch.mkdir()
    project.run()
    assert_array_equal(project.array("frames"), counts.swapaxes(0, 1))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("options", [{"userblock_size": 1024}, {"libver": "latest"}])
def test_whole_times_in_hdf5_keep_their_unit(project, options):
    with h5py.File(project.folder / "a.hdf5", "w", **options) as file:
        for name, field, dtype in [("times", "t", "i8"), ("units", "x", "u1")]:
            file.create_dataset(f"spikes/{name}", 1, h5py.vlen_dtype(dtype))[0] = EVENTS[field]
    project.write(model_of("a.hdf5", shape=[8])).run()
    assert_array_equal(project.array("frames")[:, 0], COUNTS.sum((1, 3)))


def test_a_training_reads_hdf5_while_it_writes_checkpoints(project):
    spoken(project.folder / "train.h5", 1, 40)
    spoken(project.folder / "test.h5", 2, 4)
    layers = {
        "ear": {"type": "events", "source": "train.h5", "shuffle": True, "epochs": 3} | HEARING,
        "score": {"type": "integrator", "shape": [2], "restart_on": "ear"},
    }
    model = {
        "simulation": {"batch": 4},
        "layers": layers,
        "connections": {"read": {"type": "dense", "pre": "ear", "post": "score", "weights": 0}},
        "training": {
            "loss": {"type": "cross_entropy", "layer": "score"},
            "optimiser": {"type": "adam", "rate": 0.01},
            "validation": {"source": "test.h5"},
        },
        "checkpoint": {"every": 9},
    }
    project.write(model).train("--threads", 3)
    assert np.genfromtxt(project.output / "validation.csv", delimiter=",", names=True)["accuracy"][-1] == 1
    curve = (project.output / "training.csv").read_text()
    shutil.rmtree(project.output)
    project.train("--threads", 3, "--steps", 117)
    project.train("--threads", 3, "--resume")
    assert (project.output / "training.csv").read_text() == curve


def replace(name, value):
    def change(path):
        with h5py.File(path, "r+") as file:
            del file[name]
            file[name] = value

    return change


def state_lengths(length, *names):
    def change(path):
        with h5py.File(path) as file:
            offsets = [file["spikes"][name].id.get_offset() for name in names]
        with path.open("r+b") as file:
            for offset in offsets:
                file.seek(offset + 16)
                file.write(struct.pack("<I", length))

    return change


def declare_many_rows(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("spikes/times", 2**40, h5py.vlen_dtype("f2"), chunks=(4,))


DAMAGE = {
    "no HDF5 file, or it is cut off": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "expected the arrays spikes/times and spikes/units": replace("spikes/units", np.zeros((6, 3))),
    "each with a row of varying length": replace("spikes/times", h5py.ExternalLink("other.h5", "spikes/times")),
    "expected 6 numbers in labels": replace("labels", [0, 1]),
    "sample 0 has the label -1": replace("labels", [-1] * 6),
    "sample 1: found 3 times and 51 units": state_lengths(3, "times"),
    f"lacks a row of {2**32 - 1} numbers": state_lengths(2**32 - 1, "times", "units"),
    "sample 1: the file is damaged": state_lengths(3, "times", "units"),
    "sample 0: the file is damaged": lambda path: path.write_bytes(path.read_bytes().replace(b"GCOL", b"GCOX")),
    f"states {2**40} rows": declare_many_rows,
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_bad_heidelberg_file_is_refused(project, words):
    for name in ("shd.h5", "other.h5"):
        spoken(project.folder / name)
    DAMAGE[words](project.folder / "shd.h5")
    message = project.write(model_with("shd.h5", **HEARING)).refusal()
    assert words in message
    assert "shd.h5'" in message
    assert "HDF5-DIAG" not in message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shape": [10]}, "shd.h5', sample 1: event 0 (x = 1"),
        ({"shape": [20, 2]}, "have no polarity"),
        ({"order": "numbers"}, "this key is for a folder"),
        ({"source": "."}, "name it as the source"),
    ],
)
def test_keys_that_do_not_fit_a_heidelberg_file(project, keys, words):
    spoken(project.folder / "shd.h5")
    assert words in project.write(model_with(**{"source": "shd.h5"} | HEARING | keys)).refusal()


@pytest.mark.parametrize(("split_by", "bins"), [("time", "n_time_bins"), ("number", "n_event_bins")])
def test_tonic_gives_the_same_shares_and_downsampling(project, split_by, bins):
    transforms = pytest.importorskip("tonic").transforms
    events = random_events(4, 20_003, 300_000, start=777, height=128, width=128)
    smaller = transforms.Downsample(sensor_size=(128, 128, 2), target_size=(48, 40))(events)
    expected = transforms.ToFrame((48, 40, 2), **{bins: 16})(smaller).transpose(0, 2, 3, 1)
    keys = {"shape": [40, 48, 2], "sensor": [128, 128], "frames": 16, "split_by": split_by, "trim": True}
    assert_array_equal(shown_with(project, "a.npy", as_npy(events), **keys), expected)


def test_the_recipes_of_the_docs_train_on_synthetic_files(project):
    pages = [(ROOT / "docs" / page).read_text() for page in ("guides/events.md", "tutorials/own-data.md")]
    recipes = re.findall(r"^\w+: (\{type: events, source: [^}]*\})", "".join(pages), re.MULTILINE)
    assert len(recipes) == 11
    events = random_events(0, 300, 50_000, height=100, width=120)
    spoken(project.folder / "shd.h5")
    files = {
        "shd_train.h5.gz": gzip.compress((project.folder / "shd.h5").read_bytes()),
        "DVSGesture/ibmGestureTrain/user01_led/1.npy": saved(as_columns(events, "xypt") / [1, 1, 1, 1000]),
        "frames_number_16_split_by_number/train/1/a.npz": as_npz(frames=np.ones((16, 2, 128, 128), "u1")),
        "events_np/train/1/a.npz": as_npz(**{name: events[name] for name in "txyp"}),
        "CIFAR10DVS/cat/a.aedat": as_aedat2(events),
        "Caltech101/ant/a.bin": as_nmnist(events),
        "n-cars_train/cars/a_td.dat": as_dat(events),
        "street.raw": as_evt3(events),
        "recordings/0/a.npy": saved(as_columns(events, "txyp") / [1e6, 1, 1, 1]),
    }
    save(project, files)
    for recipe in recipes:
        labels = ", labels: labels.npy" if "street.raw" in recipe else ""
        model = f"""
        layers:
          eye: {" ".join(recipe.replace("epochs: 20", "epochs: 1").split())}
          score: {{type: integrator, shape: [2], restart_on: eye}}
        connections: {{read: {{type: dense, pre: eye, post: score, weights: 0}}}}
        training: {{loss: {{type: cross_entropy, layer: score{labels}}}, optimiser: {{type: sgd, rate: 0.1}}}}
        """
        shutil.rmtree(project.output, ignore_errors=True)
        project.write(model, labels=[0]).train()
        assert project.array("read.weights").any(), recipe
