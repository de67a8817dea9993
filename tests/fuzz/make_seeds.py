"""Writes the binary seeds. Those named finding-* came from the fuzzers, and the .params ones are plain text."""

import struct
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "cli"))
import event_files

SEEDS = Path(__file__).parent / "seeds"


def write_npy(name, array, version=None):
    with (SEEDS / "npy" / f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)


def header(file_type, item_bytes, item_type, bands, extended=(2, 1), time=0):
    size, records = (104, bands) if file_type in (3, 5) else (80, 1)
    fields = [size, size // 4, file_type, 2, 1, 2, records, 4 * (file_type == 4), item_bytes, item_type]
    return struct.pack("<18id", *fields, 1, 1, *extended, 0, 0, 1, bands, time)


def weights(file_type, dtype, arbors, frames, extended=(2, 1)):
    patches = extended[0] * extended[1] * 2
    item = (4, 3) if dtype == "<f4" else (1, 1)
    patch = struct.pack("<HHI", 3, 1, 0) + np.arange(3, dtype=dtype).tobytes()
    rest = struct.pack("<3i2fi", 3, 1, 1, 0, 2, patches) + patch * patches * arbors
    return b"".join(header(file_type, *item, arbors, extended, time) + rest for time in range(frames))


def write_recordings():
    events = event_files.random_events(0, 12, 20_000)
    late = event_files.random_events(1, 6, 9000, start=2**31 - 4000)
    others = event_files.packet(3, bytes(36), size=36) + event_files.packet(1, event_files.polarities(late, valid=0))
    padded = np.dtype([("p", "?"), ("t", ">u8"), ("x", "u1"), ("y", ">i2")], align=True)
    extra = [(("title", "t"), "i4"), ("n", [("a", "U2"), ("b", "M8[us]")], (2,)), ("x", "u2"), ("y", "u4"), ("p", "i1")]
    apart = {name: events[name][:3].astype("u2") for name in "xyp"} | {"t": events["t"][:3] / 2}
    rows = event_files.as_columns(events[:4], "xypt") / [1, 1, 1, 1000]
    frames = np.arange(24).reshape(2, 2, 2, 3) % 3
    together = np.unique(event_files.random_events(2, 12, 2, start=2**24 - 1, height=1))
    heap = struct.pack("<HH4xQ8sHH4xQ8s8xQ", 1, 0, 2, b"a", 2, 0, 6, b"b", 16)
    files = {
        "aedat/dvs128.aedat": event_files.as_aedat2(events, others=[0x8000]),
        "aedat/davis.aedat": event_files.as_aedat2(late, "Davis346", (260, 346)),
        "aedat/unpacked.aedat4": event_files.as_aedat4(events, per_packet=7),
        "aedat/lz4.aedat4": event_files.as_aedat4(late, 1, index=False),
        "aedat/zstd.aedat4": event_files.as_aedat4(late, 3),
        "hdf5_rows/second": struct.pack("<IQI4sIQ", 3, 0, 2, b"GCOL", 1, 80) + heap,
        "dat/plain.dat": event_files.as_dat(events),
        "raw/evt2.raw": event_files.as_evt2(events),
        "raw/evt21.raw": event_files.as_evt21(together),
        "raw/evt3.raw": event_files.as_evt3(np.sort(together, order="t")),
        "npz/events.npz": event_files.as_npz(np.savez, **apart),
        "npz/frames.npz": event_files.as_npz(frames=frames.astype("f8")),
        "npz/fortran.npz": event_files.as_npz(np.savez, frames=np.asfortranarray(frames, "u1")),
        "npy_events/rows.npy": event_files.saved(rows),
        "npy_events/columns.npy": event_files.saved(np.asfortranarray(rows, ">f2")),
        "aedat/plain.aedat": event_files.as_aedat(events, per_packet=5),
        "aedat/mixed.aedat": event_files.as_aedat(late, between=others) + event_files.clock_reset(),
        "nmnist/plain.bin": event_files.as_nmnist(events[::-1]),
        "nmnist/overflows.bin": event_files.as_nmnist(events, overflows=True),
        "npy_events/plain.npy": event_files.as_npy(events[::-2]),
        "npy_events/padded.npy": event_files.as_npy(late, padded),
        "npy_events/extra.npy": event_files.as_npy(events[:3], extra, (3, 0)),
    }
    for name, content in files.items():
        (SEEDS / name).parent.mkdir(parents=True, exist_ok=True)
        (SEEDS / name).write_bytes(content)


def main():
    write_recordings()
    for folder in ("npy", "pvp"):
        (SEEDS / folder).mkdir(parents=True, exist_ok=True)
    values = np.arange(12).reshape(2, 3, 2)
    write_npy("float32", values.astype("<f4"))
    write_npy("fortran", np.asfortranarray(values.astype(">i2")))
    write_npy("half", values.astype("<f2"), (2, 0))
    write_npy("flags", values > 4, (3, 0))
    write_npy("scalar", np.array(1e300))
    write_npy("no_rows", np.zeros((0, 3), "u8"))
    files = {
        "dense": header(4, 4, 3, 2) + struct.pack("<d4fd4f", 0, 1, 2, 3, 4, 0.5, 5, 6, 7, 8),
        "no_frames": header(4, 4, 3, 0),
        "sparse": header(6, 8, 3, 2) + struct.pack("<diIfIfdi", 0, 2, 3, 1.5, 0, -2, 1, 0),
        "binary": header(2, 4, 2, 2) + struct.pack("<diIdiII", 0, 1, 2, 1, 2, 0, 3),
        "shared": weights(5, "<f4", arbors=2, frames=1),
        "compressed": weights(5, "u1", arbors=1, frames=2),
        "own": weights(3, "<f4", arbors=1, frames=2, extended=(4, 1)),
    }
    for name, content in files.items():
        (SEEDS / "pvp" / f"{name}.pvp").write_bytes(content)


if __name__ == "__main__":
    main()
