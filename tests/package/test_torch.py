"""from_torch against the libraries themselves."""

import argparse
import copy
import gzip
import io
import os
import random
import re
import sys

import gsyn
import numpy as np
import pytest
from conftest import PARAMS, PROGRAM, ROOT, output_of

if os.environ.get("GSYN_REQUIRE_TORCH") != "1":
    for library in ("torch", "spikingjelly", "snntorch", "norse", "sinabs"):
        pytest.importorskip(library)

import snntorch
import torch
import torch_nets as nets
from spikingjelly.activation_based import layer, neuron, surrogate
from torch import nn
from torch.utils._pytree import tree_leaves

torch.backends.cudnn.conv.fp32_precision = "ieee"


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


def outputs_and_gradients(run, model, x):
    torch.manual_seed(2)
    outputs = tree_leaves(run(x))
    weights = torch.Generator().manual_seed(3)
    loss = sum((y * torch.randn(y.shape, generator=weights).to(y)).sum() for y in outputs)
    wanted = [tensor for tensor in (x, *model.parameters()) if tensor.requires_grad]
    return outputs, torch.autograd.grad(loss, wanted, allow_unused=True, materialize_grads=True)


def assert_close(found, expected, share=1e-4):
    floor = 1e-2 * max(float(right.detach().abs().max()) for right in expected)
    assert floor > 0
    for tensor, right in zip(found, expected, strict=True):
        torch.testing.assert_close(tensor, right, rtol=0, atol=share * max(float(right.detach().abs().max()), floor))


def assert_agrees(fast, model, x, run):
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers() if "running" in name or "tracked" in name}
    outputs, gradients = outputs_and_gradients(fast, model, x)
    tracked = [model.get_buffer(name).float().clone() for name in buffers]
    model.load_state_dict(buffers, strict=False)
    expected, expected_gradients = outputs_and_gradients(lambda x: run(model, x), model, x)
    assert_close(outputs, expected)
    assert_close(gradients, expected_gradients, 1e-3 if buffers else 1e-4)
    for found, name in zip(tracked, buffers, strict=True):
        assert_close([found], [model.get_buffer(name).float()])


def in_pytorch(fast):
    return [line.strip() for line in repr(fast).splitlines() if "PyTorch:" in line]


def small(*middle, device="cpu"):
    parts = [layer.Linear(10, 16), neuron.LIFNode(), *middle, layer.Linear(16, 8), neuron.ParametricLIFNode()]
    model = nets.multi_step(nets.stronger(nn.Sequential(*parts), 6)).to(device)
    return model, nets.spikes(6, 4, 10).to(device)


@pytest.mark.parametrize("name", nets.NETS)
def test_a_librarys_net_is_wholly_in_gsyn_and_agrees(name, device):
    model, x, run = nets.NETS[name]()
    model, x = model.to(device), x.to(device)
    fast = gsyn.from_torch(model, x)
    assert in_pytorch(fast) == []
    assert repr(fast).count("gsyn:") == 1
    assert_agrees(fast, model, x, run)
    fast.eval()
    assert in_pytorch(fast) == []
    with torch.no_grad():
        assert_close(tree_leaves(fast(x)), tree_leaves(run(model, x)))


@pytest.mark.parametrize("name", ["gesture", "branches", "snn_on_images"])
def test_the_input_and_frozen_statistics_get_their_gradients(name, device):
    model, x, run = nets.NETS[name]()
    model, x = model.to(device).eval(), x.to(device).requires_grad_()
    next(model.parameters()).requires_grad_(False)
    assert_agrees(gsyn.from_torch(model, x), model, x, run)


