"""Training the detector, from masks, boxes, or only the word that a frame has a lesion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from models.crops import cut, resize
from models.data.pixels import located_lesions, read_frame, read_mask
from models.data.samples import Sample
from models.data.truth import Truth
from models.findings import Rgb
from models.looks import Logits, Scene, detect
from models.networks.detector import Detector
from models.networks.hsu import GRID, HsuDetector
from models.training import augment
from models.training.distillation import Imitation
from models.training.examples import (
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

MOST_BOXES = 6


def usable(sample: Sample) -> bool:
    return sample.whole_frame


def positive(sample: Sample) -> bool:
    return bool(sample.lesions)


def objective(
    network: nn.Module, teacher: nn.Module | None, samples: Sequence[Sample], recipe: Recipe
) -> Objective:
    if isinstance(network, HsuDetector):
        return _paper_objective(network, [s for s in samples if s.located], recipe)
    assert isinstance(network, Detector)
    size = recipe.teacher.size if recipe.teacher else recipe.size
    stored = (recipe.size[0] * 7 // 4, recipe.size[1] * 7 // 4)

    def read(sample: Sample) -> list[dict[str, Any]]:
        frame, field = read_frame(sample)
        both = np.dstack([frame, read_mask(sample, *frame.shape[:2])])
        return [{"pixels": resize(cut(both, field), stored), "located": np.float32(sample.located)}]

    examples, owners = gather(samples, read)
    device = next(network.parameters()).device
    examples = {name: tensor.to(device) for name, tensor in examples.items()}
    imitation = None
    if isinstance(teacher, Detector):
        imitation = Imitation(network.encoder, teacher.encoder).to(device)

    def loss(indices: Tensor) -> Tensor:
        batch = pick(examples, indices)
        located = batch["located"].view(-1, 1, 1, 1)
        # With no mask and no teacher, the lesion must stay in view for its label to hold.
        rgb, masks = _augment(batch["pixels"], size, located, located + (teacher is not None))
        with mixed_precision(rgb):
            maps = network.encoder(as_input(rgb, recipe.size))
            logits = _enlarged(network.decode(maps, recipe.size[1])[0], recipe)
        masks = functional.interpolate(masks, logits.shape[-2:], mode="bilinear", antialias=True)
        if not isinstance(teacher, Detector) or imitation is None:
            somewhere = functional.softplus(-logits.amax((1, 2, 3)))
            return torch.lerp(0.1 * somewhere, _mask_loss(logits, masks), located.flatten()).mean()
        with mixed_precision(rgb):
            with torch.no_grad():
                taught_maps = teacher.encoder(as_input(rgb, size))
                taught = _enlarged(teacher.decode(taught_maps, size[1])[0], recipe)
            copied = imitation(maps, taught_maps)
        masks = torch.lerp((2 * taught).sigmoid(), masks, located)
        softened = cross_entropy(logits / 2, (taught / 2).sigmoid())
        return _mask_loss(logits, masks).mean() + 2 * softened + 2 * copied  # type: ignore[no-any-return]

    normal = torch.tensor([sample.normal for sample in owners])
    return Objective(network, draw_weights(owners, normal, 0.27), loss, imitation)


def held_out(network: nn.Module, card: Card, samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """For each frame, each candidate's logit and whether it is real (None if that is unknown)."""

    def run(images: list[Rgb]) -> list[Logits]:
        return list(predict(network, torch.from_numpy(np.stack(images)))[0]) if images else []

    def row(sample: Sample) -> dict[str, Any]:
        frame, field = read_frame(sample)
        scene = Scene(field, cut(frame, field), lambda box, size: resize(cut(frame, box), size))
        [found] = detect([scene], card.size, run)
        truth = Truth.of(sample, *frame.shape[:2])
        real = [bool(truth.hit_by(each.box(field))) if sample.located else None for each in found]
        return {"normal": sample.normal, "logits": [c.logit for c in found], "real": real}

    return [row(sample) for sample in samples]


