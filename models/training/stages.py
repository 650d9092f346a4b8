"""One network fitted on one set of images. A finished stage is a file, and isn't run again."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from models.data.samples import Sample
from models.errors import ModelError
from models.networks.crcnet import CrcNet
from models.networks.loading import build, load, save
from models.training import classification, detection, malignancy, probe
from models.training.loop import optimise
from models.training.recipes import Recipe
from models.weights import Card, Network, Weights, open_unfinished

TASKS: dict[Network, Any] = {
    Network.DETECTOR: detection,
    Network.CLASSIFIER: classification,
    Network.CRCNET: malignancy,
}
"""Modules that each have `usable`, `positive`, `objective` and `held_out`."""
Report = Callable[[str, float, float], None]
"""Told a stage's name, the share of it that is done, and its loss."""


@dataclass(frozen=True)
class Stage:
    name: str
    folder: Path
    network: Network
    recipe: Recipe
    start: Weights | None
    fit_on: Sequence[Sample]
    held_out: Sequence[Sample]
    device: str
    seed: int
    seconds: float = math.inf

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.name}{suffix}"

    def predictions(self, report: Report) -> list[dict[str, Any]]:
        """What the trained network says about the images that it hasn't seen."""
        if not self.file(".json").exists():
            weights = self.weights(report)
            network = load(weights).to(self.device)
            if isinstance(network, CrcNet) and self.recipe.head_only:
                logits = probe.logits(network, self._features(network, self.held_out, report))
                rows = malignancy.held_out(network, weights.card, self.held_out, logits)
            else:
                rows = TASKS[self.network].held_out(network, weights.card, self.held_out)
            self.file(".partial").write_text(json.dumps(rows))
            self.file(".partial").replace(self.file(".json"))
        return list(json.loads(self.file(".json").read_text()))

    def weights(self, report: Report) -> Weights:
        if not self.file(".safetensors").exists():
            self._fit(report)
        return open_unfinished(self.file(".safetensors"))

    def _fit(self, report: Report) -> None:
        torch.manual_seed(self.seed)
        card = Card(self.network, self.recipe.architecture, self.recipe.size)
        network = self._placed(load(self.start) if self.start else _from_imagenet(card))
        training: dict[str, float] = {"images": len(self.fit_on), "seed": self.seed}
        if isinstance(network, CrcNet) and self.recipe.head_only:
            probe.fit_head(network, self.fit_on, self._features(network, self.fit_on, report))
        else:
            network, training["epochs"] = self._optimised(network, report)
        save(self.file(".safetensors"), replace(card, training=training), network)
        self.file(".checkpoint").unlink(missing_ok=True)

    def _optimised(self, network: nn.Module, report: Report) -> tuple[nn.Module, float]:
        teacher = validation_loss = None
        if self.recipe.teacher:
            # Each fold has its own teacher, or held-out labels would reach the student through it.
            stage = replace(self, name=f"{self.name}-teacher", recipe=self.recipe.teacher)
            teacher = self._placed(load(stage.weights(report)))
            torch.manual_seed(self.seed)
        if self.recipe.paper and self.network == Network.CRCNET and self.held_out:
            examples, _ = malignancy.frames(self.held_out, self.recipe.size)
            validation_loss = partial(malignancy.validation_loss, examples=examples)
        return optimise(
            TASKS[self.network].objective(network, teacher, self.fit_on, self.recipe),
            self.recipe,
            seed=self.seed,
            checkpoint=self.file(".checkpoint"),
            progress=partial(report, self.name),
            seconds=self.seconds,
            validation_loss=validation_loss,
        )

    def _features(
        self, network: CrcNet, samples: Sequence[Sample], report: Report
    ) -> probe.Features:
        cache = self.folder / "features.cache"
        return probe.features(
            network,
            samples,
            self.recipe.size,
            cache,
            lambda done: report(self.name, done, math.nan),
        )

    def _placed(self, network: nn.Module) -> nn.Module:
        return network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def _from_imagenet(card: Card) -> nn.Module:
    try:
        return build(card, imagenet=True)
    except OSError as error:
        raise ModelError(
            f"The ImageNet weights for {card.architecture} couldn't be fetched from Hugging Face "
            f"({error}). Use --recipe finetune, which needs no download."
        ) from error
