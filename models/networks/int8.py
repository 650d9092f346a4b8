"""Eight-bit CRCNet: measures its activations once, then marks where a runtime may round them."""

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
def measure_ranges(network: CrcNet, pixels: Tensor) -> dict[str, NDArray[np.float32]]:
    """The peak and the mean of each channel that a convolution reads, on these images."""
    seen: dict[str, list[Tensor]] = {}

    def record(name: str, _module: nn.Module, inputs: tuple[Tensor]) -> None:
        summary = torch.stack([inputs[0].amax((0, 2, 3)), inputs[0].mean((0, 2, 3))])
        seen.setdefault(name, []).append(summary)

    hooks = [
        getattr(layer, f"conv{n}").register_forward_pre_hook(partial(record, name))
        for name, layer, n in _convolutions(network)
    ]
    device = next(network.parameters()).device
    for chunk in torch.split(pixels, 8):
        network(chunk.to(device).permute(0, 3, 1, 2).float())
    for hook in hooks:
        hook.remove()
    stacked = {name: torch.stack(summaries).cpu().numpy() for name, summaries in seen.items()}
    return {name: np.stack([s[:, 0].max(0), s[:, 1].mean(0)]) for name, s in stacked.items()}


@torch.no_grad()
def quantise(network: CrcNet, ranges: Tensors) -> None:
    """Makes the network round as int8 does, in operations that OpenVINO turns into the real one."""
    sites = list(_convolutions(network))
    limits = {}
    for name, layer, n in sites:
        # Channels differ a hundredfold in range, but share one step. So each is brought nearer to
        # the others, and the weights that read it make up for that.
        norm, weight = getattr(layer, f"norm{n}"), getattr(layer, f"conv{n}").weight
        peaks, means = torch.tensor(ranges[name], dtype=torch.float32)
        scale = (peaks.clamp(min=1e-3) / weight.abs().amax((0, 2, 3)).clamp(min=1e-4)).sqrt()
        norm.weight /= scale
        norm.bias /= scale
        weight *= scale[:, None, None]
        limits[name] = max(float((peaks / scale).max()), 1e-6), means / scale
    for name, layer, n in sites:
        convolution = getattr(layer, f"conv{n}")
        if n == "1":
            convolution, layer.norm2 = fuse_conv_bn_eval(convolution, layer.norm2), nn.Identity()
        setattr(layer, f"conv{n}", _RoundedConvolution(convolution, *limits[name]))
    for name, block in list(network.features.named_children()):
        if name.startswith("denseblock"):
            setattr(network.features, name, _GrowingBlock(block))


def _convolutions(network: CrcNet) -> Iterator[tuple[str, Any, str]]:
    """Each one that follows a norm and a ReLU: its ranges' name, its layer and its number."""
    for name, layer in network.features.named_modules():
        for number in ("", "1", "2"):
            if hasattr(layer, f"conv{number}"):
                yield f"{INT8_PREFIX}{name}.conv{number}", layer, number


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
