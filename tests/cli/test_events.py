"""Event-camera input against frames that NumPy counts, and the labels that class folders give."""

import csv
import json
import shutil
import struct

import numpy as np
import pytest
from conftest import SANITIZED, call
from event_files import (
    AEDAT_HEADER,
    PLAIN,
    as_aedat,
    as_nmnist,
    as_npy,
    clock_reset,
    frames_of,
    packet,
    polarities,
    random_events,
    saved,
)
from numpy.testing import assert_array_equal

EVENTS = random_events(0, 2000, 30_000, start=1234)
WRITERS = {"npy": as_npy, "bin": as_nmnist, "aedat": as_aedat}


def save(project, files):
    for name, content in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_bytes(content)


def model_of(source, batch=1, probes=None, **keys):
    return {
        "simulation": {"batch": batch},
        "layers": {"eye": {"type": "events", "shape": [6, 8, 2], "source": source, "bin_width": 1000} | keys},
        "probes": probes or {"frames": {"type": "record", "layer": "eye"}},
    }


def shown(project, name, content, **keys):
    save(project, {name: content})
    project.write(model_of(name, **keys)).run()
    return project.array("frames")[:, 0]


def changed(number, **fields):
    events = EVENTS.copy()
    for name, value in fields.items():
        events[name][number] = value
    return events


