"""Training the light's perceptron. It takes seconds on a CPU."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from models.crops import cut, resize
from models.data.pixels import read_frame
from models.data.samples import Sample
from models.field import lit
from models.findings import Light, Rgb
from models.light import LIMIT, SIZE, colour_features, enhanced_logit
from models.training.examples import gather
from models.weights import Card, Network, Tensors

CASTS = 3
"""Copies of each frame under other processors' colour balance. A scarce kind gets more."""
NARROWED = 0.15
"""The share of white frames that are also recoloured as narrow-band light, which data lack."""


def usable(sample: Sample) -> bool:
    """Frames with no label count as white, as nearly all are, unless their tissue is green."""
    return sample.light is not None or sample.whole_frame


def positive(sample: Sample) -> bool:
    return sample.light == Light.ENHANCED


def fit(samples: Sequence[Sample], held_out: Sequence[Sample], seed: int) -> tuple[Card, Tensors]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    def read(sample: Sample) -> list[dict[str, Any]]:
        view = _view(sample)
        enhanced = positive(sample) if sample.light else _green(view)
        random = np.random.default_rng([seed, int(view.sum())])
        copies = CASTS * (6 if enhanced or sample.close_up else 1)
        views = [(view, enhanced)] + [(_cast(view, random), enhanced) for _ in range(copies)]
        if not enhanced and random.random() < NARROWED:
            views += [(_narrowed(view, random), True) for _ in range(CASTS)]
        return [{"features": colour_features(v), "enhanced": label} for v, label in views]

    examples, _ = gather(samples, read)
    features, labels = examples["features"].numpy(), examples["enhanced"].numpy()
    mean, deviation = features.mean(0), features.std(0) + 1e-3
    network = MLPClassifier(
        (48,), alpha=0.05, max_iter=60, learning_rate_init=0.002, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(((features - mean) / deviation).clip(-LIMIT, LIMIT), labels)
    tensors = {"mean": mean, "deviation": deviation}
    for index, layer in enumerate(("hidden", "output")):
        tensors[f"{layer}.weight"] = network.coefs_[index]
        tensors[f"{layer}.bias"] = network.intercepts_[index]

    figures = {}
    for light in Light:
        if views := [_view(sample) for sample in held_out if sample.light == light]:
            calls = enhanced_logit(np.stack([colour_features(v) for v in views]), tensors) >= 0
            figures[f"{light} right"] = round(float(np.mean(calls == (light != Light.WHITE))), 4)
    card = Card(Network.LIGHT, "colour-perceptron", SIZE, {"enhanced": 0.5})
    return replace(card, figures=figures), tensors


def _view(sample: Sample) -> Rgb:
    frame, field = read_frame(sample)
    return resize(cut(frame, field), (2 * SIZE[0], 2 * SIZE[1]))


def _green(view: Rgb) -> bool:
    red, green, blue = view[lit(view)].T.astype(int)
    return bool(((green >= red) & (green > blue + 5)).sum() > 0.08 * len(red))


def _cast(view: Rgb, random: np.random.Generator) -> Rgb:
    gains = np.exp(random.normal(0, 0.025, 3) + random.normal(0, 0.12))
    curves = (np.arange(256)[:, None] / 255) ** np.exp(random.normal(0, 0.1)) * gains
    return np.asarray(cv2.LUT(view, (255 * curves.clip(0, 1)).astype(np.uint8)[None]), np.uint8)


def _narrowed(view: Rgb, random: np.random.Generator) -> Rgb:
    """Narrow-band light shows its green band as red, and its blue band as green and blue."""
    shares = random.uniform([0, 0.3, 0.7], [0.5, 0.9, 1])
    bands = np.array([[s, 1 - s, 0] if i == 0 else [0, 1 - s, s] for i, s in enumerate(shares)])
    mixed = view @ bands.T
    balance = (
        random.uniform([0.8, 1, 0.7], [1.08, 1, 1.05]) * view.mean() / (mixed.mean((0, 1)) + 1)
    )
    return np.asarray((mixed * balance).clip(0, 255), np.uint8)