@pytest.mark.parametrize(
    "name", ["gesture", "transformer", "branches", "snn_recurrent", "snn_on_images", "sinabs_dense"]
)
def test_a_saved_model_runs_from_the_command(name, device):
    model, x, run = nets.NETS[name]()
    gsyn.from_torch(model, x, verify=False).save("saved/model.yaml")
    assert model.training
    output_of(PROGRAM, "run", "saved/model.yaml", "--output", "out", "--device", device)
    found = [np.load(f"out/{file}").swapaxes(0, 1) for file in sorted(os.listdir("out")) if file.startswith("output")]
    with torch.no_grad():
        expected = [y for y in tree_leaves(run(model.eval(), x)) if y.shape[:2] == found[0].shape[:2]]
    assert len(found) == len(expected)
    for right in expected:
        assert any(y.size == right.numel() and np.allclose(y.reshape(right.shape), right, atol=1e-4) for y in found)


class Sign(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.sign()

    @staticmethod
    def backward(_, gradient):
        return gradient * 3


sign = Sign.apply


class Quantised(nn.Linear):
    def forward(self, x):
        with torch.no_grad():
            self.weight.clamp_(-1, 1)
        return nn.functional.linear(sign(x - 0.5), sign(self.weight) * 0.3, self.bias)


class Moody(nn.Module):
    def forward(self, x):
        return x * 2 if x.sum() > 0 else x


@pytest.mark.parametrize(
    ("middle", "words"),
    [
        (lambda: nn.LayerNorm(16), "layer_norm"),
        (lambda: Quantised(16, 16), "Sign"),
        (Moody, "Moody"),
        (lambda: neuron.IFNode(0.9, surrogate_function=surrogate.S2NN()), "surrogate S2NN"),
        (lambda: neuron.KLIFNode(v_threshold=0.4), "neuron KLIFNode"),
    ],
)
def test_what_gsyn_does_not_know_stays_in_pytorch(middle, words, device):
    model, x = small(middle(), device=device)
    fast = gsyn.from_torch(model, x)
    assert any(line.startswith("PyTorch: 2") and words in line for line in in_pytorch(fast))
    assert repr(fast).count("gsyn:") == 2
    assert_agrees(fast, model, x, nets.jelly)
    with pytest.raises(ValueError, match="wholly in gsyn"):
        fast.save("model.yaml")


class Looped(nn.Module):
    def __init__(self, closes):
        super().__init__()
        self.first, self.second, self.third = (snntorch.Leaky(0.8, init_hidden=True) for _ in range(3))
        self.fc, self.back, self.norm, self.closes = nn.Linear(10, 12), nn.Linear(12, 12), nn.BatchNorm1d(12), closes

    def forward(self, x):
        for cell in (self.first, self.second, self.third):
            cell.reset_mem()
        earlier, total = torch.zeros(x.shape[1], 12, device=x.device), 0
        kept = torch.zeros(*x.shape[:2], 12, device=x.device)
        for step, frame in enumerate(x):
            drive = self.norm(self.first(self.fc(frame))) + self.back(self.closes(earlier))
            earlier = self.second(drive)
            kept[step] = self.third(earlier * 0.7)
            total = total + earlier
        return kept, total / len(x)


@pytest.mark.parametrize(("closes", "left"), [(torch.tanh, False), (torch.sin, True)])
def test_a_loop_through_pytorch_takes_only_its_own_neurons_there(closes, left, device):
    model, x = nets.stronger(Looped(closes), 3).to(device), nets.spikes(40, 5, 10).to(device)
    fast = gsyn.from_torch(model, x)
    assert [line.split(":")[1] for line in in_pytorch(fast) if "Leaky" in line] == [" second"] * left
    assert_agrees(fast, model, x, nets.directly)


def test_what_cannot_be_traced_is_refused_by_name():
    class Block(nn.Sequential):
        def forward(self, x):
            return super().forward(x) if x.max() > 0 else x

    model, x = small(Block(neuron.IFNode()))
    with pytest.raises(ValueError, match=r"cannot trace 2 \(Block\).*values of a tensor"):
        gsyn.from_torch(model, x)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda model, x: (model, x.numpy()), TypeError, "expected a tensor"),
        (lambda model, x: (model.double(), x), ValueError, "float64"),
        (lambda model, x: (model, x[..., :7]), ValueError, "neither whole nor one step"),
        (lambda model, x: (model[0], x), ValueError, "no neurons"),
    ],
)
def test_bad_arguments_are_refused(change, error, words):
    with pytest.raises(error, match=words):
        gsyn.from_torch(*change(*small()))


class Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x > 0).float()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * torch.exp(-ctx.saved_tensors[0].abs())


class Adaptive(nn.Module):
    def __init__(self):
        super().__init__()
        self.leak = nn.Parameter(torch.rand(16))
        self.reset()

    def reset(self):
        self.v = self.a = 0

    def forward(self, x):
        self.v = self.leak * self.v + x
        fired = Step.apply(self.v - 1 - self.a)
        self.v, self.a = self.v * (1 - fired.detach()), 0.9 * self.a + 0.2 * fired
        return fired


def adaptive(module, growth=0.2, slope="exp(-abs(x))"):
    lines = [
        f"v = leak * v + G; x = v - 1 - a; s = surrogate(x > 0, x, {slope})",
        f"v *= 1 - detach(s); a = 0.9 * a + {growth} * s",
    ]
    return gsyn.Neuron({"parameters": {"leak": module.leak}, "states": {"v": 0, "a": 0}, "update": lines, "spike": "s"})


def own_neurons():
    model = nn.Sequential(nn.Linear(10, 16), Adaptive(), nn.Linear(16, 16), Adaptive(), nn.Linear(16, 3))
    return nets.stronger(model, 4), nets.spikes(12, 4, 10)


def test_a_users_neuron_is_described_by_equations(device):
    model, x = (each.to(device) for each in own_neurons())
    fast = gsyn.from_torch(model, x, neurons={Adaptive: adaptive})
    assert in_pytorch(fast) == []
    assert_agrees(fast, model, x, nets.jelly_steps)


def test_verify_names_the_first_layer_that_differs():
    model, x = own_neurons()
    with pytest.raises(ValueError, match=r"^3 \(Adaptive\) is the first layer"):
        gsyn.from_torch(model, x, neurons={Adaptive: lambda cell: adaptive(cell, 0.2 if cell is model[1] else 0.3)})
    with pytest.raises(ValueError, match=r"gradient of 3\.leak differs"):
        gsyn.from_torch(model, x, neurons={Adaptive: lambda cell: adaptive(cell, slope="exp(-2 * abs(x))")})


def test_verify_accepts_spikes_that_rounding_moves(device):
    parts = [layer.Linear(300, 2000, False), neuron.IFNode(), layer.Linear(2000, 8), neuron.IFNode(0.1)]
    model, x = nets.multi_step(nn.Sequential(*parts)).to(device), torch.ones(2, 2, 300, device=device)
    # Each neuron's input is its threshold, but for the order of the sum.
    model[0].weight.data = torch.rand_like(model[0].weight)
    model[0].weight.data /= model[0].weight.data.sum(1, keepdim=True)
    # On a GPU, both may take the same cuBLAS kernel.
    assert device == "cuda" or not torch.equal(gsyn.from_torch(model[:2], x)(x), nets.jelly(model[:2], x))
    gsyn.from_torch(model.eval(), x)


