"""The gradients that gsyn.ops records, against those of torch.nn.functional."""

import numpy as np
import pytest
from gsyn import ops

torch = pytest.importorskip("torch")
F = torch.nn.functional

X = (2, 4, 7, 9)
FEATURES = (4,)


def case(name, shapes, reference, **options):
    return pytest.param(name, shapes, reference, options, id=f"{name}-{'-'.join(options)}")


def channelwise(values):
    return values[:, None, None]


def normalised(x, scale, shift, mean, variance):
    """F.batch_norm has no gradient for the statistics."""
    return (x - channelwise(mean)) * channelwise(scale / (variance + 0.1).sqrt()) + channelwise(shift)


def lp_pooled(x):
    rows = x.abs().movedim(1, -1)
    return F.lp_pool1d(rows.flatten(0, 2), 3, 3, 1).unflatten(0, rows.shape[:3]).movedim(-1, 1)


CASES = [
    case("add_bias", [X, FEATURES], lambda y, bias: y + channelwise(bias)),
    case("conv", [X, (5, 4, 3, 2)], F.conv2d),
    case("conv", [(2, 4, 9), (5, 4, 3), (5,)], lambda *a: F.conv1d(*a, padding=2), padding=2),
    case("conv", [(2, 2, 4, 5, 6), (3, 2, 2, 3, 1), (3,)], F.conv3d, padding="valid"),
    case(
        "conv",
        [X, (6, 2, 3, 2), (6,)],
        lambda x, *a: F.conv2d(F.pad(x, (0, 3, 2, 1)), *a, stride=(2, 1), dilation=(1, 2), groups=2),
        stride=(2, 1),
        dilation=(1, 2),
        padding=[(2, 1), (0, 3)],
        groups=2,
    ),
    case(
        "conv", [X, (5, 4, 3, 2)], lambda x, w: F.conv2d(F.pad(x, (0, 1, 1, 1)), w, stride=2), stride=2, padding="same"
    ),
    case(
        "depthwise_conv",
        [X, (8, 1, 3, 2), (8,)],
        lambda *a: F.conv2d(*a, stride=2, padding=1, dilation=2, groups=4),
        stride=2,
        padding=1,
        dilation=2,
        multiplier=2,
    ),
    case("pool", [X], lambda x: F.max_pool2d(x, 2)),
    case("pool", [X], lambda x: F.max_pool2d(x, 2, ceil_mode=True), ceil_mode=True, ties="last", propagate_nan=True),
    case("pool", [X], lambda x: F.max_pool2d(x, 3, 2, 1, 2), kernel=3, stride=2, padding=1, dilation=2),
    case("pool", [X], lambda x: F.avg_pool2d(x, 3, 3, 1, count_include_pad=False), mode="average", kernel=3, padding=1),
    case("pool", [X], lambda x: F.avg_pool2d(x, 2, 2, 1), mode="average", padding=1, count_padding=True),
    case("pool", [X], lambda x: 4 * F.avg_pool2d(F.pad(x, (0, 1, 0, 1)), 2), mode="sum", padding="same"),
    case("lrn", [X], lambda x: F.local_response_norm(x, 3, 0.5, 0.6, 2), size=3, alpha=0.5, beta=0.6, k=2),
    case("lp_pool", [X], lp_pooled, power=3, width=3),
    case("batch_norm", [X, *[FEATURES] * 4], normalised, epsilon=0.1),
    case(
        "batch_norm_training",
        [X, FEATURES, FEATURES],
        lambda x, *a: F.batch_norm(x, None, None, *a, training=True, eps=0.1),
        epsilon=0.1,
    ),
    case("change_layout", [X], lambda x: x),
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def leaf(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)


def assert_same_gradients(found, expected, inputs):
    assert_close(found, expected)
    dy = torch.randn_like(expected)
    assert_close(torch.autograd.grad(found, inputs, dy), torch.autograd.grad(expected, inputs, dy))


@pytest.mark.parametrize(("name", "shapes", "reference", "options"), CASES)
@pytest.mark.parametrize("format", ["nchw", "nhwc"])
@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("factor", [None, -2.5])
def test_gradients(name, shapes, reference, options, format, batched, factor, device):
    inputs = [leaf(*shape, device=device) for shape in shapes]
    if name == "batch_norm":
        inputs[-1].detach().abs_()
    x, *rest = inputs
    x = x if batched else x[:1]
    expected = (factor or 1) * reference(x, *rest)
    if factor:
        options = options | {"scaling": (factor, factor if name == "add_bias" else 0)}
    x, *rest = (a.movedim(1, -1) if format == "nhwc" and a.ndim > 1 else a for a in (x, *rest))
    found = getattr(ops, name)((x if batched else x[0]).clone(), *rest, format=format, batched=batched, **options)
    found = found if batched else found[None]
    if (format == "nhwc") != (name == "change_layout"):
        found = found.movedim(-1, 1)
    assert_same_gradients(found, expected, inputs)


@pytest.mark.parametrize(("name", "shapes", "reference", "options"), CASES)
def test_each_input_alone_gets_its_gradient(name, shapes, reference, options):
    for wanted in range(len(shapes)):
        inputs = [torch.rand(shape, dtype=torch.float64) for shape in shapes]
        inputs[wanted].requires_grad_()
        found = getattr(ops, name)(inputs[0].clone(), *inputs[1:], format="nchw", **options)
        # A sum's gradient arrives expanded.
        gradients = [torch.autograd.grad(y.sum(), inputs[wanted]) for y in (found, reference(*inputs))]
        assert_close(*gradients)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_are_exact_on_small_integers(dtype, device):
    shapes = (1, 2, 4, 5), (3, 2, 2, 2), (3,)
    inputs = [torch.randint(-2, 3, shape, device=device).to(dtype).requires_grad_() for shape in shapes]
    found = torch.autograd.grad(ops.conv(*inputs, format="nchw").sum(), inputs)
    expected = torch.autograd.grad(F.conv2d(*(a.double() for a in inputs)).sum(), inputs)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_winners_and_ties():
    x = torch.ones(1, 4, 1, requires_grad=True)
    y, winners = ops.pool(x, 2, ties="last", return_winners=True)
    y.sum().backward()
    assert (winners.flatten().tolist(), x.grad.flatten().tolist()) == ([1, 3], [0, 1, 0, 1])


def test_running_statistics_move_once():
    inputs = leaf(*X), leaf(4), leaf(4)
    ours, theirs = ([torch.ones(4, dtype=torch.float64) for _ in range(2)] for _ in range(2))
    found = ops.batch_norm_training(*inputs, ours, format="nchw")
    assert_same_gradients(found, F.batch_norm(inputs[0], *theirs, *inputs[1:], training=True), inputs)
    assert_close(ours, theirs)


def test_a_bias_is_added_to_a_slice_in_place():
    x, bias = leaf(3, 5, 4), leaf(4)
    found, expected = x.clone(), x.clone()
    part = found[1:, 2:]
    assert ops.add_bias(part, bias, scaling=(2, 3)) is part
    expected[1:, 2:] = 2 * bias + 3 * x[1:, 2:]
    assert_same_gradients(found, expected, [x, bias])


def test_constants_may_be_numpy_arrays():
    x, weights = leaf(*X), np.random.default_rng(0).random((5, 4, 3, 2))[::-1]
    assert_same_gradients(ops.conv(x, weights, format="nchw"), F.conv2d(x, torch.tensor(weights.copy())), [x])


def test_the_backward_pass_uses_the_context():
    context, x = ops.Context(route="events"), torch.ones(X, requires_grad=True)
    y = ops.pool(x, context=context)
    ops.conv(torch.ones(1, 3, 2), torch.ones(1, 1, 2), context=context)
    assert context.last_route == "events"
    y.sum().backward()
    assert context.last_route == "reference"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_parameter_is_updated_in_place_without_gradients(mode):
    x, weights = leaf(*X), leaf(5, 4, 3, 2)
    y = F.conv2d(x, weights)
    dy = torch.randn_like(y)
    expected = weights - 0.1 * torch.autograd.grad(y, weights, dy, retain_graph=True)[0]
    with mode():
        ops.conv_weight_gradient(x, dy, weights.shape, format="nchw", out=weights, scaling=(-0.1, 1))
        assert not ops.lrn(x, out=torch.empty_like(x)).requires_grad
    assert_close(weights, expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(dy)


def test_gradient_operations_work_until_they_are_differentiated():
    x, weights, dy = leaf(*X), leaf(5, 4, 1, 1), leaf(2, 5, 7, 9)
    dx = ops.conv_input_gradient(dy, weights, x.shape, format="nchw")
    assert_close(dx, F.conv_transpose2d(dy, weights))
    with pytest.raises(RuntimeError, match="conv_input_gradient has no derivative"):
        dx.sum().backward()


@pytest.mark.parametrize(("name", "shapes", "reference", "options"), CASES[:-1])
def test_a_second_derivative_is_refused(name, shapes, reference, options):
    inputs = [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    y = getattr(ops, name)(inputs[0].clone(), *inputs[1:], format="nchw", **options)
    gradients = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        sum(gradient.sum() for gradient in gradients).backward()


def test_a_penalty_on_the_gradient_of_a_plain_sum_is_refused():
    x, weights = leaf(1, 3, 2), leaf(1, 1, 2)
    (dx,) = torch.autograd.grad(ops.conv(x, weights).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(dx.sum() + weights.sum(), weights)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: ops.lrn(x, out=torch.empty_like(x)), "`out` has no derivative"),
        (lambda x: ops.lrn(torch.ones_like(x), out=x), "`out` has no derivative"),
        (lambda x: ops.lrn(np.ones(x.shape), out=x), "`out` has no derivative"),
        (lambda x: ops.conv(np.ones(x.shape), x), "type ndarray cannot carry"),
        (lambda x: ops.add_bias(x, torch.ones(2).double()), "is a leaf"),
        (lambda x: ops.add_bias(x[:, 1:], torch.ones(2).double()), "is a leaf"),
        (lambda x: ops.batch_norm_training(x, leaf(2), leaf(2), (x[0, 0], x[0, 1])), "`running` has no derivative"),
    ],
)
def test_what_has_no_gradient_is_refused_before_anything_is_written(action, message):
    x = leaf(1, 3, 2)
    before = x.clone()
    with pytest.raises(RuntimeError, match=message):
        action(x)
    assert torch.equal(x, before)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode_is_refused():
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(RuntimeError, match="no forward-mode derivative"):
        ops.lrn(forward.make_dual(torch.ones(X), torch.ones(X)))
