"""Fits only CRCNet's head, on features that are computed once. Dozens of cancers allow no more."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from models.data.samples import Sample
from models.networks.crcnet import CrcNet
from models.training import malignancy
from models.training.examples import as_float, as_input, mixed_precision

Features = list[NDArray[np.float32]]
"""For each sample, a row for each view of it. The first view is the one that serving sees."""
MALIGNANT_VIEWS = 1000
"""Shared among the malignant frames, up to 24 each."""
INVERSE_PENALTY = 1e-3


@torch.no_grad()
def features(
    network: CrcNet,
    samples: Sequence[Sample],
    size: tuple[int, int],
    cache: Path,
    progress: Callable[[float], None] = lambda _: None,
) -> Features:
    """The folds of a run share one cache, since the layers before the head never change."""
    known = load_file(cache) if cache.exists() else {}
    missing = [sample for sample in samples if str(sample.image.resolve()) not in known]
    copies = MALIGNANT_VIEWS // max(1, sum(map(malignancy.positive, samples)))
    device = network.eval().head.weight.device
    for start in range(0, len(missing), 8):
        chunk = missing[start : start + 8]
        rgb = as_float(malignancy.frames(chunk, size)[0]["pixels"].to(device))
        counts = [int(np.clip(copies, 1, 24)) if sample.malignant else 1 for sample in chunk]
        owners = np.concatenate([np.arange(len(chunk)), np.repeat(range(len(chunk)), counts)])
        views = torch.cat([rgb, malignancy.augmented(rgb[owners[len(chunk) :]], size)])
        with mixed_precision(views):
            parts = [network.encode(as_input(part, size)) for part in torch.split(views, 8)]
        pooled = torch.cat(parts).float().mean((2, 3)).cpu().numpy()
        for index, sample in enumerate(chunk):
            known[str(sample.image.resolve())] = pooled[owners == index]
        progress((start + len(chunk)) / len(missing))
    if missing:
        save_file(known, cache.with_suffix(".partial"))
        cache.with_suffix(".partial").replace(cache)
    return [known[str(sample.image.resolve())] for sample in samples]


@torch.no_grad()
def fit_head(network: CrcNet, samples: Sequence[Sample], views: Features) -> None:
    from sklearn.linear_model import LogisticRegression

    rows = np.concatenate(views)
    labels = np.repeat([bool(sample.malignant) for sample in samples], [len(v) for v in views])
    # The floor keeps nearly dead channels, which int8 rounds worst, from being magnified.
    mean, deviation = rows.mean(0), rows.std(0) + 0.25 * np.median(rows.std(0)) + 1e-6
    fit = LogisticRegression(C=INVERSE_PENALTY, max_iter=300).fit((rows - mean) / deviation, labels)
    weights = fit.coef_[0] / deviation
    assert network.head.bias is not None
    network.head.weight.zero_()[1, :, 0, 0] = torch.from_numpy(weights)
    network.head.bias.zero_()[1] = float(fit.intercept_[0] - weights @ mean)


@torch.no_grad()
def logits(network: CrcNet, views: Features) -> NDArray[np.float32]:
    plain = torch.from_numpy(np.stack([each[0] for each in views]))[:, :, None, None]
    return network.decode(plain.to(network.head.weight.device))[0].flatten().cpu().numpy()
