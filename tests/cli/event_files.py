"""Writers of event recordings, and their frames as NumPy counts them."""

import io
import struct

import numpy as np

PLAIN = np.dtype([("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "i8")])
AEDAT_HEADER = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"


def random_events(seed, count, duration, start=0, height=6, width=8):
    random = np.random.default_rng(seed)
    events = np.zeros(count, PLAIN)
    events["x"], events["y"], events["p"] = random.integers([width, height, 2], size=(count, 3)).T
    events["t"] = start + np.sort(random.integers(duration, size=count))
    return events


def frames_of(events, bin_width, origin=None, frames=None, height=6, width=8):
    """Python's integers do the arithmetic, since they cannot overflow."""
    times = [int(time) for time in events["t"]]
    origin = min(times, default=0) if origin is None else origin
    bins = [(time - origin) // bin_width for time in times]
    counts = np.zeros((frames or max(bins) + 1, height, width, 2), np.float32)
    for frame, event in zip(bins, events, strict=True):
        if 0 <= frame < len(counts):
            counts[frame, event["y"], event["x"], int(event["p"] > 0)] += 1
    return counts


def as_npy(events, dtype=PLAIN, version=None):
    """Padding and other fields are full of ones."""
    dtype = np.dtype(dtype)
    records = np.full(len(events) * dtype.itemsize, 0xFF, np.uint8).view(dtype)
    for name in set(dtype.names) & set("xytp"):
        records[name] = events[name]
    file = io.BytesIO()
    np.lib.format.write_array(file, records, version)
    return file.getvalue()


def as_nmnist(events, overflows=False):
    """With `overflows`, a marker stands for each 8,192 microseconds that pass."""
    content, passed = bytearray(), 0
    for x, y, t, p in events.tolist():
        while overflows and t - passed >= 8192:
            content += bytes([0, 240, 0, 0, 0])
            passed += 8192
        content += bytes([x, y]) + (p << 23 | t - passed).to_bytes(3, "big")
    return bytes(content)


def packet(kind, body, source=1, size=8, overflows=0, spare=0):
    """The last `spare` events of the body are only room."""
    capacity = len(body) // size
    return struct.pack("<2h6i", kind, source, size, 4, overflows, capacity, capacity - spare, capacity - spare) + body


def polarities(events, valid=1):
    return b"".join(struct.pack("<2I", x << 17 | y << 2 | p << 1 | valid, t % 2**31) for x, y, t, p in events.tolist())


def clock_reset():
    return packet(0, struct.pack("<2I", 3, 2**31 - 1))


def as_aedat(events, per_packet=700, between=b""):
    content = AEDAT_HEADER
    for overflows in np.unique(events["t"] >> 31):
        same = events[events["t"] >> 31 == overflows]
        for first in range(0, len(same), per_packet):
            content += packet(1, polarities(same[first : first + per_packet]), overflows=overflows) + between
    return content
