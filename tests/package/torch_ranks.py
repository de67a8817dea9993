"""Two ranks of DistributedDataParallel, each of which must get the gradient of the whole batch."""

import sys

import gsyn
import torch
from spikingjelly.activation_based import functional, layer, neuron


def rank_of(rank, device, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(1)
    net = torch.nn.Sequential(layer.Linear(10, 16), neuron.ParametricLIFNode(v_threshold=0.2), layer.Linear(16, 3))
    functional.set_step_mode(net.to(device), "m")
    x = torch.rand(5, 8, 10).to(device)
    expected = torch.autograd.grad(net(x).square().mean(), list(net.parameters()))
    own = x.chunk(2, 1)[rank]
    parallel = torch.nn.parallel.DistributedDataParallel(gsyn.from_torch(net, own))
    for _ in range(2):
        parallel.zero_grad()
        parallel(own).square().mean().backward()
        torch.testing.assert_close([parameter.grad for parameter in net.parameters()], list(expected))
    print("agrees", flush=True)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(rank_of, tuple(sys.argv[1:]), 2)
