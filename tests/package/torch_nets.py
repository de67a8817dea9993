"""Networks as the libraries' users write them. Each maker returns the net, an input, and how PyTorch alone runs it."""

import norse.torch as norse
import sinabs
import sinabs.activation as sinabs_activation
import sinabs.layers as sinabs_layers
import snntorch
import snntorch.surrogate
import snntorch.utils
import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from spikingjelly.activation_based.model import parametric_lif_net, sew_resnet, spikformer, spiking_vgg
from torch import nn

NETS = {}


def net(make):
    NETS[make.__name__] = make
    return make


def spikes(*shape, rate=0.3):
    return (torch.rand(shape) < rate).float()


def stronger(model, gain):
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "weight" in name and parameter.dim() > 1:
                parameter *= gain
    return model


def in_steps(model, x):
    outputs = [model(frame) for frame in x]
    return (
        tuple(map(torch.stack, zip(*outputs, strict=True))) if isinstance(outputs[0], tuple) else torch.stack(outputs)
    )


def reset(model):
    # functional.reset_net remembers the modules of a net, and so misses one that was replaced.
    for module in model.modules():
        if hasattr(module, "reset"):
            module.reset()


def jelly(model, x):
    reset(model)
    return model(x)


def jelly_steps(model, x):
    reset(model)
    return in_steps(model, x)


def snn_steps(model, x):
    for module in model.modules():
        if isinstance(module, snntorch.SpikingNeuron):
            module.reset_mem()
    return in_steps(model, x)


def directly(model, x):
    return model(x)


def sinabs_run(model, x):
    # sinabs.reset_states leaves out a layer that has a child.
    for module in model.modules():
        if isinstance(module, sinabs_layers.StatefulLayer):
            module.reset_states()
    return model(x.transpose(0, 1)).transpose(0, 1)


def multi_step(model):
    functional.set_step_mode(model, "m")
    return model


def settled(model, x):
    """With the statistics of x, so that it also fires in evaluation."""
    norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    for module in norms:
        module.momentum = 1.0
    with torch.no_grad():
        jelly(model, x)
    for module in norms:
        module.momentum = 0.1
    return model, x, jelly


ARCTAN = {"surrogate_function": surrogate.ATan(), "detach_reset": True}


@net
def gesture():
    model = parametric_lif_net.DVSGestureNet(8, neuron.LIFNode, **ARCTAN)
    return settled(multi_step(stronger(model, 8)), spikes(4, 2, 2, 128, 128))


@net
def vgg():
    model = spiking_vgg.spiking_vgg11_bn(spiking_neuron=neuron.IFNode, num_classes=10, **ARCTAN)
    # Its classifier has 120 million weights for any image.
    model.avgpool = layer.AdaptiveAvgPool2d(1)
    model.classifier[0], model.classifier[3] = layer.Linear(512, 64), layer.Linear(64, 64)
    model.classifier[6] = layer.Linear(64, 10)
    return settled(multi_step(stronger(model, 8)), torch.randn(2, 2, 3, 32, 32))


@net
def sew():
    model = sew_resnet.sew_resnet18(spiking_neuron=neuron.IFNode, cnf="ADD", num_classes=10, **ARCTAN)
    return settled(multi_step(model), torch.randn(2, 2, 3, 40, 40))


def attentive(model):
    """From its own start, the attention hardly fires."""
    for block in model.blocks:
        block.attn.qkv_conv_bn[1].bias.data += 0.8
    return model


@net
def transformer():
    # With the first draw, one neuron of the stem lies within rounding of its threshold.
    torch.manual_seed(2)
    model = spikformer.Spikformer(3, 3, 20, 28, 4, 5, embed_dims=48, num_heads=4, depths=2)
    return settled(attentive(model), torch.randn(3, 2, 3, 20, 28))


@net
def transformer_on_images():
    model = spikformer.Spikformer(2, 3, 32, 32, 4, 5, embed_dims=64, num_heads=2, depths=1)
    return settled(attentive(model), torch.randn(3, 3, 32, 32))


