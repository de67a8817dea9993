"""gsyn.ops against the stored results of PyTorch."""

import json

import numpy as np
import pytest
from conftest import ROOT
from gsyn import ops

CASES = json.loads((ROOT / "tests" / "ops" / "pytorch_cases.json").read_text())


def keywords(options, *names):
    """The stored options are all lists of numbers."""
    found = {}
    for name in options.keys() & set(names):
        per_axis = len(options[name]) > 1
        whole = name not in ("alpha", "beta", "k", "power", "epsilon", "momentum")
        value = [int(n) for n in options[name]] if whole else options[name]
        found[name] = bool(value[0]) if name in ("ceil_mode", "count_padding") else (value if per_axis else value[0])
    if "before" in options:
        found["padding"] = "same" if "same" in options else list(zip(options["before"], options["after"], strict=True))
    return found


def results(family, options, a, **common):
    x, dy = a["x"], a["dy"]
    if family == "bias":
        return {"y": ops.add_bias(0 * x, a["bias"], **common), "dbias": ops.bias_gradient(dy, **common)}
    if family == "change_layout":
        other = common | {"format": "nhwc"}
        return {"y": ops.change_layout(ops.change_layout(x, **common), **other), "dx": dy}
    forward, backward = getattr(ops, family, None), getattr(ops, f"{family}_gradient", None)
    if family.endswith("conv"):
        common |= keywords(options, "stride", "dilation", "groups" if family == "conv" else "multiplier")
        return {
            "y": forward(x, a["weights"], **common),
            "y_biased": forward(x, a["weights"], a["bias"], **common),
            "dx": getattr(ops, f"{family}_input_gradient")(dy, a["weights"], x.shape, **common),
            "dweights": getattr(ops, f"{family}_weight_gradient")(x, dy, a["weights"].shape, **common),
        }
    if family.startswith("batch_norm"):
        common |= keywords(options, "epsilon")
        statistics = a["mean"], a["variance"]
        if family == "batch_norm":
            y, gradients = forward(x, a["scale"], a["shift"], *statistics, **common), statistics
        else:
            y, gradients = forward(x, a["scale"], a["shift"], statistics, **keywords(options, "momentum"), **common), ()
        found = zip(["dx", "dscale", "dshift"], backward(x, dy, a["scale"], *gradients, **common), strict=True)
        return {"y": y, "mean": a["mean"], "variance": a["variance"], **dict(found)}
    common |= keywords(options, *options.keys() - {"before", "after"})
    if family in ("lrn", "lp_pool"):
        return {"y": forward(x, **common), "dx": backward(x, dy, **common)}
    common["mode"] = family.removesuffix("_pool")
    if family != "max_pool":
        return {"y": ops.pool(x, **common), "dx": ops.pool_gradient(dy, x.shape, **common)}
    y, winners = ops.pool(x, return_winners=True, **common)
    return {"y": y, "winners": winners, "dx": ops.pool_gradient(dy, x.shape, winners=winners, **common)}


def check(case, convert, restore):
    def arrays(stored):
        return {name: np.reshape(array["values"], array["shape"]) for name, array in stored.items()}

    inputs = {name: convert(array) for name, array in arrays(case["inputs"]).items()}
    found = results(case["family"], case["options"], inputs, format="nchw", batched=case["batched"])
    for name, expected in arrays(case["outputs"]).items():
        assert type(found[name]) is type(inputs["x"])
        np.testing.assert_allclose(restore(found[name]), expected, rtol=1e-9, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["family"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_arrays(case, order):
    check(case, lambda array: np.array(array, np.float64, order=order), np.asarray)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["family"])
def test_pytorch_tensors(case, device):
    torch = pytest.importorskip("torch")
    check(case, lambda array: torch.tensor(array, dtype=torch.float64, device=device), lambda tensor: tensor.cpu())


@pytest.mark.parametrize(("given", "sums"), [(np.int8, np.int32), (np.float16, np.float16), (np.float32, np.float32)])
def test_types_slices_and_scaling(given, sums):
    x = np.arange(2 * 6 * 3, dtype=given).reshape(2, 6, 3)[:, 1:-1]
    weights = np.arange(6, dtype=given).reshape(2, 1, 3)
    x.flags.writeable = False
    expected = x.astype(sums) @ weights[:, 0].T.astype(sums)
    context = ops.Context(route="reference")
    y = ops.conv(x, weights, context=context)
    np.testing.assert_array_equal(y, expected, strict=True)
    assert context.last_route == "reference"
    assert ops.conv(x, weights, out=y, scaling=(2, -1)) is y
    np.testing.assert_array_equal(y, expected)


def test_inputs_may_be_broadcast_or_run_backwards():
    x = np.arange(6.0).reshape(1, 3, 2)
    np.testing.assert_array_equal(ops.change_layout(x[:, ::-1]), x[:, ::-1].transpose(0, 2, 1))
    np.testing.assert_array_equal(ops.bias_gradient(np.broadcast_to(x, (4, 3, 2))), [24, 36])


def test_pytorch_inputs_may_be_expanded(device):
    torch = pytest.importorskip("torch")
    assert ops.bias_gradient(torch.ones(1, device=device).expand(4, 3, 2)).tolist() == [12, 12]


X = np.ones((1, 4, 4, 2), np.float32)


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda: ops.conv(X, np.ones((1, 1, 1, 3), np.float32)), ValueError, "weights: found shape"),
        (lambda: ops.conv(X, np.ones((1, 1, 1, 2))), ValueError, "found type float64, expected float32"),
        (lambda: ops.lrn(X.astype(np.int64)), TypeError, "expected an array of float32"),
        (lambda: ops.lrn(X.tolist()), TypeError, "found a list"),
        (lambda: ops.lrn(X, out=X.copy()[:, ::-1]), ValueError, "found strides"),
        (lambda: ops.lrn(X, out=X), ValueError, "overlaps"),
        (lambda: ops.lrn(X, out=np.broadcast_to(np.float32(0), X.shape)), ValueError, "read-only"),
        (lambda: ops.lrn(X, scaling=(1, 1)), ValueError, "there is no `out`"),
        (lambda: ops.lrn(X, sise=3), TypeError, "sise"),
        (lambda: ops.pool(X, mode="mean"), ValueError, "expected max or average or sum"),
        (lambda: ops.pool(X, 1.5), TypeError, "float64"),
        (lambda: ops.pool(X, padding="full"), ValueError, "expected same, valid or numbers"),
    ],
)
def test_a_mistake_is_named(action, kind, message):
    with pytest.raises(kind, match=message):
        action()
