"""PetaVision's .params, .pvp and probe files: reading, writing and comparing them."""

import re
import struct
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CONFORMANCE = Path(__file__).resolve().parents[1] / "conformance"
CASES = sorted(path.parent.name for path in CONFORMANCE.glob("*/model.params"))
INFINITY = float(np.finfo(np.float32).max)

TOKEN = re.compile(r'"[^"]*"|/[^\n]*|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-#]?[A-Za-z]\w*|\S')
WORDS = {"true": 1.0, "false": 0.0, "infinity": INFINITY, "-infinity": -INFINITY, "NULL": None}


class Group(dict):
    """The settings of one group of a .params file."""

    def __init__(self, kind, name, settings=()):
        super().__init__(settings)
        self.kind, self.name = kind, name

    def __eq__(self, other):
        return (self.kind, self.name, self.items()) == (other.kind, other.name, other.items())

    def whole(self, key, default=None):
        return round(self.get(key, default))

    def array(self, key, default=()):
        return np.atleast_1d(np.array(self.get(key, default), float))


def parse_params(text):
    """The groups of a well-formed file without sweeps."""
    tokens = [token for token in reversed(TOKEN.findall(text)) if token[0] != "/"]

    def accept(token):
        return tokens[-1] == token and tokens.pop()

    def expect(*wanted):
        for token in wanted:
            assert accept(token), f"expected {token}, not {tokens[-1]}"

    def value():
        token = tokens.pop()
        if token == "[":
            items = [value()]
            while accept(","):
                items.append(value())
            expect("]")
            return items
        if token[0] == '"':
            return token[1:-1]
        return WORDS[token] if token in WORDS else float(token)

    groups, disabled = {}, False
    while tokens:
        word = tokens.pop()
        if accept("="):
            flag = value()
            disabled = flag if word == "disable" else disabled
            expect(";")
            continue
        group = Group(word, value())
        expect("=", "{")
        if accept("#include"):
            group.update(groups.get(value(), {}))
            expect(";")
        while not accept("}"):
            accept("@")
            key = tokens.pop()
            expect("=")
            group[key] = value()
            expect(";")
        expect(";")
        if not disabled:
            groups[group.name] = group
    return list(groups.values())


def read_params(path):
    return parse_params(Path(path).read_text(encoding="utf-8"))


def format_value(value):
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return "[" + ", ".join(map(format_value, value)) + "]"
    if abs(value) >= INFINITY:
        return "infinity" if value > 0 else "-infinity"
    return repr(float(value)).removesuffix(".0")


def format_params(groups):
    def lines(group):
        return "".join(f"    {key} = {format_value(value)};\n" for key, value in group.items())

    return "\n".join(f'{group.kind} "{group.name}" = {{\n{lines(group)}}};\n' for group in groups)


SPARSE_BINARY, NONSHARED, DENSE, SHARED, SPARSE_VALUES = 2, 3, 4, 5, 6
HEADER, WEIGHT_HEADER = struct.Struct("<18id"), struct.Struct("<3i2fi")
Header = namedtuple(
    "Header",
    "bytes words kind nx ny nf records record_size item_bytes item_type x_processes y_processes "
    "extended_nx extended_ny x0 y0 batch bands time nxp nyp nfp min max patches",
    defaults=[0] * 6,
)
PAIR = np.dtype([("index", "<u4"), ("value", "<f4")])


@dataclass
class Frame:
    """Values are [y, x, f] for activity, and [arbor, patch, y, x, f] for weights."""

    header: Header
    time: float
    values: np.ndarray