def test_importing_leaves_the_net_and_the_generator_as_they_were():
    model, x, _ = nets.gesture()
    state, potentials, generator = copy.deepcopy(model.state_dict()), model.conv_fc[2].v.clone(), torch.get_rng_state()
    fast = gsyn.from_torch(model, x)
    assert torch.equal(generator, torch.get_rng_state())
    assert torch.equal(potentials, model.conv_fc[2].v)
    torch.testing.assert_close(fast.state_dict(), state, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert not any("forward" in vars(module) for module in model.modules())


def test_any_batch_and_length_and_any_strides(device):
    model, x = small(device=device)
    fast = gsyn.from_torch(model, x)
    for steps, batch in [(6, 4), (5, 3), (1, 4), (6, 1), (37, 9), (10, 10)]:
        x = nets.spikes(batch, 11, steps, rate=0.6).to(device).permute(2, 0, 1)[..., 1:]
        assert_agrees(fast, model, x, nets.jelly)


@pytest.mark.parametrize("example", [(5, 1, 10), (1, 3, 10), (1, 1, 10)])
def test_a_net_of_single_steps_keeps_its_time_whatever_the_example_and_follows_its_step_mode(example):
    model, x = small()
    nets.functional.set_step_mode(model, "s")
    fast = gsyn.from_torch(model, nets.spikes(*example))
    assert_agrees(fast, model, x, nets.jelly_steps)
    nets.functional.set_step_mode(model, "m")
    assert_agrees(fast, model, x, nets.jelly)


class Reporting(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.rate, self.options = small()[0], None, argparse.Namespace(gain=2.0)
        self.readout = neuron.LIFNode(v_threshold=float("inf"), step_mode="m", store_v_seq=True)

    def forward(self, x):
        fired = self.body(x * self.options.gain)
        self.rate = fired.mean()
        self.readout(fired)
        return self.readout.v_seq


def test_attributes_and_hooks_get_each_calls_results():
    model, x = Reporting(), nets.spikes(6, 4, 10)
    fast = gsyn.from_torch(model, x)
    assert model.rate is None
    assert "Node" not in repr(fast)
    seen = []
    model.body[1].register_forward_hook(lambda *call: seen.append(call[2]))
    for model.options.gain in (2.0, 2.0, 1.0):
        assert_agrees(
            lambda x: (fast(x), model.rate, seen.pop()),
            model,
            x,
            lambda *call: (nets.jelly(*call), model.rate, seen.pop()),
        )
    assert seen == []


@pytest.mark.parametrize(
    ("wrap", "words"),
    [(lambda y: argparse.Namespace(y=y), "returns a Namespace"), (lambda y: y * random.random(), "random numbers")],
)
def test_what_a_tape_would_freeze_is_refused(wrap, words):
    class Wrapped(nn.Sequential):
        def forward(self, x):
            return wrap(super().forward(x))

    model, x = small()
    with pytest.raises(ValueError, match=words):
        gsyn.from_torch(Wrapped(model), x)


def test_saving_says_what_it_leaves_out():
    class Offset(nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x) + self[0].bias)

    class Last(nn.Sequential):
        def forward(self, x):
            return super().forward(x)[-1]

    model, x = small()
    with pytest.raises(ValueError, match="a tensor that is added"):
        gsyn.from_torch(Offset(*model[:2]), x).save("model.yaml")
    with pytest.warns(UserWarning, match="whole layers on every step"):
        gsyn.from_torch(Last(*model), x).save("model.yaml")


def test_the_batch_may_come_first():
    model, x, _ = nets.sinabs_dense()
    expected = nets.sinabs_run(model, x).transpose(0, 1)
    assert_close([gsyn.from_torch(model, x.transpose(0, 1), batch_first=True)(x.transpose(0, 1))], [expected])
    model, x = small()
    fast = gsyn.from_torch(model, x.transpose(0, 1), batch_first=True)
    assert_close([fast(x.transpose(0, 1))], [nets.jelly(model, x).transpose(0, 1)])


def test_it_sees_every_change_of_the_net(device):
    model, x = small(device=device)
    fast = gsyn.from_torch(model, x)
    optimiser = torch.optim.Adam(fast.parameters(), 0.1)

    def step():
        fast(x).mean().backward()
        optimiser.step()

    changes = [
        step,
        lambda: model[0].weight.data.mul_(1.5),
        lambda: setattr(model[2], "weight", nn.Parameter(torch.randn(8, 16, device=device))),
        lambda: setattr(model[1], "tau", 1.3),
        lambda: setattr(model[1].surrogate_function, "alpha", 1.0),
        lambda: setattr(model[1], "surrogate_function", surrogate.ATan()),
        lambda: model.__setitem__(3, neuron.IFNode(step_mode="m")),
        lambda: setattr(model[3], "v_threshold", 0.3),
        lambda: setattr(model[3], "v_threshold", np.float64(0.6)),
        lambda: setattr(model[3], "v_reset", None),
        lambda: setattr(model[1], "v_threshold", torch.tensor(0.7)),
        lambda: model[1].v_threshold.mul_(0.5),
        lambda: setattr(model[1], "v_threshold", torch.tensor(0.9)),
    ]
    for change in changes:
        change()
        assert_agrees(fast, model, x, nets.jelly)


def test_gradients_accumulate_over_calls_in_any_order(device):
    model, x = small(layer.SeqToANNContainer(nn.BatchNorm1d(16)), layer.Dropout(0.3), device=device)
    twin = copy.deepcopy(model)

    def losses(run):
        torch.manual_seed(4)
        return run(x).square().sum(), run(1 - x).sum()

    first, second = losses(gsyn.from_torch(model, x))
    first.backward(retain_graph=True)
    (first + second).backward()
    first, second = losses(lambda x: nets.jelly(twin, x))
    (2 * first + second).backward()
    assert_close(*([parameter.grad for parameter in each.parameters()] for each in (model, twin)))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_a_change_of_the_weights_before_the_way_back_is_an_error():
    model, x = small()
    loss = gsyn.from_torch(model, x)(x).sum()
    with torch.no_grad():
        model[0].weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode_autocast_and_copies(device):
    model, x = small(nn.LayerNorm(16), device=device)
    with torch.no_grad():
        # Sixteen bits hold these exactly.
        for parameter in model.parameters():
            parameter.copy_((parameter * 16).round() / 16)
    fast = gsyn.from_torch(model, x)
    with torch.inference_mode():
        assert_close([fast(x[:5].clone())], [nets.jelly(model, x[:5])])
    expected, expected_gradients = outputs_and_gradients(lambda x: nets.jelly(model, x), model, x)
    with torch.autocast(device):
        outputs, gradients = outputs_and_gradients(fast, model, x)
    assert_close(outputs, expected)
    assert_close(gradients, expected_gradients, 1e-2)
    nets.functional.reset_net(fast)
    saved = io.BytesIO()
    torch.save(fast, saved)
    for twin in (copy.deepcopy(fast), torch.load(io.BytesIO(saved.getvalue()), weights_only=False)):
        assert_close([twin(x)], expected)
        twin.get_parameter("3.weight").data.zero_()
        assert not torch.equal(twin(x), fast(x))


def test_work_follows_the_callers_stream(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    model, x = small(device=device)
    fast = gsyn.from_torch(model, x)
    expected = outputs_and_gradients(fast, model, x)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(x)
        outputs, gradients = outputs_and_gradients(fast, model, late)
        assert_close([*outputs, *gradients], [*expected[0], *expected[1]], 0)


def test_distributed_data_parallel_averages_the_ranks_gradients(device, tmp_path):
    script = ROOT / "tests" / "package" / "torch_ranks.py"
    assert output_of(sys.executable, script, device, tmp_path / "store").count("agrees") == 2


def test_the_manuals_page_runs():
    page = (ROOT / "docs/guides/pytorch.md").read_text()
    names = {}
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), names)
    assert in_pytorch(names["fast"]) == in_pytorch(names["custom"]) == []
    np.save("mine.npy", np.ones((5, 8, 2, 16, 16), np.float32))
    output_of(PROGRAM, *re.search(r"^gsyn (run .*?) +#", page, re.MULTILINE)[1].split())
    assert np.load("output/model/output.npy").shape == (5, 8, 10)


def test_the_example_trains_with_and_without_the_line(device, tmp_path):
    images, labels = (np.load(PARAMS / "fashion" / f"{name}.npy").astype(np.uint8) for name in ("images", "labels"))
    for part, taken in (("train", slice(600)), ("t10k", slice(600, None))):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images[taken].tobytes()))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels[taken].tobytes()))
    options = ["--device", device, "--data", tmp_path, "--channels", 8, "--batch", 20, "--epochs", 2]
    text = output_of(sys.executable, ROOT / "examples" / "spikingjelly" / "compare.py", *options)
    accuracies = [float(line.split("%")[0].split()[-1]) for line in text.splitlines() if "%" in line]
    assert len(accuracies) == 2
    assert min(accuracies) > 40
    assert abs(accuracies[0] - accuracies[1]) < 6
