"""One whole run of `colosight train`: fit, cross-validate if asked, calibrate and write."""

import hashlib
import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from models.data.reading import folds
from models.data.samples import Label, Sample, Split
from models.errors import ModelError
from models.runtime import resolve_device
from models.training import calibration, light
from models.training.recipes import find_recipe
from models.training.rounding import int8_ranges
from models.training.stages import TASKS, Report, Stage
from models.weights import (
    Card,
    Network,
    Tensors,
    Weights,
    open_set,
    write_weights,
)

_CALIBRATE = {
    Network.DETECTOR: calibration.calibrate_detector,
    Network.CLASSIFIER: calibration.calibrate_classifier,
    Network.CRCNET: calibration.calibrate_crcnet,
}


@dataclass(frozen=True)
class Plan:
    network: Network
    out: Path
    recipe: str = "finetune"
    start: Path | None = None
    """The weights folder that `finetune` starts from, over the shipped weights."""
    size: int | None = None
    epochs: float | None = None
    minutes: float | None = None
    folds: int = 0
    seed: int = 0
    device: str = "auto"
    resume: bool = False

    @property
    def target(self) -> Path:
        return self.out / self.network.file_name

    @property
    def workspace(self) -> Path:
        return self.out / f"{self.network}-run"


def train(plan: Plan, samples: Sequence[Sample], report: Report) -> Weights:
    """Writes the weights into `plan.out`. Images of the test split are never read."""
    task = light if plan.network == Network.LIGHT else TASKS[plan.network]
    pool = [sample for sample in samples if sample.split != Split.TEST and task.usable(sample)]
    fit_on = [sample for sample in pool if sample.split == Split.TRAIN]
    val = [sample for sample in pool if sample.split == Split.VAL]
    if plan.folds and plan.network != Network.LIGHT:
        _check_labels(plan.network, pool, "train and val splits")
        fit_on, val = pool, []
    else:
        _check_labels(plan.network, fit_on, "train split")
        _check_labels(plan.network, val, "val split")
    if plan.target.exists() and not plan.resume:
        raise ModelError(f"{plan.target} exists. Name another --out folder, or remove the file.")
    start = None
    if plan.network == Network.LIGHT:
        plan.out.mkdir(parents=True, exist_ok=True)
        card, tensors = light.fit(fit_on, val, plan.seed)
    else:
        stage = _final_stage(plan, fit_on, val)
        _open_workspace(plan, stage)
        start = stage.start
        try:
            card, tensors = _fit(plan, stage, report)
        except torch.OutOfMemoryError as error:
            raise ModelError(
                f"{len(fit_on)} images and the network don't fit in the memory of {stage.device}. "
                "Free it and add --resume, use fewer images, or use --device cpu."
            ) from error
    return write_weights(plan.target, _with_provenance(card, pool, fit_on, start), tensors)


def _final_stage(plan: Plan, fit_on: list[Sample], val: list[Sample]) -> Stage:
    recipe = find_recipe(plan.network, plan.recipe)
    start = open_set(plan.start)[plan.network] if recipe.finetune else None
    if start:
        paper = start.card.architecture.startswith("hsu")
        recipe = replace(
            recipe, architecture=start.card.architecture, size=start.card.size, paper=paper
        )
    elif plan.start:
        raise ModelError(f"The recipe {plan.recipe} starts afresh. Leave out --weights.")
    if plan.size and recipe.paper:
        raise ModelError("The published networks have one input size. Leave out --size.")
    if plan.size and plan.size % 32:
        raise ModelError(f"--size {plan.size} isn't a multiple of 32, as the networks need.")
    size = (plan.size, plan.size) if plan.size else recipe.size
    recipe = replace(recipe, size=size, epochs=plan.epochs or recipe.epochs)
    device = resolve_device(plan.device)
    if device != "cpu":
        torch.cuda.set_device(device)
    seconds = 60 * plan.minutes if plan.minutes else math.inf
    return Stage(
        "final",
        plan.workspace,
        plan.network,
        recipe,
        start,
        fit_on,
        val,
        device,
        plan.seed,
        seconds,
    )