def encode_activity(times, frames, kind=DENSE):
    frames = np.asarray(frames, "<f4")
    count, ny, nx, nf = frames.shape
    sizes = {DENSE: (nx * ny * nf, 4, 3), SPARSE_VALUES: (0, 8, 3), SPARSE_BINARY: (0, 4, 2)}[kind]
    parts = [HEADER.pack(80, 20, kind, nx, ny, nf, 1, *sizes, 1, 1, nx, ny, 0, 0, 1, count, 0)]
    for time, frame in zip(times, frames.reshape(count, nx * ny * nf), strict=True):
        if kind == DENSE:
            parts += [struct.pack("<d", time), frame.tobytes()]
            continue
        pairs = np.zeros(np.count_nonzero(frame), PAIR)
        pairs["index"], pairs["value"] = np.flatnonzero(frame), frame[frame != 0]
        items = pairs if kind == SPARSE_VALUES else pairs["index"]
        parts += [struct.pack("<di", time, len(pairs)), items.tobytes()]
    return b"".join(parts)


def encode_weights(time, weights, layer=None, live=True, compressed=False):
    """One frame of [arbor, pre y, pre x, pre f, y, x, f]. Non-shared weights give their pre `layer` as (ny, nx)."""
    weights = np.asarray(weights, "<f4")
    arbors, rows, columns, nf, nyp, nxp, nfp = weights.shape
    ny, nx = layer or (rows, columns)
    live = np.broadcast_to(live, weights.shape)
    low, high = float(weights[live].min()), float(weights[live].max())
    if compressed:
        weights = np.floor(255 * (weights.astype(float) - low) / (high - low or 1) + 0.5)
    items = np.where(live, weights, 0).astype("u1" if compressed else "<f4").reshape(-1, nyp * nxp * nfp)
    kind, item = NONSHARED if layer else SHARED, (1, 1) if compressed else (4, 3)
    header = HEADER.pack(104, 26, kind, nx, ny, nf, arbors, 0, *item, 1, 1, columns, rows, 0, 0, 1, arbors, time)
    header += WEIGHT_HEADER.pack(nxp, nyp, nfp, low, high, rows * columns * nf)
    prefix = np.tile(np.frombuffer(struct.pack("<HHI", nxp, nyp, 0), "u1"), (len(items), 1))
    return header + np.hstack([prefix, np.ascontiguousarray(items).view("u1")]).tobytes()


def decode_activity(data, header):
    frames, at, size = [], HEADER.size, header.ny * header.nx * header.nf
    while at < len(data):
        (time,) = struct.unpack_from("<d", data, at)
        if header.kind == DENSE:
            values = np.frombuffer(data, "<f4", size, at + 8).astype(float)
            at += 8 + 4 * size
        else:
            (count,) = struct.unpack_from("<I", data, at + 8)
            items = np.frombuffer(data, PAIR if header.kind == SPARSE_VALUES else "<u4", count, at + 12)
            indices, given = (items["index"], items["value"]) if header.kind == SPARSE_VALUES else (items, 1)
            values = np.zeros(size)
            values[indices] = given
            if np.count_nonzero(values) != count:
                raise ValueError(f"frame {len(frames)} lists a zero, or a neuron twice")
            at += 12 + items.nbytes
        frames.append(Frame(header, time, values.reshape(header.ny, header.nx, header.nf)))
    return frames


def decode_weights(data):
    frames, at = [], 0
    while at < len(data):
        header = Header(*HEADER.unpack_from(data, at), *WEIGHT_HEADER.unpack_from(data, at + HEADER.size))
        count, size = header.records * header.patches, 8 + header.nyp * header.nxp * header.nfp * header.item_bytes
        items = np.frombuffer(data, "u1", count * size, at + 104).reshape(count, size)[:, 8:].copy()
        if header.item_bytes == 1:
            values = header.min + (header.max - header.min) * items.astype(float) / 255
        else:
            values = items.view("<f4").astype(float)
        shape = (header.records, header.patches, header.nyp, header.nxp, header.nfp)
        frames.append(Frame(header, header.time, values.reshape(shape)))
        at += 104 + count * size
    return frames


def decode_pvp(data):
    header = Header(*HEADER.unpack_from(data))
    return decode_weights(data) if header.kind in (SHARED, NONSHARED) else decode_activity(data, header)


def read_pvp(path):
    return decode_pvp(Path(path).read_bytes())


