"""Draws what a colonoscope might see: a lit tube with folds, vessels, highlights and polyps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from models.findings import Rgb

WIDTH, HEIGHT = 640, 512
Plane = NDArray[Any]

_Y, _X = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32) / HEIGHT
# The colour of mucosa from darkness to glare. Dim tissue is redder, since red light scatters far.
_LEVELS = (0, 0.15, 0.4, 0.7, 1.0, 1.4)
_WHITE_LIGHT = (
    (14, 6, 4),
    (70, 30, 18),
    (148, 78, 50),
    (203, 124, 92),
    (232, 162, 130),
    (255, 218, 195),
)
_ENHANCED = (
    (6, 8, 6),
    (40, 38, 26),
    (98, 88, 62),
    (146, 134, 106),
    (178, 176, 152),
    (226, 232, 216),
)


@dataclass(frozen=True)
class Polyp:
    """Its centre as fractions of the field of view, and its radius as one of the field's height."""

    x: float = 0.36
    y: float = 0.62
    radius: float = 0.13
    neoplastic: bool = True


@dataclass
class _Tissue:
    light: Plane
    """How much light it returns: 0 is black and 1 is well exposed."""
    blood: Plane
    """Haemoglobin, which absorbs green and blue. Below 0 is pallor."""
    gloss: Plane
    """Where wet tissue mirrors the lamp, from 0 to 1."""


def draw(seed: int, polyps: Sequence[Polyp], enhanced: bool) -> Rgb:
    random = np.random.default_rng([seed, 1])
    tissue = _wall(random)
    for polyp in polyps:
        _grow(tissue, polyp, random)
    palette = np.array(_ENHANCED if enhanced else _WHITE_LIGHT).T
    ramp = np.stack([np.interp(np.arange(256) / 180, _LEVELS, channel) for channel in palette], -1)
    level = cv2.convertScaleAbs(np.maximum(tissue.light, 0), alpha=180)
    lit = cv2.split(cv2.applyColorMap(level, ramp.astype(np.uint8)[:, None]))
    absorbed = (0.3, 0.5, 0.55) if enhanced else (0.1, 0.5, 0.42)
    grain = 1.2 * _noise(random, 1.5)
    channels = []
    for channel, share in zip(lit, absorbed, strict=True):
        tinted = channel * np.maximum(1 - share * tissue.blood, 0)
        channels.append(cv2.convertScaleAbs(tinted + (255 - tinted) * tissue.gloss + grain))
    return np.asarray(cv2.GaussianBlur(cv2.merge(channels), (0, 0), 0.7), np.uint8)


def _wall(random: Generator) -> _Tissue:
    """Rings of folds, each hiding the wall behind it, that lead to the dark lumen."""
    centre = np.array([random.uniform(0.62, 0.82), random.uniform(0.28, 0.42)])
    x = _X - float(centre[0]) + 0.02 * _noise(random, 170)
    y = _Y - float(centre[1]) + 0.02 * _noise(random, 170)
    radius, angle = cv2.cartToPolar(x, y)
    turn, lean = random.uniform(0, 2 * np.pi, 2).tolist()
    # The three taeniae pull the lumen towards a triangle.
    radius *= 1 + 0.07 * np.cos(3 * angle + turn) + 0.1 * np.cos(angle + lean)
    depth = 2.1 * np.log(radius + 0.05) + 0.16 * np.cos(angle + turn) + random.uniform()
    ring, phase = np.floor(depth), depth % 1
    # A fold fades in and out around the wall, and each begins somewhere else.
    height = np.clip(0.75 + 0.5 * np.cos(angle + 2.4 * ring + lean), 0, 1)
    crest = np.exp(-(((phase - 0.13) / 0.17) ** 2)) * np.minimum(phase * 30, 1)
    relief = 1 + height * (0.2 * crest - 0.36 * phase**3)
    reach = 0.07 + 0.88 * (1 - np.exp(-((radius / 0.3) ** 1.5))) - 0.3 * np.maximum(radius - 0.6, 0)
    light = _blur(reach * relief, 1.2) * (
        1 + 0.035 * _noise(random, 60) + 0.012 * _noise(random, 6)
    )
    blood = 0.06 * _noise(random, 70) + 0.025 * _noise(random, 9)
    blood += _vessels(random) * (1 - 0.3 * crest * height) * np.minimum(3 * radius, 1)
    facing = crest * height * _noise(random, 90).clip(0, 1.3) + 0.25 * _noise(random, 40).clip(0)
    return _Tissue(light, blood, _glints(random, facing * np.minimum(light, 1)))


