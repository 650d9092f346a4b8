"""Training examples as tensors, decoded once and kept on the device."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from models.data.samples import Sample

Batch = dict[str, Tensor]
FULL_GROUP = 12
"""A larger group, such as the frames of one video, is drawn only as often as one of this size."""


def gather(
    samples: Sequence[Sample], read: Callable[[Sample], list[dict[str, Any]]]
) -> tuple[Batch, list[Sample]]:
    """Stacks the examples that `read` makes of each sample, and names each one's sample."""
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(read, samples))
    rows = [row for each in made for row in each]
    owners = [sample for sample, each in zip(samples, made, strict=True) for _ in each]
    names = list(rows[0]) if rows else []
    return {n: torch.from_numpy(np.stack([row.pop(n) for row in rows])) for n in names}, owners


def draw_weights(owners: Sequence[Sample], favoured: Tensor, share: float) -> Tensor:
    """How often to draw each example, so that the favoured make up at least this share."""
    sizes = Counter(sample.group for sample in owners)
    weights = torch.tensor([min(1.0, FULL_GROUP / sizes[sample.group]) for sample in owners])
    theirs, others = weights[favoured].sum(), weights[~favoured].sum()
    if theirs > 0:
        weights[favoured] *= max(1, float(share / (1 - share) * others / theirs))
    return weights


def as_float(pixels: Tensor) -> Tensor:
    """From bytes with channels last, to 0 to 1 with channels first."""
    return pixels.permute(0, 3, 1, 2).float() / 255


def as_input(rgb: Tensor, size: tuple[int, int]) -> Tensor:
    """From 0 to 1 at any size, to what a network takes."""
    if tuple(rgb.shape[-2:]) != size:
        rgb = functional.interpolate(rgb, size, mode="bilinear", antialias=True)
    return (rgb * 255).contiguous(memory_format=torch.channels_last)


def mixed_precision(like: Tensor) -> torch.autocast:
    """bf16 where the hardware has it. Its cache of cast weights would go stale in a CUDA graph."""
    if like.is_cuda:
        enabled = torch.cuda.get_device_capability(like.device)[0] >= 8
    else:
        enabled = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(like.device.type, torch.bfloat16, enabled, cache_enabled=False)


@torch.no_grad()
def predict(network: nn.Module, pixels: Tensor) -> list[NDArray[np.float32]]:
    """Each of the network's outputs for all these images, in fp32."""
    device = next(network.parameters()).device
    network.eval()
    parts = [
        network(chunk.to(device).permute(0, 3, 1, 2).float()) for chunk in torch.split(pixels, 16)
    ]
    return [torch.cat(output).cpu().numpy() for output in zip(*parts, strict=True)]