def _fit(plan: Plan, final: Stage, report: Report) -> tuple[Card, Tensors]:
    weights = final.weights(report)
    rows: list[dict[str, Any]] = []
    for stage in fold_stages(final, plan.folds) if plan.folds else [final]:
        rows += stage.predictions(report)
    held_out = f"{plan.folds}-fold cross-validation" if plan.folds else "val"
    card = replace(
        _CALIBRATE[plan.network](weights.card, rows, paper=final.recipe.paper),
        training={**weights.card.training, "recipe": plan.recipe, "held_out": held_out},
    )
    return card, {**weights.tensors(), **int8_ranges(weights, card, final.fit_on)}


def fold_stages(final: Stage, count: int) -> list[Stage]:
    """The stages of a cross-validation over the images that the final one is fitted on."""
    numbers = folds(final.fit_on, count, TASKS[final.network].positive)
    if len(set(numbers)) < count:
        raise ModelError(f"There are fewer than {count} patients or groups. Use fewer --folds.")
    dealt = list(zip(final.fit_on, numbers, strict=True))
    return [
        replace(
            final,
            name=f"fold-{fold + 1}",
            fit_on=[sample for sample, number in dealt if number != fold],
            held_out=[sample for sample, number in dealt if number == fold],
        )
        for fold in range(count)
    ]


def _open_workspace(plan: Plan, stage: Stage) -> None:
    """Refuses to mix two runs' checkpoints, or to throw one's away unasked."""
    labelled = [(s.image.name, s.split, s.lesions, s.malignant) for s in stage.fit_on]
    settings = {
        "recipe": plan.recipe,
        "size": list(stage.recipe.size),
        "epochs": float(stage.recipe.epochs),
        "folds": plan.folds,
        "seed": plan.seed,
        "weights": stage.start.checksum if stage.start else None,
        "data": hashlib.sha256(repr(labelled).encode()).hexdigest(),
    }
    record = plan.workspace / "run.txt"
    kept = [*plan.workspace.glob("*.checkpoint"), *plan.workspace.glob("*.safetensors")]
    if kept and record.exists():
        if not plan.resume:
            raise ModelError(f"{plan.workspace} holds an earlier run. Add --resume, or remove it.")
        earlier = json.loads(record.read_text())
        if changed := [name for name, value in settings.items() if earlier.get(name) != value]:
            raise ModelError(
                f"The run in {plan.workspace} had other {' and '.join(changed)}. "
                "Resume it as it was begun, or name another --out folder."
            )
        return
    shutil.rmtree(plan.workspace, ignore_errors=True)
    plan.workspace.mkdir(parents=True)
    record.write_text(json.dumps(settings))


def _check_labels(network: Network, samples: Sequence[Sample], where: str) -> None:
    types = [lesion.label.neoplastic for sample in samples for lesion in sample.lesions]
    needed = {
        Network.DETECTOR: {
            "a lesion with a mask or a box": any(s.lesions and s.located for s in samples)
        },
        Network.CLASSIFIER: {
            "a neoplastic lesion": True in types,
            "a non-neoplastic lesion": False in types,
        },
        Network.CRCNET: {
            "cancer": any(sample.malignant for sample in samples),
            "a colon without cancer": any(not sample.malignant for sample in samples),
        },
        Network.LIGHT: {
            "enhanced light": any(map(light.positive, samples)),
            "white light": not all(map(light.positive, samples)),
        },
    }
    for what, present in needed[network].items():
        if not present:
            raise ModelError(
                f"The {network} needs an image of {what} in the {where}, and finds none. "
                "Add labelled images, or name each one's split in a manifest."
            )


def _with_provenance(
    card: Card, pool: Sequence[Sample], fit_on: Sequence[Sample], start: Weights | None
) -> Card:
    """Images that only chose the thresholds count as trained on too."""
    lesions = [lesion for sample in pool for lesion in sample.lesions]
    origins = {
        Network.CLASSIFIER: {each.origin for each in lesions if each.label.neoplastic is not None},
        Network.CRCNET: {sample.malignancy_origin for sample in pool if sample.malignant},
    }.get(card.network, set())
    earlier = start.card if start else card
    labels = {lesion.label for sample in fit_on for lesion in sample.lesions}
    return replace(
        card,
        nice_3=card.network == Network.CLASSIFIER
        and card.architecture != "hsu"
        and {Label.NICE_2, Label.NICE_3} <= labels,
        label_origins=tuple(sorted(origins)),
        sources=tuple(sorted({*earlier.sources, *(sample.source for sample in pool)} - {""})),
        trained_on=tuple(sorted({*earlier.trained_on, *(s.study_uid for s in pool)} - {""})),
    )
