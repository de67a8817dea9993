"""The NumPy model of PetaVision, and the comparison of files, against what PetaVision wrote."""

import numpy as np
import pytest
from pv_files import (
    CASES,
    CONFORMANCE,
    NONSHARED,
    SHARED,
    absolute_tolerance,
    decode_pvp,
    differences,
    encode_activity,
    encode_weights,
    format_params,
    parse_params,
    read_params,
    results_in,
)
from pv_models import NAMES, SEEDS, draw, write_model
from pv_oracle import TYPES, Column
from pv_oracle_geometry import Axis, Geometry


def test_every_case_is_there():
    assert len(CASES) == 56


# The oracle lacks the types of these.
BEYOND_THE_ORACLE = {"conn_init_oriented", "input_labels_flips", "layer_formulas", "start_checkpoints"}


@pytest.mark.parametrize("case", sorted(set(CASES) - BEYOND_THE_ORACLE))
def test_the_oracle_writes_what_petavision_wrote(case):
    files, expected = Column(CONFORMANCE / case).run(), results_in(CONFORMANCE / case / "expected")
    assert differences(files, expected, absolute_tolerance(case)) == []


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("y", [(3, 3, 5), (8, 2, 2), (4, 2, 3), (2, 8, 8), (3, 6, 6)])
def test_a_transpose_is_the_adjoint(y, shared):
    """The cases have few of these geometries."""
    random, forward = np.random.default_rng(1), Geometry(Axis(*y), Axis(4, 2, 4))
    weights = random.normal(size=(1, *forward.weight_shape(shared, 2, 3)))
    pre, post = random.normal(size=(1, y[0], 4, 2)), random.normal(size=(1, y[1], 2, 3))

    def deliver(geometry, weights, activity):
        extended = np.pad(activity, [(0, 0), *((m, m) for m in geometry.margins), (0, 0)])
        return geometry.scatter(extended, (geometry.tiled(weights) if shared else weights)[0])

    back = deliver(forward.reversed(), forward.transposed(weights, shared), post)
    assert np.vdot(deliver(forward, weights, pre), post) == pytest.approx(np.vdot(pre, back))


def test_the_random_models_meet_every_type():
    texts = [draw(family, seed, 0)["model.params"].decode() for family in NAMES for seed in range(SEEDS)]
    assert {group.kind for text in texts for group in parse_params(text)} == {"HyPerCol", *TYPES}


def test_a_seed_always_gives_the_same_model(tmp_path):
    for name in "ab":
        write_model("mixed", 0, tmp_path / name)
    assert results_in(tmp_path / "a" / "expected") == results_in(tmp_path / "b" / "expected") != {}


def test_params_survive_printing():
    for case in CASES:
        groups = read_params(CONFORMANCE / case / "model.params")
        assert parse_params(format_params(groups)) == groups


def test_petavisions_files_are_written_again_byte_for_byte():
    kinds = set()
    for path in CONFORMANCE.glob("*/expected/*.pvp"):
        frames = decode_pvp(path.read_bytes())
        header = frames[0].header
        kinds.add(header.kind)
        if header.kind == SHARED:
            shape = (-1, header.ny, header.nx, header.nf, header.nyp, header.nxp, header.nfp)
            again = b"".join(encode_weights(frame.time, frame.values.reshape(shape)) for frame in frames)
        elif header.kind != NONSHARED:
            again = encode_activity([frame.time for frame in frames], [frame.values for frame in frames], header.kind)
        else:
            continue
        assert again == path.read_bytes(), path
    assert len(kinds) == 4


def activity(value=1.0, time=1):
    return encode_activity([0, time], np.reshape([0, 0, 2, value], (2, 1, 2, 1)))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"A.pvp": activity(1.0003)}, "A.pvp: frame 1 of 2 (t = 1): 1 of 2 values are off"),
        ({"A.pvp": activity(np.nan)}, "is nan"),
        ({"A.pvp": activity(time=2)}, "its time is 2"),
        ({"A.pvp": activity()[:-1]}, "cannot be read"),
        ({"A.pvp": activity()[:-16]}, "has frames at"),
        ({"A.pvp": activity()[:68] + bytes(4) + activity()[72:]}, "bands is 0, not 2"),
        ({"B.pvp": activity()}, "B.pvp: should not exist"),
        ({"p.txt": b"sum, 2.0003\n"}, "p.txt: line 1 is off"),
        ({"p.txt": b"sum, nan\n"}, "p.txt: line 1 is"),
        ({"p.txt": b""}, "has 0 lines"),
    ],
    ids=["value", "nan", "time", "cut", "frames", "header", "extra", "number", "word", "rows"],
)
def test_the_comparison_notices(files, words):
    expected = {"A.pvp": activity(), "p.txt": b"sum, 2.0\n"}
    close = {"A.pvp": activity(1.0001), "p.txt": b"sum,   2.0001\n"}
    assert differences(close, expected) == []
    (found,) = differences(close | files, expected)
    assert words in found
