"""The formats of the cameras' makers, written from their specifications, against frames that NumPy counts."""

import struct

import numpy as np
import pytest
from event_files import (
    PLAIN,
    aedat4_of,
    as_aedat2,
    as_aedat4,
    as_dat,
    as_evt2,
    as_evt3,
    as_evt21,
    event_buffer,
    frames_of,
    lz4_frame,
    random_events,
    zstd_frame,
)
from numpy.testing import assert_array_equal
from test_events import EVENTS, model_of, save, shown


def in_rows(start, duration, height=40, width=70):
    """Distinct events, many of which share their time and row."""
    events = random_events(5, 6000, 60, height=height, width=width)
    events["t"] = start + events["t"] * (duration // 60)
    return np.sort(np.unique(events), order="t")


@pytest.mark.parametrize(
    ("chip", "size", "others"),
    [
        ("", (128, 128), [0x8000]),
        ("ch.unizh.ini.jaer.chip.retina.DVS128", (128, 128), [0x8000, 0x80000000]),
        ("eu.seebetter.ini.chips.davis.DAVIS240C", (180, 240), [0x400, 0x80000C01]),
        ("eu.seebetter.ini.chips.davis.Davis346red", (260, 346), [0x80400123]),
        ("DAVI346", (260, 346), [0x400]),
    ],
)
def test_aedat2_has_only_its_polarity_events_and_a_clock_that_wraps(project, chip, size, others):
    events = random_events(1, 3000, 3000, 2**32 - 1500, *size)
    found = shown(project, "a.aedat", as_aedat2(events, chip, size, others), shape=[*size, 2])
    assert_array_equal(found, frames_of(events, 1000, None, None, *size))


@pytest.mark.parametrize("last_line", [b"", b"#\r\n", b"#End Of ASCII Header\r\n"])
def test_an_aedat2_event_that_starts_like_a_comment_is_an_event(project, last_line):
    events = np.array([(79, 39, 10, 1), (0, 0, 20, 0)], PLAIN)
    header, body = as_aedat2(events, "Davis240", (180, 240)).split(b"240\r\n")
    assert body.startswith(b"#\n")
    found = shown(project, "a.aedat2", header + b"240\r\n" + last_line + body, shape=[180, 240, 2])
    assert_array_equal(found, frames_of(events, 1000, height=180, width=240))


@pytest.mark.parametrize("compression", range(5))
def test_aedat4(project, compression):
    events = random_events(2, 9000, 20_000, start=1_605_507_430_438_338)
    content = as_aedat4(events, compression, index=compression != 2, per_packet=5000)
    assert_array_equal(shown(project, "a.aedat4", content), frames_of(events, 1000))


PROPHESEE = {
    "dat": ("a.dat", as_dat, 2**32),
    "evt2": ("a.raw", as_evt2, 2**34),
    "evt21": ("a.raw", as_evt21, 2**34),
    "evt21 legacy": ("a.raw", lambda events: as_evt21(events, "legacy"), 2**34),
    "evt3": ("a.raw", as_evt3, 2**24),
}


@pytest.mark.parametrize("name", PROPHESEE)
def test_prophesee_across_a_wrap_of_the_clock(project, name):
    file, write, period = PROPHESEE[name]
    events = in_rows(period - 4001, 9000)
    found = shown(project, file, write(events), shape=[40, 70, 2], origin=period - 4001, bin_width=150)
    assert_array_equal(found, frames_of(events, 150, height=40, width=70))


def test_evt3_over_many_periods(project):
    events = in_rows(0, 10**8)
    found = shown(project, "a.raw", as_evt3(events), shape=[40, 70, 2], bin_width=10**7)
    assert_array_equal(found, frames_of(events, 10**7, height=40, width=70))


def test_evt3_leaves_out_what_has_no_time_or_place(project):
    unplaced = [0x2025, 0x0001, 0x2001, 0x8001, 0x2002, 0x0002, 0x4FFF]
    words = [*unplaced, 0x6005, 0x2803, 0xA001, 0xE014, 0xF002, 0x8001, 0x2004, 0x1002, 0x2005]
    found = shown(project, "a.raw", b"% evt 3.0\n" + np.array(words, "<u2").tobytes(), origin=4101, bin_width=1)
    assert_array_equal(found, frames_of(np.array([(3, 2, 0, 1), (4, 2, 0, 0)], PLAIN), 1))


FEW = EVENTS[:5]
BUFFER = event_buffer(FEW)
DAVIS = as_aedat2(FEW, "Davis240", (180, 240))
BAD_FILES = {
    "39 bytes after its header, expected a multiple of 8": ("a.aedat", as_aedat2(FEW)[:-1]),
    "is of the chip 'CochleaAMS1c'": ("a.aedat", as_aedat2(FEW, "ch.unizh.CochleaAMS1c")),
    "names no chip": ("a.aedat", DAVIS.replace(b"AEChip", b"Camera")),
    "header of more than 16 MiB": ("a.aedat", b"#!AER-DAT2.0\r\n" + b"#" * 2**24),
    "cut off within the header at byte 14": ("a.aedat4", as_aedat4(FEW)[:16]),
    "its packets end at byte": ("a.aedat4", as_aedat4(FEW)[:-20]),
    "needs 112 bytes, and 111 are left": ("a.aedat4", as_aedat4(FEW, index=False)[:-1]),
    "the compression 9": ("a.aedat4", aedat4_of([], 9)),
    "is no valid FlatBuffer": ("a.aedat4", aedat4_of([(0, event_buffer(FEW, count=2**28))])),
    "is shorter than it states": ("a.aedat4", aedat4_of([(0, BUFFER[:-1])])),
    "the streams 0 and 2": ("a.aedat4", aedat4_of([(0, BUFFER), (2, BUFFER)])),
    "another type than its stream": ("a.aedat4", aedat4_of([(0, BUFFER), (0, event_buffer(FEW, b"EVTX"))])),
    "has bad LZ4 data": ("a.aedat4", aedat4_of([(0, BUFFER)], 1)),
    "has bad Zstd data": ("a.aedat4", aedat4_of([(0, BUFFER)], 3)),
    "ends within its packed data": ("a.aedat4", aedat4_of([(0, lz4_frame(BUFFER)[:-9])], 1)),
    f"unpacks to more than the limit of {2**28}": ("a.aedat4", aedat4_of([(0, zstd_frame(BUFFER, 2**15))], 3)),
    f"unpacks to more than {2**24} events": ("a.aedat4", aedat4_of([(0, zstd_frame(BUFFER, 8))] * 4000, 3)),
    "expected the header of a Prophesee file": ("a.dat", bytes(80)),
    "DAT version '1'": ("a.dat", as_dat(FEW).replace(b"Version 2", b"Version 1")),
    "events of type 14": ("a.dat", as_dat(FEW, 14)),
    "p = 15) has no polarity": ("a.dat", as_dat(FEW) + struct.pack("<2I", 5000, 15 << 28)),
    "a multiple of 8": ("a.dat", as_dat(FEW)[:-3]),
    "a multiple of 4": ("a.raw", as_evt2(FEW)[:-2]),
    "a multiple of 2": ("a.raw", as_evt3(FEW)[:-1]),
    "does not state its encoding": ("a.raw", b"% Date 2018\n"),
    "the encoding 'HISTO3D'": ("a.raw", b"% format HISTO3D;width=320\n"),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_refused(project, words):
    name, content = BAD_FILES[words]
    save(project, {name: content})
    message = project.write(model_of(name)).refusal()
    assert words in message
    assert f"{name}'" in message


@pytest.mark.parametrize("key", [{"time_unit": "ms"}, {"columns": "xytp"}])
def test_the_keys_of_arrays_are_not_ignored(project, key):
    save(project, {"a.dat": as_dat(FEW)})
    assert f"remove the key {next(iter(key))}" in project.write(model_of("a.dat", **key)).refusal()
