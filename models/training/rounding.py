"""Decides whether a trained network may run in int8, and measures what it needs for that."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from models.data.samples import Sample
from models.networks.int8 import measure_ranges, quantise
from models.networks.loading import load
from models.training.examples import predict
from models.training.malignancy import frames
from models.weights import Card, Network, Tensors, Weights

IMAGES = 96
AGREEMENT = 0.99


def int8_ranges(weights: Weights, card: Card, samples: Sequence[Sample]) -> Tensors:
    """Nothing if int8 would change its decisions, or for the classifier, which runs seldom."""
    if card.network == Network.CLASSIFIER:
        return {}
    ordered = sorted(samples, key=lambda sample: not sample.malignant)
    malignant = min(sum(bool(sample.malignant) for sample in ordered), IMAGES // 2)
    spread = ordered[malignant :: max(1, len(ordered) // (2 * IMAGES))]
    pixels = frames([*ordered[:malignant], *spread], card.size)[0]["pixels"]
    network = load(weights)
    # Half of the images measure the ranges, and all of them check the result.
    if not (ranges := measure_ranges(network, pixels[::2])):
        return {}
    exact = _decisions(network, card, pixels)
    quantise(network, ranges)
    return ranges if (exact == _decisions(network, card, pixels)).mean() >= AGREEMENT else {}


def _decisions(network: nn.Module, card: Card, pixels: Tensor) -> NDArray[np.bool_]:
    """Whether each frame gets a finding, or a flag."""
    logits = predict(network, pixels)[0].reshape(len(pixels), -1)
    if card.network == Network.DETECTOR:
        return np.asarray(card.probability(logits.max(1)) >= card.thresholds["finding"])
    return np.asarray(card.probability(logits.mean(1)) >= card.thresholds["malignant_frame"])
