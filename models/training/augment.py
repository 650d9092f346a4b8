"""Random changes to a whole batch, on its device. Pixels run from 0 to 1.

Nothing here reads a value back from the device or branches on one, so a CUDA graph can record it.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from models.networks.encoder import to_gray


def uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """One draw for each image, shaped to broadcast over it."""
    return low + (high - low) * torch.rand(len(like), channels, 1, 1, device=like.device)


def factor(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return uniform(like, math.log(low), math.log(high), channels).exp()


def chance(like: Tensor, probability: float) -> Tensor:
    return (uniform(like, 0, 1) < probability).float()


def warp(
    images: Tensor, size: tuple[int, int], zoom: Tensor, shift: Tensor | float, mirror: bool = True
) -> Tensor:
    """Turns, flips, stretches, tilts and bends. A zoom above 1 looks closer."""
    x, y = _coordinates(size, images)
    # Half the turns are right angles, which keep the field's shape as a monitor shows it.
    angle = uniform(images, 0, 4).floor() + chance(images, 0.5) * uniform(images, -0.5, 0.5)
    cos, sin = (angle * math.pi / 2).cos(), (angle * math.pi / 2).sin()
    stretch = factor(images, 0.88, 1.14)
    depth = zoom * (1 + uniform(images, -0.08, 0.08) * x + uniform(images, -0.08, 0.08) * y)
    x, y = x * stretch * (1 - 2 * chance(images, 0.5)) / depth, y / stretch / depth
    grid = torch.cat([cos * x - sin * y, sin * x + cos * y], 1)
    grid = grid + shift * uniform(images, -1, 1, 2)
    grid = grid + 0.03 * chance(images, 0.5) * _smooth_noise(images, 2, 5, size)
    padding = "reflection" if mirror else "zeros"
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), "bilinear", padding, False)


def recolour(rgb: Tensor, strength: float) -> Tensor:
    """Other processors' colour casts, tone curves and lighting. At 1, enhanced light's too."""
    gray = to_gray(rgb)
    rgb = gray + (rgb - gray) * factor(rgb, 0.55, 1.45) ** strength
    rgb = rgb * factor(rgb, 0.8, 1.25, 3) ** strength
    if strength >= 1:
        # Narrow-band light shows the green and blue bands, in which vessels are darkest.
        narrow = torch.cat([rgb[:, 1:2] * 1.3, rgb[:, 2:3] * 0.7 + rgb[:, 1:2] * 0.5], 1)
        narrow = torch.cat([narrow, narrow[:, 1:2] * 0.85], 1)
        rgb = torch.lerp(rgb, narrow, chance(rgb, 0.2) * uniform(rgb, 0.5, 1))
    rgb = rgb.clamp(1e-4, 1) ** (factor(rgb, 0.65, 1.5) ** strength)
    lighting = 0.2 * strength * _smooth_noise(rgb, 1, 3, rgb.shape[-2:])
    return (rgb * factor(rgb, 0.7, 1.35) * lighting.exp()).clamp(0, 1)


def degrade(rgb: Tensor) -> Tensor:
    """Other processors' focus, edge enhancement, resolution and noise."""
    size = rgb.shape[-2:]
    coarse = functional.interpolate(functional.avg_pool2d(rgb, 2), size, mode="bilinear")
    rgb = torch.lerp(rgb, coarse, chance(rgb, 0.6) * uniform(rgb, -1.2, 1))
    smeared = functional.avg_pool2d(rgb, (1, 7), 1, (0, 3), count_include_pad=False)
    rgb = torch.lerp(rgb, smeared, chance(rgb, 0.08))
    noise = torch.randn_like(rgb[:, :1]) * chance(rgb, 0.4) * uniform(rgb, 0, 0.025)
    return (rgb + noise).clamp(0, 1)


