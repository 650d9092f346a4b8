"""Draws what a colonoscope might see: a lit tube with folds, vessels, highlights and polyps."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from models.findings import Rgb

WIDTH, HEIGHT = 640, 512
Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Polyp:
    """Its centre as fractions of the field of view, and its radius as one of the field's height."""

    x: float = 0.36
    y: float = 0.62
    radius: float = 0.13
    neoplastic: bool = True


def draw(seed: int, polyps: Sequence[Polyp], enhanced: bool) -> Rgb:
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32) / HEIGHT
    radius = np.hypot(x - random.uniform(0.6, 0.8), y - random.uniform(0.3, 0.45))
    light = np.clip(0.1 + 1.8 * radius, 0, 1)
    colour = np.array([215, 130, 100], np.float32) * light[..., None]
    for polyp in polyps:
        inside = np.hypot(x - polyp.x * WIDTH / HEIGHT, y - polyp.y) / polyp.radius
        dome = np.sqrt(np.clip(1 - inside**2, 0, 1))[..., None]
        tint = np.array([205, 95, 80] if polyp.neoplastic else [235, 175, 150], np.float32)
        colour = np.where(dome > 0, tint * (0.6 + 0.5 * dome), colour)
    colour *= 1 + 0.04 * _noise(random, 12)[..., None]
    if enhanced:
        colour = colour[..., [1, 1, 2]] * np.array([1.0, 1.05, 1.1], np.float32)
    return np.clip(colour, 0, 255).astype(np.uint8)


def _noise(random: np.random.Generator, grain: float) -> Plane:
    """Smooth noise of unit spread, with features about `grain` pixels across."""
    coarse = random.standard_normal((int(HEIGHT / grain) + 2, int(WIDTH / grain) + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