@net
def jelly_neurons():
    kinds = [
        neuron.ParametricLIFNode(3.0, surrogate_function=surrogate.Sigmoid(3.0)),
        neuron.ParametricLIFNode(2.5, False, 0.8, None, surrogate.Erf(), True),
        neuron.LIFNode(1.7, False, 0.9, -0.2, surrogate.PiecewiseQuadratic()),
        neuron.IFNode(1.1, None, surrogate.SoftSign()),
        neuron.QIFNode(surrogate_function=surrogate.PiecewiseExp()),
        neuron.EIFNode(surrogate_function=surrogate.SuperSpike(), detach_reset=True),
        neuron.LIFNode(surrogate_function=surrogate.Rect(0.5)),
    ]
    model = nn.Sequential(*(part for kind in kinds for part in (layer.Linear(24, 24), kind)))
    return multi_step(stronger(model, 12)), spikes(19, 3, 24), jelly


@net
def jelly_single_steps():
    loop = layer.LinearRecurrentContainer(neuron.LIFNode(), 16, 16)
    model = nn.Sequential(
        nn.Conv2d(2, 6, 3, stride=2, padding=2, groups=2),
        neuron.LIFNode(),
        nn.AvgPool2d(2, padding=1),
        nn.Flatten(),
        layer.Dropout(0.25),
        nn.Linear(6 * 4 * 4, 16),
        loop,
        nn.Dropout(0.2),
        nn.Linear(16, 5),
    )
    return stronger(model, 6), spikes(6, 3, 2, 9, 11), jelly_steps


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first = layer.Conv2d(2, 12, 3, padding="same"), neuron.LIFNode(**ARCTAN)
        self.grow = layer.MaxPool2d(2, 1, 1)
        self.left, self.right = layer.Conv2d(8, 8, 1), layer.Conv2d(4, 5, 3, padding=2, dilation=2)
        self.a, self.b = neuron.IFNode(), neuron.LIFNode()
        self.up = layer.ConvTranspose2d(13, 3, 3, 2, 1, 1)
        self.out = neuron.LIFNode(store_v_seq=True)

    def forward(self, x):
        x = self.grow(self.first(self.stem(x)))
        left, right = x.split([8, 4], 2)
        mixed = self.a(self.left(left))
        mixed = mixed * (1 - left) + 0.5 * left
        self.out(self.up(torch.cat([mixed, self.b(torch.relu(self.right(right)))], 2)))
        return {"potentials": self.out.v_seq, "last": self.out.v, "rate": x.mean((3, 4))}


@net
def branches():
    return multi_step(stronger(Branches(), 4)), spikes(5, 2, 2, 6, 7), jelly


@net
def snn_convolutional():
    def leaky(**more):
        return snntorch.Leaky(0.5, spike_grad=snntorch.surrogate.fast_sigmoid(25), init_hidden=True, **more)

    convolutions = [nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), leaky(), nn.Conv2d(12, 64, 5), nn.MaxPool2d(2), leaky()]
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(64 * 4 * 4, 10), leaky(output=True))
    return stronger(model, 3), torch.rand(5, 3, 1, 28, 28), snn_steps


class SnnLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(20, 32), nn.Linear(32, 10)
        self.lif1 = snntorch.RLeaky(torch.rand(32), linear_features=32, learn_beta=True, learn_threshold=True)
        self.lif2 = snntorch.Leaky(0.95, learn_beta=True, reset_mechanism="none")

    def forward(self, x):
        (spk1, mem1), mem2 = self.lif1.init_rleaky(), self.lif2.init_leaky()
        fired, potentials = [], []
        for step in range(x.size(0)):
            spk1, mem1 = self.lif1(self.fc1(x[step]), spk1, mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            fired.append(spk2)
            potentials.append(mem2)
        return torch.stack(fired), torch.stack(potentials, dim=0)


@net
def snn_recurrent():
    return stronger(SnnLoop(), 2), spikes(21, 3, 20), directly


class SnnStill(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(30, 40), nn.Linear(40, 10)
        self.lif1, self.lif2 = snntorch.Leaky(beta=0.95), snntorch.Leaky(beta=0.95)

    def forward(self, x):
        mem1, mem2, fired, potentials = self.lif1.init_leaky(), self.lif2.init_leaky(), [], []
        for _ in range(7):
            spk1, mem1 = self.lif1(self.fc1(x.view(len(x), -1)), mem1)
            spk2, mem2 = self.lif2(self.fc2(spk1), mem2)
            fired.append(spk2)
            potentials.append(mem2)
        return torch.stack(fired), torch.stack(potentials)


@net
def snn_on_images():
    return stronger(SnnStill(), 2), torch.rand(4, 1, 5, 6), directly


@net
def snn_neurons():
    hidden = {"init_hidden": True}
    kinds = [
        snntorch.Synaptic(0.6, 0.8, learn_alpha=True, spike_grad=snntorch.surrogate.sigmoid(5), **hidden),
        snntorch.Synaptic(0.5, 0.9, reset_mechanism="zero", **hidden),
        snntorch.Leaky(0.9, reset_mechanism="zero", reset_delay=False, **hidden),
        snntorch.Leaky(0.8, reset_delay=False, learn_threshold=True, **hidden),
        snntorch.RLeaky(0.7, torch.rand(16), all_to_all=False, reset_mechanism="zero", **hidden),
        snntorch.RSynaptic(0.4, 0.7, linear_features=16, spike_grad=snntorch.surrogate.atan(3), **hidden),
        snntorch.Lapicque(R=2, C=1.0, **hidden),
    ]
    model = nn.Sequential(*(part for kind in kinds for part in (nn.Linear(16, 16), kind)))
    return stronger(model, 3), spikes(9, 3, 16), snn_steps


@net
def snn_convolutional_loop():
    cell = snntorch.RLeaky(0.8, conv2d_channels=8, kernel_size=3, init_hidden=True)
    return stronger(nn.Sequential(nn.Conv2d(2, 8, 3), cell), 2), spikes(6, 2, 2, 7, 8), snn_steps


def norse_steps(model, x):
    outputs, state = [], None
    for frame in x:
        output, state = model(frame, state)
        outputs.append(output)
    return torch.stack(outputs)


@net
def norse_cells():
    model = norse.SequentialState(
        nn.Conv2d(1, 8, 3),
        norse.LIFCell(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        norse.LIFRecurrentCell(72, 20, norse.LIFParameters(v_th=0.7, method="triangle", alpha=0.6)),
        nn.Linear(20, 12),
        norse.LIFBoxCell(norse.LIFBoxParameters(tau_mem_inv=torch.tensor(500.0))),
        norse.LILinearCell(12, 4),
    )
    return stronger(model, 5), spikes(12, 3, 1, 8, 8), norse_steps


@net
def norse_sequences():
    parts = [norse.Lift(nn.Linear(10, 24)), norse.LIF(), norse.LIFRecurrent(24, 16), nn.Linear(16, 3), norse.LI()]
    return stronger(norse.SequentialState(*parts), 6), spikes(15, 2, 10), lambda model, x: model(x)[0]


@net
def sinabs_dense():
    single = {"spike_fn": sinabs_activation.SingleSpike}
    model = nn.Sequential(
        nn.Linear(12, 20),
        sinabs_layers.LIF(5.0, 3.0, surrogate_grad_fn=sinabs_activation.PeriodicExponential()),
        nn.Linear(20, 20),
        sinabs_layers.LIF(torch.rand(20) + 2, reset_fn=sinabs_activation.MembraneReset(), train_alphas=True, **single),
        nn.Linear(20, 20),
        sinabs_layers.LIFRecurrent(3.0, nn.Linear(20, 20, False), surrogate_grad_fn=sinabs_activation.MultiGaussian()),
        nn.Linear(20, 4),
        sinabs_layers.ExpLeak(4.0),
    )
    return stronger(model, 7), spikes(11, 3, 12), sinabs_run


@net
def sinabs_convolutional():
    def cells():
        return sinabs_layers.IAFSqueeze(num_timesteps=5, min_v_mem=-1.0)

    parts = [
        nn.Conv2d(2, 8, 3, bias=False),
        cells(),
        sinabs_layers.SumPool2d(2),
        nn.Flatten(),
        nn.Linear(72, 6),
        cells(),
    ]

    def run(model, x):
        sinabs.reset_states(model)
        return model(x.transpose(0, 1).flatten(0, 1)).unflatten(0, (-1, 5)).transpose(0, 1)

    return stronger(nn.Sequential(*parts), 2), spikes(5, 3, 2, 8, 8), run
