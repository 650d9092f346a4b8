"""Eight-bit networks: measures activations once, then marks where a runtime may round them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from models.networks.crcnet import CrcNet
from models.networks.loading import INT8_PREFIX
from models.weights import Tensors

WEIGHT_LEVELS = 63
"""Seven bits. Without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow."""


@torch.no_grad()
def measure_ranges(network: nn.Module, pixels: Tensor) -> dict[str, NDArray[np.float32]]:
    """The peak, mean and least of each channel that a roundable convolution reads."""
    seen: dict[str, list[Tensor]] = {}

    def record(name: str, _module: nn.Module, inputs: tuple[Tensor]) -> None:
        channels = inputs[0].transpose(0, 1).flatten(1)
        summary = torch.stack([channels.amax(1), channels.mean(1), channels.amin(1)])
        seen.setdefault(name, []).append(summary)

    hooks = [
        getattr(layer, child).register_forward_pre_hook(partial(record, name))
        for name, layer, child in _convolutions(network)
    ]
    for chunk in torch.split(pixels, 8):
        network(chunk.permute(0, 3, 1, 2).float())
    for hook in hooks:
        hook.remove()
    stacked = {name: torch.stack(summaries).numpy() for name, summaries in seen.items()}
    return {
        n: np.stack([s[:, 0].max(0), s[:, 1].mean(0), s[:, 2].min(0)]) for n, s in stacked.items()
    }


@torch.no_grad()
def quantise(network: nn.Module, ranges: Tensors) -> None:
    """Makes the network round as int8 does, in operations that OpenVINO turns into the real one."""
    if isinstance(network, CrcNet):
        return _quantise_densenet(network, ranges)
    for name, layer, child in list(_convolutions(network)):
        setattr(layer, child, _ShiftedConvolution(getattr(layer, child), *_tensors(ranges[name])))
    return None


def _quantise_densenet(network: CrcNet, ranges: Tensors) -> None:
    """Each convolution follows a norm and a ReLU, so the norm can even out its channels."""
    sites = list(_convolutions(network))
    limits = {}
    for name, layer, child in sites:
        norm = getattr(layer, child.replace("conv", "norm"))
        peaks, means = _tensors(ranges[name])[:2]
        scale = _even_out(getattr(layer, child), peaks)
        norm.weight /= scale
        norm.bias /= scale
        limits[name] = max(float((peaks / scale).max()), 1e-6), means / scale
    for name, layer, child in sites:
        convolution = getattr(layer, child)
        if child == "conv1":
            convolution, layer.norm2 = fuse_conv_bn_eval(convolution, layer.norm2), nn.Identity()
        setattr(layer, child, _RoundedConvolution(convolution, *limits[name]))
    for name, block in list(network.features.named_children()):
        if name.startswith("denseblock"):
            setattr(network.features, name, _GrowingBlock(block))
        elif name.startswith("transition"):
            # Averaging and a 1 x 1 convolution commute, and this order is a quarter of the work.
            norm, relu, convolution, pool = block.children()
            setattr(network.features, name, nn.Sequential(norm, relu, pool, convolution))


def _convolutions(network: nn.Module) -> Iterator[tuple[str, Any, str]]:
    """Those that do most of the work: each one's ranges' name, its layer and its name there."""
    dense = isinstance(network, CrcNet)
    for name, layer in network.get_submodule("features" if dense else "").named_modules():
        for child in ("conv", "conv1", "conv2") if dense else ("fc1", "fc2"):
            if isinstance(getattr(layer, child, None), nn.Conv2d):
                yield f"{INT8_PREFIX}{name}.{child}", layer, child


def _tensors(rows: NDArray[Any]) -> tuple[Tensor, ...]:
    return torch.tensor(rows, dtype=torch.float32).unbind()


def _even_out(convolution: nn.Conv2d, spans: Tensor) -> Tensor:
    """What to divide each input channel by. The weights are changed to make up for that.

    Channels differ a hundredfold in range, but share one step.
    """
    weight = convolution.weight
    scale = (spans.clamp(min=1e-3) / weight.abs().amax((0, 2, 3)).clamp(min=1e-4)).sqrt()
    weight *= scale[:, None, None]
    return scale


class _ShiftedConvolution(nn.Module):
    """A 1 x 1 convolution whose inputs may be negative, so each is first lifted to start at 0."""

    def __init__(self, convolution: nn.Conv2d, peaks: Tensor, means: Tensor, least: Tensor) -> None:
        super().__init__()
        assert convolution.bias is not None
        convolution.bias += convolution.weight.sum((2, 3)) @ least
        scale = _even_out(convolution, peaks - least)
        self.gain = nn.Parameter((1 / scale).view(1, -1, 1, 1))
        self.lift = nn.Parameter((-least / scale).view(1, -1, 1, 1))
        limit = max(float(((peaks - least) / scale).max()), 1e-6)
        self.convolution = _RoundedConvolution(convolution, limit, (means - least) / scale)

    def forward(self, features: Tensor) -> Tensor:
        return self.convolution.forward(features * self.gain + self.lift)


class _GrowingBlock(nn.Module):
    """A dense block that grows one tensor, rather than joining all earlier ones for each layer.

    Otherwise OpenVINO copies the rounding onto every input of every join, and a thousand small
    kernels cost 570 MB and 4 s at each start.
    """

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(*layer.children()) for layer in block.children())

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], 1)
        return features


class _RoundedConvolution(nn.Module):
    def __init__(self, convolution: nn.Conv2d, limit: float, means: Tensor) -> None:
        super().__init__()
        self.step, self.padding = limit / 255, convolution.padding
        self.weight = convolution.weight
        self.steps = self.weight.abs().amax((1, 2, 3)).clamp(min=1e-8) / WEIGHT_LEVELS
        self.zeros = torch.zeros(len(self.weight), dtype=torch.int32)
        # Inputs are never negative, so the weights' rounding errors shift each output's mean.
        shift = (self._rounded() - self.weight).sum((2, 3)) @ means
        self.bias = nn.Parameter(-shift if convolution.bias is None else convolution.bias - shift)

    def forward(self, features: Tensor) -> Tensor:
        features = torch.fake_quantize_per_tensor_affine(features, self.step, 0, 0, 255)
        return functional.conv2d(features, self._rounded(), self.bias, padding=self.padding)

    def _rounded(self) -> Tensor:
        return torch.fake_quantize_per_channel_affine(
            self.weight, self.steps, self.zeros, 0, -127, 127
        )