def dress(rgb: Tensor) -> tuple[Tensor, Tensor]:
    """Adds a vendor's border, inset and text, so that none can stand for a label.

    Also returns what is still visible.
    """
    x, y = _coordinates(rgb.shape[-2:], rgb)
    octagon = x.abs() + y.abs() > uniform(rgb, 1.45, 1.9)
    circle = x**2 + (y * uniform(rgb, 0.7, 1)) ** 2 > uniform(rgb, 1, 1.5)
    margin = torch.maximum(x.abs(), y.abs()) > uniform(rgb, 0.88, 1)
    border = chance(rgb, 0.3) * octagon + chance(rgb, 0.2) * circle + chance(rgb, 0.1) * margin
    border = border.clamp(max=1)
    rgb = torch.lerp(rgb, uniform(rgb, 0, 0.08), border)

    across, down = x * (1 - 2 * chance(rgb, 0.3)), y * (1 - 2 * chance(rgb, 0.3))
    inset = (across < uniform(rgb, -0.8, -0.3)) & (down > uniform(rgb, 0.3, 0.8))
    inset = inset * chance(rgb, 0.25)
    rgb = torch.lerp(rgb, uniform(rgb, 0, 0.8, 3) * chance(rgb, 0.6), inset)

    strokes = torch.rand(len(rgb), 1, 160, 200, device=rgb.device) < 0.4
    strokes = functional.interpolate(strokes.float(), rgb.shape[-2:], mode="bilinear")
    words = _smooth_noise(rgb, 1, 14, rgb.shape[-2:]) > 0
    lines = (y * uniform(rgb, 70, 130)).sin() > 0
    column = (across < uniform(rgb, -0.85, -0.5)) & (down < uniform(rgb, -0.6, 0.6))
    text = strokes * (words & lines & column) * chance(rgb, 0.3)
    return torch.lerp(rgb, uniform(rgb, 0.7, 1), text), (1 - border) * (1 - inset)


def transplant(rgb: Tensor, masks: Tensor, outlined: Tensor) -> tuple[Tensor, Tensor]:
    """Blends shrunken lesions into other frames, since small ones are scarce and often missed.

    Some grafts hold plain mucosa in a lesion's shape, so that the seam predicts nothing.
    """
    size = (rgb.shape[-2], rgb.shape[-1])
    donors = torch.cat([rgb, masks * outlined], 1).roll(1, 0)
    donors = warp(donors, size, factor(rgb, 0.3, 0.8), 0.6, mirror=False)
    shape = functional.avg_pool2d(donors[:, 3:], 4)
    shape = functional.avg_pool2d(functional.max_pool2d(shape, 5, 1, 2), 5, 1, 2)
    alpha = functional.interpolate(shape, size, mode="bilinear")
    donors = torch.lerp(donors, torch.cat([rgb, masks], 1).flip(2), chance(rgb, 0.3))

    area = alpha.sum((2, 3), keepdim=True) + 1
    here = (rgb * alpha).sum((2, 3), keepdim=True) / area
    there = (donors[:, :3] * alpha).sum((2, 3), keepdim=True) / area
    rim = alpha * (to_gray(donors) < 0.04)
    fits = (to_gray(here) > 0.25) & (rim.sum((2, 3), keepdim=True) < 0.02 * area)
    fits = fits & ((alpha * masks).sum((2, 3), keepdim=True) < 1) & (area < 0.12 * math.prod(size))
    alpha = alpha * fits * outlined * chance(rgb, 0.5)
    graft = (donors[:, :3] * (here + 0.02) / (there + 0.02)).clamp(0, 1)
    return torch.lerp(rgb, graft, alpha), torch.lerp(masks, donors[:, 3:], alpha)


def _coordinates(size: tuple[int, ...], like: Tensor) -> tuple[Tensor, Tensor]:
    """The centres of pixels, from -1 to 1."""
    y, x = ((torch.arange(n, device=like.device) + 0.5) * 2 / n - 1 for n in size)
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def _smooth_noise(like: Tensor, channels: int, cells: int, size: tuple[int, ...]) -> Tensor:
    noise = torch.randn(len(like), channels, cells, cells, device=like.device)
    return functional.interpolate(noise, size, mode="bilinear", align_corners=True)
