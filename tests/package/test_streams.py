"""Work on the GPU is ordered with the streams of the arrays' libraries."""

import gc
import weakref

import gsyn
import numpy as np
import pytest
from gsyn import ops
from gsyn._dlpack import as_input, as_output

on_the_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)
CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13


class Producer:
    """Host memory that claims to be on a device, and notes the streams that it is asked for."""

    def __init__(self, array, device=CUDA):
        self.array, self.shape, self.dtype, self.device, self.streams = array, array.shape, array.dtype, device, set()

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, *, stream=None, **version):
        self.streams.add(stream)
        return self.array.__dlpack__(**version)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@pytest.mark.parametrize("view", [as_input, as_output])
@pytest.mark.parametrize("kind", [Producer, OldProducer])
@pytest.mark.parametrize(
    ("where", "stream", "asked"),
    [(CUDA, 0, 1), (CUDA, 2, 2), (CUDA, 0xABC0, 0xABC0), (MANAGED, 0, 1), (CPU, 0xABC0, None), (PINNED, 0, None)],
)
def test_the_producer_is_asked_for_the_stream(view, kind, where, stream, asked):
    producer = kind(np.ones((1, 2)), where)
    view(producer, stream)
    assert producer.streams == {asked}


def test_an_operation_asks_each_producer():
    x, weights, bias, y = (Producer(np.ones(shape)) for shape in [(1, 3, 2), (4, 1, 2), (4,), (1, 3, 4)])
    ops.conv(x, weights, bias, out=y, context=ops.Context())
    assert [producer.streams for producer in (x, weights, bias, y)] == [{1}] * 4
    assert (y.array == 3).all()


def test_a_view_keeps_its_memory():
    array = np.ones((1, 2))
    memory, view = weakref.ref(array), as_input(Producer(array), 0)
    del array
    gc.collect()
    assert memory() is not None
    del view
    assert memory() is None


def test_a_producers_refusal_is_shown():
    with pytest.raises(TypeError) as caught:
        as_input(Producer(np.array(["text"])), 0)
    assert isinstance(caught.value.__cause__, BufferError)


@pytest.fixture
def torch(device):
    return pytest.importorskip("torch")


def stall(torch):
    """Holds the current stream up for much longer than the host takes to queue what follows."""
    torch.cuda._sleep(500_000_000)


def late_ones(torch, x):
    x.zero_()
    torch.cuda.synchronize()
    stall(torch)
    return x.fill_(1)


# Each test runs twice, since a first call allocates and loads kernels, which waits for the whole device.


@on_the_gpu
@pytest.mark.parametrize("stream", ["current", "default", "other", "per thread"])
def test_an_operation_waits_for_its_input(torch, stream):
    side, other = torch.cuda.Stream(), torch.cuda.Stream()
    handles = {"default": 0, "other": other.cuda_stream, "per thread": 2}
    context = ops.Context("cuda", stream=handles[stream]) if stream in handles else None
    with torch.cuda.stream(side):
        x = torch.empty(2, 8, 4, device="cuda")
        for _ in range(2):
            y = ops.pool(late_ones(torch, x), mode="sum", context=context)
            torch.cuda.synchronize()
            assert (y == 2).all()


@on_the_gpu
def test_an_operation_runs_on_the_current_stream(torch):
    side = torch.cuda.Stream()
    x = torch.ones(2, 8, 4, device="cuda")
    for value in (1, 2):
        x.fill_(value)
        torch.cuda.synchronize()
        stall(torch)
        with torch.cuda.stream(side):
            assert (ops.pool(x, mode="sum") == 2 * value).all()
    assert not torch.cuda.default_stream().query()


@on_the_gpu
def test_the_current_stream_waits_for_a_contexts(torch):
    other = torch.cuda.Stream()
    context = ops.Context("cuda", stream=other.cuda_stream)
    x, y = torch.empty(2, 8, 4, device="cuda"), torch.zeros(2, 4, 4, device="cuda")
    for value in (1, 2):
        x.fill_(value)
        torch.cuda.synchronize()
        with torch.cuda.stream(other):
            stall(torch)
        assert (ops.pool(x, mode="sum", out=y, context=context) == 2 * value).all()


@on_the_gpu
def test_the_backward_pass_waits_for_its_gradient(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        x, dy = torch.ones(2, 8, 4, device="cuda", requires_grad=True), torch.empty(2, 4, 4, device="cuda")
        for _ in range(2):
            (dx,) = torch.autograd.grad(ops.pool(x, mode="sum"), x, late_ones(torch, dy))
            torch.cuda.synchronize()
            assert (dx == 1).all()


@on_the_gpu
def test_another_librarys_array_is_waited_for(torch):
    class Foreign(Producer):
        def __dlpack__(self, **request):
            return self.array.__dlpack__(**request)

    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.empty(2, 8, 4, device="cuda"), torch.empty(2, 4, 4, device="cuda")
        for _ in range(2):
            ops.pool(Foreign(late_ones(torch, x)), mode="sum", out=Foreign(y))
            torch.cuda.synchronize()
            assert (y == 2).all()


@on_the_gpu
def test_an_operation_runs_on_the_tensors_device(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    y = ops.pool(torch.ones(2, 8, 4, device="cuda:1"), mode="sum")
    assert (y.device.index, torch.cuda.current_device()) == (1, 0)
    assert (y == 2).all()


@on_the_gpu
@pytest.mark.parametrize("has_stream", [False, True])
def test_a_simulation_waits_for_what_it_is_fed(torch, has_stream):
    own = torch.cuda.Stream()
    model = {"layers": {"x": {"type": "input", "shape": [4]}}}
    sim = gsyn.Simulation(model, device="cuda", stream=own.cuda_stream if has_stream else 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.empty(1, 4, device="cuda")
        for _ in range(2):
            sim.feed("x", late_ones(torch, x))
            sim.step()
            assert (sim.read("x") == 1).all()
