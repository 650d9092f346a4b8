"""Synthetic studies, for data that name no patients."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.data.samples import Sample

STUDY_FRAMES = 40
STUDIES = 2000
SMALL_POLYP = 0.1
"""The largest share of the field that the box of a routine study's polyp covers."""


def is_routine(sample: Sample, largest_share: float) -> bool:
    """Normal, or with only small polyps."""
    return sample.malignant is False and sample.located and largest_share <= SMALL_POLYP


def draw_studies(frames: ArrayLike, length: int = STUDY_FRAMES) -> NDArray[np.float64]:
    """Rows of values drawn from these frames' with a fixed seed, a row for each study."""
    return np.random.default_rng(length).choice(np.asarray(frames, float), (STUDIES, length))