def _vessels(random: Generator) -> Plane:
    """Trees that wander and thin out: deep blurred ones, and fine ones near the surface."""
    # They are dense, because a patch without vessels is how a flat polyp looks.
    layers = []
    for trees, length, weight, softness in ((9, 34, 3, 2.6), (160, 20, 1, 0.9)):
        layer = np.zeros((HEIGHT, WIDTH), np.uint8)
        starts = random.uniform((0, 0, 0), (WIDTH, HEIGHT, 2 * np.pi), (trees, 3))
        for generation in range(3):
            turns = random.normal(0, 0.3, (len(starts), length >> generation))
            headings = starts[:, 2:] + turns.cumsum(axis=1)
            steps = 5 * np.stack([np.cos(headings), np.sin(headings)], axis=-1)
            paths = starts[:, None, :2] + steps.cumsum(axis=1)
            ink, width = 255 - 55 * generation, max(weight - generation, 1)
            cv2.polylines(layer, list(paths.astype(np.int32)), False, (ink,), width, cv2.LINE_AA)
            forks = np.dstack([paths, headings + random.choice((-0.9, 0.9), headings.shape)])
            starts = random.choice(forks.reshape(-1, 3), 3 * len(starts))
        layers.append(_blur(layer.astype(np.float32) / 255, softness))
    return np.asarray(0.5 * layers[0] + 0.42 * layers[1])


def _grow(tissue: _Tissue, polyp: Polyp, random: Generator) -> None:
    """An adenoma is red, lobed and ridged. A hyperplastic polyp is pale, smooth and dotted."""
    x = (_X - polyp.x * WIDTH / HEIGHT) / polyp.radius
    y = (_Y - polyp.y) / polyp.radius
    distance, angle = cv2.cartToPolar(x, y)
    lobed, turn = (0.04 if polyp.neoplastic else 0.015), random.uniform(0, 2 * np.pi)
    distance *= 1 + 0.07 * np.cos(2 * angle + turn) + lobed * np.cos(5 * angle + 2 * turn)
    inside = np.clip((1 - distance) * polyp.radius * 170, 0, 1)
    dome = np.sqrt(np.clip(1 - distance**2, 0, 1))
    if polyp.neoplastic:
        sulci = np.exp(-((_noise(random, polyp.radius * 300) / 0.25) ** 2))
        pits = np.exp(-((_noise(random, 5) / 0.55) ** 2))
        surface = 1 - 0.07 * sulci + 0.06 * pits
        blood = 0.36 + 0.12 * sulci - 0.2 * pits + 0.07 * _noise(random, 24)
    else:
        surface = 1 + 0.015 * _noise(random, 3)
        blood = -0.07 + 0.02 * _noise(random, 4)
    # It stands nearer the lamp than the wall does, and shades the wall behind it.
    wall = float(np.average(tissue.light, weights=inside + 1e-6))
    light = max(wall, 0.6) * (0.72 + 0.46 * dome - 0.07 * x + 0.05 * y) * surface
    away = np.clip(0.6 + 0.45 * np.cos(angle + 0.8), 0, 1)
    shade = 1 - 0.45 * away * np.exp(-np.maximum(distance - 1, 0) / 0.14)
    mirror = 1.5 * np.exp(-((x - 0.1) ** 2 + (y + 0.2) ** 2) / 0.09)
    tissue.light = tissue.light * shade * (1 - inside) + light * inside
    tissue.blood = tissue.blood * (1 - inside) + blood * inside
    tissue.gloss = tissue.gloss * (1 - inside) + _glints(random, mirror) * inside


def _glints(random: Generator, facing: Plane) -> Plane:
    """Broken highlights, the more the better the surface faces the lamp."""
    return np.asarray(np.clip(2.5 * (facing * (1 + 0.5 * _noise(random, 5)) - 1.15), 0, 1))


def _blur(plane: Plane, sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma))


def _noise(random: Generator, grain: float) -> Plane:
    """Smooth noise of unit spread, with features about `grain` pixels across."""
    coarse = random.standard_normal((int(HEIGHT / grain) + 2, int(WIDTH / grain) + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