def _augment(
    pixels: Tensor, size: tuple[int, int], located: Tensor, may_crop: Tensor
) -> tuple[Tensor, Tensor]:
    both = as_float(pixels)
    free = augment.chance(both, 0.75) * may_crop.clamp(max=1)
    zoom = augment.factor(both, 0.6, 2.4) ** free * augment.factor(both, 0.95, 1.05)
    both = augment.warp(both, size, zoom, free * (1.15 - 1 / zoom).clamp(min=0.15))
    rgb, masks = augment.transplant(both[:, :3], both[:, 3:], located)
    rgb, visible = augment.dress(augment.degrade(augment.recolour(rgb, 1)))
    return rgb, masks * visible


def _enlarged(logits: Tensor, recipe: Recipe) -> Tensor:
    size = (recipe.size[0] // 2, recipe.size[1] // 2)
    return functional.interpolate(logits.float(), size, mode="bilinear")


def _mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """For each frame: its pixels, its overlap, and the peaks that decide what is reported."""
    whole = (1, 2, 3)
    # Edges, and so all of a small lesion, weigh more than the middle of a large one.
    coarse = functional.avg_pool2d(masks, 4)
    around = functional.avg_pool2d(coarse, 5, 1, 2, count_include_pad=False)
    around = functional.interpolate(around, masks.shape[-2:], mode="bilinear")
    weights = 1 + 5 * (around - masks).abs()
    pixels = (weights * cross_entropy(logits, masks, reduction="none")).sum(whole)
    chances = logits.sigmoid()
    shared = (weights * chances * masks).sum(whole)
    dice = 1 - (2 * shared + 1) / ((weights * (chances + masks)).sum(whole) + 1)
    inside = masks > 0.5
    present = inside.sum(whole) > 10
    missed = functional.softplus(-logits.masked_fill(~inside, -20).amax(whole))
    invented = functional.softplus(logits.masked_fill(around > 0.01, -20).amax(whole))
    return pixels / weights.sum(whole) + present * (dice + 0.15 * missed) + 0.15 * invented


def _paper_objective(network: HsuDetector, samples: Sequence[Sample], recipe: Recipe) -> Objective:
    """YOLOv2's: each box belongs to the cell of its centre and the anchor nearest its shape."""

    def read(sample: Sample) -> list[dict[str, Any]]:
        frame, field = read_frame(sample)
        boxes = np.zeros((MOST_BOXES, 4), np.float32)
        for row, lesion in zip(boxes, located_lesions(sample, *frame.shape[:2]), strict=False):
            assert lesion.box
            x, y, w, h = lesion.box
            row[:] = x + w / 2 - field.x, y + h / 2 - field.y, w, h
            row /= np.tile(field[2:], 2)
        return [{"pixels": resize(cut(frame, field), recipe.size), "boxes": boxes}]

    examples, owners = gather(samples, read)
    examples = {name: tensor.to(network.anchors.device) for name, tensor in examples.items()}

    def loss(indices: Tensor) -> Tensor:
        batch = pick(examples, indices)
        rgb = augment.recolour(as_float(batch["pixels"]), 0.5)
        across, down = augment.chance(rgb, 0.5), augment.chance(rgb, 0.5)
        rgb = torch.lerp(rgb, rgb.flip(3), across)
        rgb = torch.lerp(rgb, rgb.flip(2), down)
        centres, sizes = torch.split(batch["boxes"][:, :, None], 2, 3)
        centres = torch.lerp(centres, 1 - centres, torch.cat([across, down], 3)).clamp(0, 0.999)
        with mixed_precision(rgb):
            rows = network(as_input(rgb, recipe.size))[0][:, None]
        shared = torch.minimum(sizes, network.anchors).prod(3)
        fit = shared / (sizes.prod(3) + network.anchors.prod(1) - shared)
        in_cell = ((centres * GRID).floor() == network.cells).all(3)
        owned = in_cell & (fit == fit.amax(2, keepdim=True)) & (fit > 0)
        low, high = rows[..., 1:3], rows[..., 3:5]
        moved = (((low + high) / 2 - centres) * GRID).square().sum(3)
        resized = ((high - low).log() - sizes.clamp(min=1e-3).log()).square().sum(3)
        target = owned.any(1).float()
        sure = cross_entropy(rows[:, 0, :, 0], target, 0.5 + 4.5 * target, reduction="sum")
        return torch.div(sure + (owned * (moved + resized)).sum(), len(rgb))

    return Objective(network, torch.ones(len(owners)), loss)
