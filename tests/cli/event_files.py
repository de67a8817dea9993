"""Writers of event recordings, and their frames as NumPy counts them."""

import io
import re
import struct

import h5py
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


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def as_npz(save=np.savez_compressed, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def as_columns(events, letters="xytp", dtype="i8"):
    return np.stack([events[letter] for letter in letters], 1).astype(dtype)


def as_aedat2(events, chip="", size=(128, 128), others=()):
    """A DVS128's addresses, or those of a DAVIS of that height and width. The `others` come before each event."""
    x, y = size[1] - 1 - events["x"], size[0] - 1 - events["y"]
    address = y << 22 | x << 12 | events["p"] << 11 if "davi" in chip.lower() else y << 8 | x << 1 | 1 - events["p"]
    header = "#!AER-DAT2.0\r\n# Timestamps tick is 1 us\r\n" + (f"# AEChip: {chip}\r\n" if chip else "")
    words = [word for each in (*others, address) for word in np.broadcast_arrays(each, events["t"] % 2**32)]
    return header.encode() + np.stack(words, 1).astype(">u4").tobytes()


def lz4_frame(content):
    """One block, in which each run of a repeated byte is a match."""

    def longer(length):
        return b"" if length < 15 else b"\xff" * ((length - 15) // 255) + bytes([(length - 15) % 255])

    block, done = b"", 0
    for run in re.finditer(rb"(.)\1{4,}", content[:-12], re.DOTALL):
        literals, length = content[done : run.start() + 1], len(run[0]) - 5
        block += bytes([min(len(literals), 15) << 4 | min(length, 15)]) + longer(len(literals)) + literals
        block += b"\1\0" + longer(length)
        done = run.end()
    block += bytes([min(len(content) - done, 15) << 4]) + longer(len(content) - done) + content[done:]
    return bytes.fromhex("04224d18 607073") + struct.pack("<I", len(block)) + block + bytes(4)


def zstd_frame(content, zero_blocks=0):
    """The content as it is, and then blocks that each stand for 128 KiB of zeros."""
    blocks = [(0, len(content), content)] + [(1, 2**17, b"\0")] * zero_blocks
    return bytes.fromhex("28b52ffd 0038") + b"".join(
        (size << 3 | kind << 1 | (i == zero_blocks)).to_bytes(3, "little") + body
        for i, (kind, size, body) in enumerate(blocks)
    )


def event_buffer(events, kind=b"EVTS", count=None):
    """A FlatBuffer after its size, whose one field is the vector of events."""
    records = np.zeros(len(events), np.dtype([("t", "<i8"), ("x", "<i2"), ("y", "<i2"), ("p", "u1")], align=True))
    for name in "xytp":
        records[name] = events[name]
    body = struct.pack("<I4s2x3HiII", 16, kind, 6, 8, 4, 6, 4, count or len(events)) + records.tobytes()
    return struct.pack("<I", len(body)) + body


def aedat4_of(packets, compression=0, index=True):
    """From pairs of a stream and its stored bytes."""
    body = b"".join(struct.pack("<2i", stream, len(stored)) + stored for stream, stored in packets)
    types = {0: "EVTS", 1: "IMUS"}
    size = '<node name="info"><attr key="sizeX" type="int">8</attr><attr key="sizeY" type="int">6</attr></node>'
    nodes = [f'<node name="{i}"><attr key="typeIdentifier" type="string">{types[i]}</attr>{size}</node>' for i in types]
    text = f'<dv version="2.0"><node name="outInfo">{"".join(nodes)}</node></dv>'.encode()
    length = 45 + len(text)
    end = 18 + length + len(body) if index else -1
    header = struct.pack("<II4s2x5HiiqII", length, 20, b"IOHE", 10, 20, 4, 8, 16, 10, compression, end, 4, len(text))
    return b"#!AER-DAT4.0\r\n" + header + text + b"\0" + body + (b"an index" if index else b"")


def as_aedat4(events, compression=0, index=True, per_packet=700):
    pack = [bytes, lz4_frame, lz4_frame, zstd_frame, zstd_frame][compression]
    packets = []
    for first in range(0, len(events), per_packet):
        packets += [(1, event_buffer(events[:0], b"IMUS")), (0, event_buffer(events[first : first + per_packet]))]
    return aedat4_of([(stream, pack(content)) for stream, content in packets], compression, index)


def as_dat(events, kind=12):
    words = np.stack([events["t"] % 2**32, events["p"] << 28 | events["y"] << 14 | events["x"]], 1)
    return b"% Data file containing CD events\n% Version 2\n" + bytes([kind, 8]) + words.astype("<u4").tobytes()


def as_evt2(events):
    """It starts with an event whose time is unknown, and has a trigger after each high time."""
    words, high = [1 << 28], None
    for x, y, t, p in events.tolist():
        if t >> 6 != high:
            high = t >> 6
            words += [8 << 28 | high % 2**28, 10 << 28 | 1]
        words.append(p << 28 | t % 64 << 22 | x << 11 | y)
    return b"% evt 2.0\n" + np.array(words, "<u4").tobytes()


def rows_of(events, width):
    """Masks of the events that share a time, a row, a polarity and a stretch of x. No event may repeat."""
    masks = {}
    for x, y, t, p in events.tolist():
        masks[t, y, p, x - x % width] = masks.get((t, y, p, x - x % width), 0) | 1 << x % width
    return masks.items()


def as_evt21(events, endianness="little"):
    pairs = []
    for (t, y, p, x), mask in rows_of(events, 32):
        pairs += [(0, 8 << 28 | (t >> 6) % 2**28), (mask, p << 28 | t % 64 << 22 | x << 11 | y)]
    words = np.array(pairs, "<u4")[:, :: 1 if endianness == "little" else -1]
    return f"% format EVT21;endianness={endianness};height=720;width=1280\n% end\n".encode() + words.tobytes()


def as_evt3(events):
    """A word is sent only where the state changes, apart from the high time, which is sent as the clock passes."""
    words, high, low, row = [], int(events["t"][0]) >> 12, None, None
    for (t, y, p, x), mask in rows_of(events, 32):
        if not words or t >> 12 != high:
            words += [0x8000 | passed % 4096 for passed in [*range(high, t >> 12, 1000), t >> 12]]
            high, low = t >> 12, None
        words += [0x6000 | t % 4096] * (low != t % 4096) + [y] * (row != y)
        low, row = t % 4096, y
        if mask & (mask - 1):
            words += [0x3000 | p << 11 | x, 0x4000 | mask & 0xFFF, 0x4000 | mask >> 12 & 0xFFF, 0x5000 | mask >> 24]
        else:
            words.append(0x2000 | p << 11 | x + mask.bit_length() - 1)
    return b"% evt 3.0\n% format EVT3;height=720;width=1280\n% end\n" + np.array(words, "<u2").tobytes()


def write_heidelberg(path, times, units, labels=None, names=None, **options):
    with h5py.File(path, "w") as file:
        for name, rows in {"times": times, "units": units}.items():
            stored = file.create_dataset(f"spikes/{name}", len(rows), h5py.vlen_dtype(rows[0].dtype), **options)
            for i, row in enumerate(rows):
                if len(row):
                    stored[i] = row
        if labels is not None:
            file["labels"] = labels
        if names is not None:
            file["extra/keys"] = np.array(names, "S")