RECORD_TYPES = {
    "tonic": [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")],
    "floats": [("x", "f2"), ("y", ">f4"), ("t", "f8"), ("p", "f4")],
    "unsigned": [("t", "u8"), ("p", "u1"), ("y", "u4"), ("x", "u2")],
    "big-endian": [("p", ">i2"), ("y", ">u8"), ("t", ">i4"), ("x", "i1")],
    "aligned": np.dtype([("p", "?"), ("t", "u4"), ("x", "u1"), ("y", "i8")], align=True),
    "offsets": {"names": list("xytp"), "formats": ["u2", "u2", "i8", "i1"], "offsets": [2, 6, 16, 25], "itemsize": 300},
    "other fields": [
        ('it\'s "so"', "U3"),
        (("Time", "t"), "i8"),
        ("flow", "f4", (2, 3)),
        ("y", "u1"),
        ("pose", [("x", "f8"), ("when", "M8[us]"), ("tag", "S5")], (2,)),
        ("x", "u1"),
        ("Δ", "c8"),
        ("p", "i1"),
    ],
}


@pytest.mark.parametrize("name", RECORD_TYPES)
def test_records_of_any_layout(project, name):
    content = as_npy(EVENTS, RECORD_TYPES[name], (3, 0) if name == "other fields" else None)
    assert_array_equal(shown(project, "a.npy", content), frames_of(EVENTS, 1000))


@pytest.mark.parametrize("overflows", [False, True])
def test_nmnist(project, overflows):
    events = random_events(1, 15_000, 2**23)
    found = shown(project, "a.BIN", as_nmnist(events, overflows), bin_width=100_000, origin=0)
    assert_array_equal(found, frames_of(events, 100_000, 0))


def test_aedat_has_only_its_valid_polarity_events(project):
    events = random_events(2, 9000, 20_000, start=3 * 2**31 - 9000)
    others = [
        packet(2, bytes(range(100)) * 700, size=70_000),
        packet(0, struct.pack("<2I", 1, 0)),
        packet(1, polarities(EVENTS[:3], valid=0) + polarities(EVENTS[:2]), spare=2),
        packet(1, b""),
    ]
    content = as_aedat(events, between=b"".join(others)).replace(AEDAT_HEADER, AEDAT_HEADER + clock_reset())
    assert_array_equal(shown(project, "a.aedat", content), frames_of(events, 1000))


@pytest.mark.parametrize("origin", [2**62 + 1, -(2**63), -15_001])
def test_times_have_64_bits_and_bins_include_only_their_start(project, origin):
    events = random_events(3, 500, 30, height=1, width=1)
    events["t"] = origin + events["t"] * 1000 + np.tile([0, 999], 250)
    assert_array_equal(shown(project, "a.npy", as_npy(events), origin=origin), frames_of(events, 1000, origin))


def test_times_may_span_the_whole_range(project):
    events = np.array([(0, 0, 2**63 - 1, 0), (1, 0, -(2**63), 1), (2, 0, 0, 1)], PLAIN)
    assert_array_equal(shown(project, "a.npy", as_npy(events), bin_width=2**62), frames_of(events, 2**62))


@pytest.mark.parametrize("count", [10, 2000])
def test_the_order_of_events_does_not_matter(project, count):
    events = np.random.default_rng(0).permutation(EVENTS)[:count]
    assert events["t"][0] > events["t"].min()
    assert_array_equal(shown(project, "a.npy", as_npy(events)), frames_of(events, 1000))


def test_what_a_frame_shows(project):
    signed = EVENTS.copy()
    signed["p"] = 2 * signed["p"] - 1
    content, counts = as_npy(signed), frames_of(EVENTS, 1000)
    merged = counts.sum(-1, keepdims=True)
    assert counts.max() > 1
    assert_array_equal(shown(project, "a.npy", content, hold=3, scale=0.5), np.repeat(counts, 3, 0) / 2)
    assert_array_equal(shown(project, "a.npy", content, shape=[6, 8, 1]), merged)
    assert_array_equal(shown(project, "a.npy", content, shape=[6, 8, 1], binary=True), merged > 0)
    levelled = shown(project, "a.npy", content, normalise="mean")
    np.testing.assert_allclose(levelled, counts - counts.mean((1, 2, 3), keepdims=True), atol=1e-6)


def test_events_outside_the_frames_need_trim(project):
    found = shown(project, "a.npy", as_npy(EVENTS), origin=5000, frames=7, trim=True)
    assert_array_equal(found, frames_of(EVENTS, 1000, 5000, 7))
    untrimmed = ["--set", "layers.eye.trim=false"]
    assert "comes before the origin, 5000" in project.refusal(*untrimmed)
    message = project.refusal(*untrimmed, "--set", "layers.eye.origin=0")
    assert f"event {np.searchsorted(EVENTS['t'], 7000)} (" in message
    assert "lies 7 bins after the origin, 0, and frames is 7" in message


@pytest.fixture
def recordings(project):
    """Five of different lengths and formats, and one without events. Gives the frames of each."""
    films = [random_events(i, 300, duration) for i, duration in enumerate([4000, 9000, 1000, 6000, 7500])]
    films.insert(3, films[0][:0])
    for i, (events, ending) in enumerate(zip(films, [*WRITERS, *WRITERS], strict=True)):
        save(project, {f"set/{i}.{ending}": WRITERS[ending](events)})
    save(project, {"set/notes.txt": b"notes", "set/._0.npy": b"a resource fork"})
    return np.array([frames_of(events, 1000, 0, 9) for events in films])


@pytest.mark.parametrize("split", [None, "y=2", "batch=2,x=2"])
def test_batches_are_as_long_as_the_longest_recording(on_each_device, recordings, split):
    project = on_each_device.write(model_of("set", batch=4, origin=0, hold=2))
    result = project.run(*(["--split", split] if split else []))
    assert "1 of the 6 recordings have no event to show" in result.stderr
    batches = np.concatenate([recordings, np.zeros_like(recordings[:2])]).reshape(2, 4, 9, 6, 8, 2)
    assert_array_equal(project.array("frames"), np.repeat(batches.swapaxes(1, 2).reshape(18, 4, 6, 8, 2), 2, 0))


def test_the_resolved_params_run_again(project, recordings):
    project.write(model_of("set", origin=0, samples=[2, 5])).run()
    assert call("run", project.output / "resolved.yaml", "--output", project.folder / "again").returncode == 0
    assert_array_equal(np.load(project.folder / "again/frames.npy")[:, 0], np.concatenate(recordings[2:5, :6]))


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps freed memory")
def test_memory_does_not_grow_with_the_data_set(project):
    save(project, {"one.npy": as_npy(random_events(0, 200_000, 4000), RECORD_TYPES["tonic"]), "set/notes.txt": b""})
    for i in range(100):
        (project.folder / f"set/{i}.npy").symlink_to("../one.npy")
    project.write(model_of("set"))
    peaks = []
    for stop in (10, 100):
        options = ["--device", "cpu", "--threads", 2, "--set", f"layers.eye.samples=[0, {stop}]"]
        peaks.append(json.loads(call("bench", project.model, "--json", *options).stdout)["peak_host_bytes"])
    assert peaks[1] - peaks[0] < 30e6


def classes(project, folders, **keys):
    """A recording for each folder, in which the neuron of its place in the list is the most active."""
    for i, folder in enumerate(folders):
        events = np.array([(i, 0, 0, 1), (i, 0, 2500, 1)], PLAIN)
        save(project, {f"set/{folder}/{i}.npy": as_npy(events)})
    probes = {"right": {"type": "accuracy", "layer": "eye"}}
    return project.write(model_of("set", batch=2, probes=probes, shape=[1, 11, 1], **keys))


def answers(project):
    with (project.output / "right.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_numbered_folders_may_count_in_their_sorted_order(project):
    names = ["0", "1", "10", "2"]
    assert "order: numbers or order: bytes" in classes(project, names, labels_from="sorted_folders").refusal()
    assert "4 of 4 correct" in classes(project, names, labels_from="sorted_folders", order="bytes").run().stdout
    assert [(row["label"], row["label_name"]) for row in answers(project)] == list(zip("0123", names, strict=True))


@pytest.mark.parametrize(("trained", "is_fair"), [(2, False), (3, True)])
def test_a_validation_of_an_untrained_class_is_warned_of(project, trained, is_fair):
    save(project, {f"set/{name}.npy": as_npy(EVENTS) for name in ["a/0", "a/1", "b/0", "b/1"]})
    model = model_of("set", samples=[0, trained]) | {"probes": {}}
    model["layers"]["score"] = {"type": "integrator", "shape": [2], "restart_on": "eye"}
    model["connections"] = {"read": {"type": "dense", "pre": "eye", "post": "score", "weights": 0}}
    model["training"] = {
        "loss": {"type": "cross_entropy", "layer": "score"},
        "optimiser": {"type": "sgd", "rate": 0.01},
        "validation": {"samples": [3, 4]},
    }
    assert ("the class 1, which the training never sees" in project.write(model).train().stderr) != is_fair


def test_numbered_folders_are_their_labels(project):
    assert "2 of 3 correct" in classes(project, ["0", "10/deeper", "02"]).run().stdout
    assert (project.output / "right.csv").read_text().splitlines() == [
        "step,time,batch,sample,label,answer",
        "3,3,0,0,0,0",
        "3,3,1,1,2,2",
        "6,6,0,2,10,1",
    ]
    assert "found 10 neurons, which count from 0, and the input 'eye' has the class 10" in project.refusal(
        "--set", "layers.eye.shape=[1, 10, 1]"
    )
    shutil.copytree(project.folder / "set/02", project.folder / "set/2")
    assert "has the folders '02' and '2'" in project.refusal()


def test_named_folders_count_in_order_and_stay_text(project):
    names = [" =1", "'a", "+1", "-1", "=1+1", "@a", 'a,"b";c', "b\t=1", "b-2", "＝1"]
    classes(project, names, shuffle=True, epochs=2)
    (project.folder / "set/.hidden").mkdir()
    assert "20 of 20 correct" in project.run().stdout
    rows = answers(project)
    assert [int(row["sample"]) for row in rows[:10]] != list(range(10))
    texts = [name if name[0] in "ab" else "'" + name for name in names]
    assert {(int(row["label"]), row["label_name"], row["answer_name"]) for row in rows} == set(
        zip(range(10), texts, texts, strict=True)
    )
    assert '"b\t=1"' in (project.output / "right.csv").read_text(encoding="utf-8")


def test_an_empty_class_keeps_its_number_and_a_file_of_labels_comes_first(project):
    classes(project, ["a", "c", "c", "c"])
    (project.folder / "set/b").mkdir()
    assert "the folder 'b' has no samples" in project.run().stderr
    found = [(row["label"], row["label_name"], row["answer_name"]) for row in answers(project)]
    assert found == [("0", "a", "a"), ("2", "c", "b"), ("2", "c", "c"), ("2", "c", "")]
    np.save(project.folder / "labels.npy", np.arange(4))
    assert "4 of 4 correct" in project.run("--set", "probes.right.labels=labels.npy").stdout
    assert "label_name" not in answers(project)[0]
    assert "labels: this key is missing" in project.refusal("--set", "layers.eye.source=set/c")
    save(project, {"set/loose.bin": b""})
    assert "loose.bin' lies beside class folders" in project.refusal()


def test_a_run_resumes_within_a_frame(on_each_device):
    project = on_each_device
    save(project, {f"set/{'ab'[i % 2]}/{i}.npy": as_npy(random_events(i, 100, 4000)) for i in range(5)})
    probes = {"frames": {"type": "record", "layer": "eye"}, "right": {"type": "accuracy", "layer": "eye"}}
    model = model_of("set", batch=2, probes=probes, hold=2, shuffle=True, epochs=2)
    project.write(model | {"checkpoint": {"keep": 1}}).run("--no-time-blocking")
    frames, rows = project.array("frames"), answers(project)
    assert len(rows) == 10
    shutil.rmtree(project.output)
    project.run("--steps", 11, "--no-time-blocking")
    project.run("--resume", "--no-time-blocking")
    assert project.report()["resumed_after_step"] == 11
    assert_array_equal(project.array("frames"), frames)
    assert answers(project) == rows


@pytest.mark.parametrize("ending", WRITERS)
def test_an_event_outside_the_sensor_is_named(project, ending):
    events = changed(1500, y=6)
    save(project, {f"set/a.{ending}": WRITERS[ending](EVENTS), f"set/b.{ending}": WRITERS[ending](events)})
    x, y, t, p = events[1500]
    words = f"b.{ending}': event 1500 (x = {x}, y = {y}, t = {t}, p = {p}) is outside the sensor"
    assert words in call("check", project.write(model_of("set")).model).stderr
    # With `frames` nothing is read in advance, so the run gets as far as that recording.
    assert words in project.write(model_of("set", frames=3, trim=True)).refusal()
    assert_array_equal(project.array("frames")[:, 0], frames_of(EVENTS, 1000, frames=3))


AEDAT = as_aedat(EVENTS[:5])
BAD_FILES = {
    "x = -1": ("a.npy", as_npy(changed(7, x=-1))),
    f"x = {2**32}": ("a.npy", as_npy(changed(7, x=2**32))),
    "p = 2) has no polarity": ("a.npy", as_npy(changed(7, p=2))),
    f"event 7 has t = {2**64 - 1}": ("a.npy", as_npy(changed(7, t=-1), RECORD_TYPES["unsigned"])),
    "the limit is 2147483647 frames": ("a.npy", as_npy(changed(7, t=2**60))),
    "no field 'y', only 'x, t, p'": ("a.npy", as_npy(EVENTS, [(name, "i4") for name in "xtp"])),
    "field 't' of type 'c8'": ("a.npy", as_npy(EVENTS, [("x", "i2"), ("y", "i2"), ("t", "c8"), ("p", "?")])),
    "holds a plain array": ("a.npy", saved(np.zeros((5, 4), int))),
    "holds Python objects": ("a.npy", saved(np.zeros(2, [*PLAIN.descr, ("note", "O")]))),
    "has shape [1000, 2]": ("a.npy", saved(EVENTS.reshape(-1, 2))),
    "is cut off: it has 63999 bytes": ("a.npy", as_npy(EVENTS)[:-1]),
    "its shape [999999999999999]": (
        "a.npy",
        as_npy(EVENTS).replace(b"(2000,), }" + b" " * 11, b"(999999999999999,), }"),
    ),
    "it has 9999 bytes, expected 5 for each event": ("a.bin", as_nmnist(EVENTS)[:-1]),
    "is empty": ("a.aedat", b""),
    "version '3.0'": ("a.aedat", AEDAT.replace(b"3.1", b"3.0")),
    "the format 'PNG'": ("a.aedat", AEDAT.replace(b"RAW", b"PNG")),
    "lacks the line #!END-HEADER": ("a.aedat", AEDAT.replace(b"#!END-HEADER\r\n", b"")),
    "cut off within its header": ("a.aedat", AEDAT[:20]),
    "cut off within the header of the packet": ("a.aedat", AEDAT + b"\1"),
    "needs 40 bytes, and 39 are left": ("a.aedat", AEDAT[:-1]),
    f"needs {8 * 2**30} bytes": ("a.aedat", AEDAT + struct.pack("<2h6i", 1, 1, 8, 4, 0, *[2**30] * 3)),
    "events of 12 bytes": ("a.aedat", AEDAT + packet(1, bytes(12), size=12)),
    "the sources 1 and 2": ("a.aedat", AEDAT + packet(1, polarities(EVENTS[:1]), source=2)),
    "resets its clock": ("a.aedat", AEDAT + clock_reset() + packet(1, polarities(EVENTS[:1]))),
    "does not end in .h5, .h5.gz, .npy": ("a.es", b""),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_refused(project, words):
    name, content = BAD_FILES[words]
    save(project, {name: content})
    message = project.write(model_of(name)).refusal()
    assert words in message
    assert f"{name}'" in message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shape": [2, 6, 8]}, "expected the sensor's [height, width, 2]"),
        ({"bin_width": 0.5}, "expected a whole number"),
        ({"origin": "frist"}, "did you mean 'first'"),
        ({"trim": True}, "nothing to trim"),
        ({"sensor": [6, 7]}, "sensor: found '7', expected a whole number from 8"),
        ({"sensor": [12]}, "expected [height, width]"),
        ({"split_by": "time", "frames": 3}, "remove bin_width"),
        ({"columns": "xxtp"}, "expected letters such as xytp"),
        ({}, "has no recordings"),
    ],
)
def test_bad_keys_are_refused(project, keys, words):
    assert words in project.write(model_of(".", **keys)).refusal()


@pytest.mark.parametrize("origin", ["first", 0])
@pytest.mark.parametrize("ending", WRITERS)
def test_tonic_gives_the_same_frames(project, monkeypatch, ending, origin):
    tonic = pytest.importorskip("tonic")
    events = random_events(4, 20_000, 300_000, start=777, height=30, width=34)
    path = project.folder / f"a.{ending}"
    if ending == "npy":
        np.save(path, tonic.io.make_structured_array(*(events[name] for name in "xytp")))
        read = np.load(path)
    elif ending == "bin":
        path.write_bytes(as_nmnist(events, overflows=True))
        read = tonic.io.read_mnist_file(str(path), dtype=tonic.datasets.NMNIST.dtype)
    else:
        path.write_bytes(as_aedat(events))
        # In tonic 1.7, the header's reader returns more than its caller takes.
        header = tonic.io.read_aedat_header_from_file(str(path))[:2]
        monkeypatch.setattr(tonic.io, "read_aedat_header_from_file", lambda _: header)
        read = tonic.io.read_dvs_ibm(str(path))[1]
    start = {} if origin == "first" else {"start_time": origin}
    expected = tonic.transforms.ToFrame((34, 30, 2), time_window=7000, include_incomplete=True, **start)(read)
    assert expected.sum() == len(events)
    found = shown(project, path.name, path.read_bytes(), shape=[30, 34, 2], bin_width=7000, origin=origin)
    assert_array_equal(found, expected.transpose(0, 2, 3, 1))