def frame_difference(actual, expected, absolute, share):
    if actual.time != expected.time:
        return f"its time is {actual.time}"
    allowed = share * (absolute or 1e-4 * np.abs(expected.values).max())
    for field, got, wanted in zip(Header._fields, actual.header, expected.header, strict=True):
        if not abs(got - wanted) <= (allowed if field in ("min", "max") else 0):
            return f"the header's {field} is {got}, not {wanted}"
    errors = np.nan_to_num(np.abs(actual.values - expected.values), nan=np.inf)
    beyond = np.count_nonzero(errors > allowed)
    if expected.header.item_bytes == 1 and beyond <= 1 + errors.size // 100:
        # A weight near the middle between two bytes may round either way. A wrong rule would move far more of them.
        allowed += (expected.header.max - expected.header.min) / 255
    if errors.max() <= allowed:
        return None
    worst = tuple(int(i) for i in np.unravel_index(errors.argmax(), errors.shape))
    axes = "y, x, f" if len(worst) == 3 else "arbor, patch, y, x, f"
    return (
        f"{beyond} of {errors.size} values are off by more than {allowed:.3g}, the worst by {errors[worst]:.3g}: "
        f"({axes}) = {worst} is {actual.values[worst]:.8g}, not {expected.values[worst]:.8g}"
    )


def pvp_difference(actual, expected, absolute, share):
    try:
        got = decode_pvp(actual)
    except (ValueError, IndexError, struct.error) as error:
        return f"cannot be read: {error}"
    wanted = decode_pvp(expected)
    if len(got) != len(wanted):
        return f"has frames at t = {[frame.time for frame in got]}, not {[frame.time for frame in wanted]}"
    for number, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        if difference := frame_difference(ours, theirs, absolute, share):
            return f"frame {number} of {len(wanted)} (t = {theirs.time:g}): {difference}"
    return None


NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?")


def text_difference(actual, expected, share):
    got, wanted = actual.decode(errors="replace").splitlines(), expected.decode().splitlines()
    for number, (ours, theirs) in enumerate(zip(got, wanted, strict=False), 1):
        # Padding depends on a number's sign and digits, so it does not count.
        if NUMBER.sub(" # ", ours).split() != NUMBER.sub(" # ", theirs).split():
            return f"line {number} is {ours!r}, not {theirs!r}"
        pairs = zip(map(float, NUMBER.findall(ours)), map(float, NUMBER.findall(theirs)), strict=True)
        excess = max((abs(a - b) / (share * 1e-4 * max(0.1, abs(b))) for a, b in pairs), default=0)
        if excess > 1:
            return f"line {number} is off by {excess:.3g} times the tolerance: {ours!r}, not {theirs!r}"
    return None if len(got) == len(wanted) else f"has {len(got)} lines, not {len(wanted)}"


def differences(actual, expected, absolute=None, share=1):
    """The first difference in each file, given the files' bytes by name. `share` scales the tolerances."""
    found = {name: "should not exist" for name in actual.keys() - expected.keys() if name.endswith(".pvp")}
    for name, data in expected.items():
        if name not in actual:
            found[name] = "is missing"
        elif name.endswith(".pvp"):
            found[name] = pvp_difference(actual[name], data, absolute, share)
        else:
            found[name] = text_difference(actual[name], data, share)
    # The cases leave out a connection's momentum, so it is compared only where both sides have it.
    optional = {name for name in actual.keys() ^ expected.keys() if name.endswith(".prevDelta.pvp")}
    return [f"{name}: {found[name]}" for name in sorted(found) if found[name] and name not in optional]


def results_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*") if path.suffix in (".pvp", ".txt")}


def absolute_tolerance(case):
    """None stands for the tolerance relative to each frame's largest magnitude."""
    return 1e-5 if case.startswith("conn_") else None


def assert_same_results(output, expected, absolute=None):
    wanted = results_in(expected)
    assert wanted, f"{expected} holds no results"
    found = differences(results_in(output), wanted, absolute)
    assert not found, "\n".join([f"{output} differs from {expected}", *found])
