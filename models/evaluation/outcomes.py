"""Runs the pipeline over samples, and sets each result beside the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from models.data.samples import Lesion, Sample
from models.data.truth import Truth
from models.errors import ModelError
from models.findings import Box, Finding, FrameResult, Picture, Status, Typing, UnreadableError
from models.pipeline import Pipeline


@dataclass(frozen=True)
class LesionOutcome:
    sample: Sample
    lesion: Lesion
    share: float
    """Of the field of view that its box covers."""
    finding: Finding | None
    """The likeliest finding whose centre lies in it."""
    typing: Typing | None
    """From its true box, so that lesions that the detector missed count too."""


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    result: FrameResult
    lesions: list[LesionOutcome]
    real: list[bool]
    """For each finding. Empty if the frame has a lesion and it isn't known where."""
    dice: float | None
    centred_in_a_box: bool

    @property
    def found(self) -> bool:
        """A polyp was found. Where its place isn't known, any finding counts."""
        return any(self.real) if self.sample.located else bool(self.result.findings)


def run_samples(
    samples: Sequence[Sample],
    pipeline: Pipeline,
    open_picture: Callable[[Path], Picture],
    progress: Callable[[int], None] = lambda _: None,
) -> list[Outcome]:
    """An image that can't be read stops it, since leaving one out would flatter the figures."""
    outcomes: list[Outcome] = []
    for start in range(0, len(samples), pipeline.batch_size):
        batch = samples[start : start + pipeline.batch_size]
        pictures = [_opened(sample, open_picture) for sample in batch]
        for sample, picture, result in zip(
            batch, pictures, pipeline.analyse(pictures), strict=True
        ):
            if result.status == Status.FAILED:
                raise _unreadable(sample, result.reason)
            outcomes.append(_judge(sample, picture, result, pipeline))
        progress(len(outcomes))
    return outcomes


def _opened(sample: Sample, open_picture: Callable[[Path], Picture]) -> Picture:
    try:
        return open_picture(sample.image)
    except UnreadableError as error:
        raise _unreadable(sample, error) from error


def _unreadable(sample: Sample, cause: object) -> ModelError:
    return ModelError(f"{sample.image} can't be read: {cause} Replace or remove it.")


def _judge(sample: Sample, picture: Picture, result: FrameResult, pipeline: Pipeline) -> Outcome:
    whole = Box(0, 0, picture.width, picture.height)
    field = whole if sample.close_up else result.field or whole
    truth = Truth.of(sample, picture.height, picture.width)
    hits = [truth.hit_by(finding.box) for finding in result.findings] if sample.located else []
    lesions = []
    # A lesion that has a type and no place is typed as filling the image, as in training.
    unplaced = [] if truth.lesions else sample.lesions[:1]
    for index, lesion in enumerate([*truth.lesions, *unplaced]):
        box, typing = lesion.box or whole, None
        if lesion.label.neoplastic is not None:
            (typing,) = pipeline.type_lesions(picture, [box], field)
        finding = next(
            (f for f, hit in zip(result.findings, hits, strict=False) if index in hit), None
        )
        share = box.width * box.height / (field.width * field.height)
        lesions.append(LesionOutcome(sample, lesion, share, finding, typing))
    dice = None
    if truth.mask is not None and truth.mask.any():
        drawn = np.zeros_like(truth.mask)
        for finding in result.findings:
            cv2.fillPoly(drawn, [np.array(finding.outline, np.int32)], 255)
        shared = np.count_nonzero(drawn & truth.mask)
        dice = float(2 * shared / (np.count_nonzero(drawn) + np.count_nonzero(truth.mask)))
    boxed = any(truth.hit_by(finding.box, by_box=True) for finding in result.findings)
    return Outcome(sample, result, lesions, [bool(hit) for hit in hits], dice, boxed)
