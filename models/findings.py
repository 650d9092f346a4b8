"""What goes into the models and what comes out. Imports no torch, so any process may use it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
"""Height x width x 3."""


class UnreadableError(Exception):
    """Pixels that can't be decoded. The message is the reason that the report gives."""


class Picture(Protocol):
    """One frame, decoded only when asked and only at the scale asked."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    def rgb(self, reduction: int = 1) -> Rgb:
        """The pixels, 1, 2, 4 or 8 times smaller each way, rounded up. Raises UnreadableError."""


class Status(StrEnum):
    ANALYSED = "analysed"
    SKIPPED = "skipped"
    FAILED = "failed"


class Light(StrEnum):
    WHITE = "white"
    ENHANCED = "enhanced"


class Box(NamedTuple):
    """A rectangle in the source's pixels."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Typing:
    """The optical diagnosis of one finding."""

    p_neoplastic: float
    neoplastic: bool
    nice_type: int
    high_confidence: bool


@dataclass(frozen=True)
class Finding:
    """One lesion in one frame."""

    box: Box
    outline: tuple[tuple[int, int], ...]
    """A polygon of (x, y) points in the source's pixels. The first point is not repeated."""
    score: float
    typing: Typing | None
    """None where the frame is kept out of typing."""
    too_small: bool
    """Under the size floor, so never of high confidence: the endoscopist should move closer."""
    appearance: NDArray[np.float32]
    """A unit vector. Views of one lesion have a high dot product."""


@dataclass(frozen=True)
class FrameResult:
    """All that the models say about one frame. What wasn't computed is None."""

    status: Status
    reason: str | None = None
    field: Box | None = None
    """The endoscope's field of view."""
    light: Light | None = None
    intervention: bool = False
    """The frame shows dye, so its findings aren't typed. Instruments aren't recognised."""
    findings: tuple[Finding, ...] = ()
    malignancy_probability: float | None = None
    heat_map: NDArray[np.uint8] | None = None
    """CRCNet's class activation map: a coarse grid of 0 to 255 that spans `field`."""


@dataclass(frozen=True)
class Malignancy:
    """One examination's score. It acts upward only: no flag never means no cancer."""

    score: float
    flagged: bool


@dataclass(frozen=True)
class ModelSet:
    """Which weights, thresholds and runtime made a result."""

    digest: str
    """Names the weights together with their thresholds."""
    runtime: str
    thresholds: Mapping[str, float]
    """Holds at least `malignant_frame`, `malignant_score`, `same_lesion` and `other_lesion`.

    The last two bound the dot product of appearance vectors: above the first, two views very
    likely show one lesion; below the second, very likely two.
    """
    demonstration: bool
    """CRCNet wasn't trained on pathology."""
    trained_on: frozenset[str] = frozenset()
    """Study UIDs of the site's own examinations in the training data. They are no evidence."""

    def flags_frame(self, malignancy_probability: float | None) -> bool:
        return (
            malignancy_probability is not None
            and malignancy_probability >= self.thresholds["malignant_frame"]
        )

    def malignancy(self, probabilities: Iterable[float]) -> Malignancy | None:
        """The score and flag for an examination's white-light frames, or None if it has none."""
        frames = list(probabilities)
        if not frames:
            return None
        score = patient_score(frames)
        # The score dilutes among many normal frames, so one frame can raise the flag alone.
        flagged = score >= self.thresholds["malignant_score"] or self.flags_frame(max(frames))
        return Malignancy(score, flagged)


def patient_score(probabilities: Iterable[float]) -> float:
    """The mean of -log10(1 - p), weighted by p. It is no probability, and may exceed 1."""
    clipped = [min(max(float(p), 1e-6), 0.999) for p in probabilities]
    return -math.fsum(p * math.log10(1 - p) for p in clipped) / math.fsum(clipped)
