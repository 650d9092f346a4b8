"""Training CRCNet, on white-light frames that are each labelled malignant or not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.crops import cut, resize
from models.data.pixels import located_lesions, read_frame
from models.data.samples import Sample
from models.data.studies import SMALL_POLYP, is_routine
from models.findings import Light
from models.training import augment
from models.training.examples import (
    Batch,
    as_float,
    as_input,
    draw_weights,
    gather,
    mixed_precision,
    predict,
)
from models.training.loop import Objective, pick
from models.training.recipes import Recipe
from models.weights import Card


def usable(sample: Sample) -> bool:
    return sample.malignant is not None and sample.light != Light.ENHANCED and not sample.close_up


def positive(sample: Sample) -> bool:
    return bool(sample.malignant)


def objective(
    network: nn.Module, teacher: nn.Module | None, samples: Sequence[Sample], recipe: Recipe
) -> Objective:
    examples, owners = frames(samples, (256, 256))
    weights = torch.ones(len(owners))
    if not recipe.paper:
        weights = draw_weights(owners, examples["malignant"] > 0, 0.12)
        # Large benign lesions are what it must tell from cancer.
        weights[(examples["share"] > 2 * SMALL_POLYP) & (examples["malignant"] == 0)] *= 2
    device = next(network.parameters()).device
    examples = {name: tensor.to(device) for name, tensor in examples.items()}

    def loss(indices: Tensor) -> Tensor:
        batch = pick(examples, indices)
        rgb = augmented(as_float(batch["pixels"]), recipe.size, paper=recipe.paper)
        with mixed_precision(rgb):
            logits = network(as_input(rgb, recipe.size))[0].float().mean((1, 2))
        return focal_loss(logits, batch["malignant"])

    return Objective(network, weights, loss)


def augmented(rgb: Tensor, size: tuple[int, int], *, paper: bool = False) -> Tensor:
    """The paper's crop, perspective, flip, rotation, colour and lighting, then vendors' marks."""
    rgb = augment.recolour(augment.warp(rgb, size, augment.factor(rgb, 0.9, 1.3), 0.12), 0.6)
    return rgb if paper else augment.dress(augment.degrade(rgb))[0]


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Lin et al.'s, with gamma 2."""
    surprise = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    return ((1 - (-surprise).exp()) ** 2 * surprise).mean()


def validation_loss(network: nn.Module, examples: Batch) -> float:
    logits = torch.from_numpy(predict(network, examples["pixels"])[0]).mean((1, 2))
    return float(focal_loss(logits, examples["malignant"]))


def held_out(
    network: nn.Module, card: Card, samples: Sequence[Sample], logits: Any = None
) -> list[dict[str, Any]]:
    """For each frame: its logit and label, and whether a routine study could hold it."""
    examples, _ = frames(samples, card.size)
    if logits is None:
        logits = predict(network, examples["pixels"])[0].mean((1, 2))
    return [
        {
            "logit": float(logit),
            "label": bool(sample.malignant),
            "routine": is_routine(sample, share),
            "normal": sample.normal,
            "judged": bool(sample.malignancy_origin),
            "group": sample.group,
        }
        for sample, logit, share in zip(samples, logits, examples["share"].tolist(), strict=True)
    ]


def frames(samples: Sequence[Sample], size: tuple[int, int]) -> tuple[Batch, list[Sample]]:
    def read(sample: Sample) -> list[dict[str, Any]]:
        frame, field = read_frame(sample)
        boxes = [each.box for each in located_lesions(sample, *frame.shape[:2]) if each.box]
        largest = max((box.width * box.height for box in boxes), default=0)
        return [
            {
                "pixels": resize(cut(frame, field), size),
                "malignant": np.float32(bool(sample.malignant)),
                "share": np.float32(largest / (field.width * field.height)),
            }
        ]

    return gather(samples, read)
