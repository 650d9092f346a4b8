"""Training the classifier. Lesions of unknown type still teach it appearance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from models.crops import cut, lesion_window, resize
from models.data.pixels import located_lesions, read_frame
from models.data.samples import Label, Lesion, Sample
from models.networks.classifier import Classifier
from models.training import augment
from models.training.distillation import Imitation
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

WIDEN = 1.4
"""Stored crops hold more than the classifier sees, to leave room for turning and shifting."""
UNKNOWN = -1.0
_NICE_3 = {Label.NICE_2: 0.0, Label.NICE_3: 1.0}


def usable(sample: Sample) -> bool:
    typed = any(lesion.label.neoplastic is not None for lesion in sample.lesions)
    return bool(sample.lesions) and (sample.located or sample.close_up or typed)


def positive(sample: Sample) -> bool:
    """The scarcer of the two classes."""
    return any(lesion.label.neoplastic is False for lesion in sample.lesions)


def objective(
    network: nn.Module, teacher: nn.Module | None, samples: Sequence[Sample], recipe: Recipe
) -> Objective:
    size = recipe.teacher.size if recipe.teacher else recipe.size
    side = round(min(*size, 256) * WIDEN)
    examples, owners = _crops(samples, (side, side), WIDEN)
    typed = examples["neoplastic"] != UNKNOWN
    weights = draw_weights(owners, typed, 0.65) * (typed if recipe.paper else 1)
    device = next(network.parameters()).device
    examples["partner"] = _partners(examples["identity"])
    examples = {name: tensor.to(device) for name, tensor in examples.items()}
    imitation = None
    if isinstance(network, Classifier) and isinstance(teacher, Classifier):
        imitation = Imitation(network.encoder, teacher.encoder).to(device)

    def loss(indices: Tensor) -> Tensor:
        if not recipe.paper:
            indices = torch.cat([indices, examples["partner"].index_select(0, indices)])
        batch = pick(examples, indices)
        rgb = as_float(batch["pixels"])
        rgb = augment.warp(rgb, size, WIDEN * augment.factor(rgb, 0.8, 1.3), 0.1)
        rgb = augment.degrade(augment.recolour(rgb, 0.5))
        if not isinstance(network, Classifier):
            with mixed_precision(rgb):
                logits = network(as_input(rgb, recipe.size))[0].float()
            return _known_loss(logits[:, 0], batch["neoplastic"])
        with mixed_precision(rgb):
            maps = network.encoder(as_input(rgb, recipe.size))
            logits, appearance = (output.float() for output in network.decode(maps))
        total = _known_loss(logits[:, 0], batch["neoplastic"])
        total = total + _known_loss(logits[:, 1], batch["nice_3"])
        total = total + 0.1 * _contrast(appearance, batch["identity"])
        if not isinstance(teacher, Classifier) or imitation is None:
            return total
        with mixed_precision(rgb):
            with torch.no_grad():
                taught_maps = teacher.encoder(as_input(rgb, size))
                taught = teacher.decode(taught_maps)[0][:, 0].float()
            copied = imitation(maps, taught_maps)
        return 0.5 * total + cross_entropy(logits[:, 0], taught.sigmoid()) + 2 * copied  # type: ignore[no-any-return]

    return Objective(network, weights, loss, imitation)


def held_out(network: nn.Module, card: Card, samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """For each lesion: its logit and label, and its likeness to other views and other lesions."""
    examples, owners = _crops(samples, card.size, 1)
    if not owners:
        return []
    logits, appearance = predict(network, examples["pixels"])
    appearance /= np.linalg.norm(appearance, axis=1, keepdims=True) + 1e-9
    identity = examples["identity"].numpy()
    groups, sources = np.array([s.group for s in owners]), np.array([s.source for s in owners])
    rows = []
    for index, sample in enumerate(owners):
        likeness = (appearance[:index] @ appearance[index]).astype(float).round(4)
        # Lesions from one source share a processor, as those of one examination do.
        others = (groups[:index] != sample.group) & (sources[:index] == sample.source)
        label = float(examples["neoplastic"][index])
        rows.append(
            {
                "logit": float(logits[index, 0]),
                "label": None if label == UNKNOWN else bool(label),
                "share": float(examples["share"][index]),
                "same": likeness[identity[:index] == identity[index]].tolist(),
                "other": likeness[others][-20:].tolist(),
                "source": sample.source,
                "group": sample.group,
                "light": sample.light,
            }
        )
    return rows


def _crops(
    samples: Sequence[Sample], size: tuple[int, int], widen: float
) -> tuple[Batch, list[Sample]]:
    names = {lesion.identity for sample in samples for lesion in sample.lesions if lesion.identity}
    numbers = {name: number for number, name in enumerate(sorted(names))}

    def read(sample: Sample) -> list[dict[str, Any]]:
        frame, field = read_frame(sample)

        def example(lesion: Lesion) -> dict[str, Any]:
            assert lesion.box
            neoplastic = lesion.label.neoplastic
            return {
                "pixels": resize(cut(frame, lesion_window(lesion.box, field, widen)), size),
                "neoplastic": np.float32(UNKNOWN if neoplastic is None else neoplastic),
                "nice_3": np.float32(_NICE_3.get(lesion.label, UNKNOWN)),
                "identity": np.int64(numbers.get(lesion.identity, -1)),
                "share": np.float32(np.prod(lesion.box[2:]) / np.prod(field[2:])),
            }

        return [example(each) for each in located_lesions(sample, *frame.shape[:2], whole=True)]

    examples, owners = gather(samples, read)
    if owners:
        own = len(numbers) + torch.arange(len(owners))
        examples["identity"] = torch.where(examples["identity"] < 0, own, examples["identity"])
    return examples, owners


def _partners(identities: Tensor) -> Tensor:
    """For each crop, the next view of its lesion, which may be itself."""
    views: dict[int, list[int]] = {}
    for index, identity in enumerate(identities.tolist()):
        views.setdefault(identity, []).append(index)
    partners = torch.empty_like(identities)
    for indices in views.values():
        partners[indices] = torch.tensor(indices).roll(1)
    return partners


def _known_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Labels are smoothed, since endoscopists and pathologists disagree on some."""
    known = labels != UNKNOWN
    losses = cross_entropy(logits, labels.clamp(0.03, 0.97), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)


def _contrast(appearance: Tensor, identities: Tensor) -> Tensor:
    """Draws the views of one lesion together, and pushes other lesions away."""
    unit = functional.normalize(appearance)
    itself = torch.eye(len(unit), device=unit.device) > 0
    chances = (unit @ unit.T / 0.15).masked_fill(itself, -100).log_softmax(1)
    same = (identities[:, None] == identities) & ~itself
    return -((chances * same).sum(1) / same.sum(1)).mean()
