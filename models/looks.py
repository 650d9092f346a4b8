"""The detector's look at the whole field, and its closer look at each doubtful place.

Most misses are small lesions, and most false findings stop looking like one from nearer. Only
about one normal frame in five has a doubtful place, so this costs less than a larger input would.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from models.crops import resize
from models.field import scaled
from models.findings import Box, Rgb
from models.outlines import Candidate, candidates

Logits = NDArray[np.float32]

DOUBTFUL = (-2.0, 5.0)
"""A place whose highest logit lies between these gets a closer look."""
MOST_PLACES = 2
SMALLEST_WINDOW = 0.5
"""Of the field, each way."""
MARGIN = 1.6
CLOSER_SHARE = 0.7
"""The closer look's share in the logits that decide."""


@dataclass(frozen=True)
class Scene:
    """One frame's field of view."""

    field: Box
    view: Rgb
    cut: Callable[[Box, tuple[int, int]], Rgb]
    """A box of the source, at this height and width."""


@dataclass(frozen=True)
class _Place:
    peak: float
    window: Box
    """In the map's cells."""
    cells: NDArray[np.uint8]
    """1 on the place and its rim."""


def detect(
    scenes: Sequence[Scene], size: tuple[int, int], run: Callable[[list[Rgb]], Sequence[Logits]]
) -> list[list[Candidate]]:
    """Each scene's candidates. `run` gives the detector's output for images of this size."""
    maps = list(run([resize(scene.view, size) for scene in scenes]))
    places = [(index, place) for index, logits in enumerate(maps) for place in _doubtful(logits)]
    closer = [_closer(scenes[index], place, maps[index], size) for index, place in places]
    for (index, place), turned in zip(places, run(closer), strict=True):
        x, y, side, _ = place.window
        inside = np.s_[y : y + side, x : x + side]
        seen = cv2.resize(cv2.flip(turned[0], -1), (side, side), interpolation=cv2.INTER_AREA)
        first = maps[index][0][inside]
        first += CLOSER_SHARE * place.cells[inside] * (seen - first)
    return [candidates(logits) for logits in maps]


def _doubtful(output: Logits) -> list[_Place]:
    """The likeliest first. The published detector gives boxes, and has only its one look."""
    if output.ndim != 3 or output.max() <= DOUBTFUL[0]:
        return []
    logits, whole = output[0], output.shape[-1]
    _, labels, stats, _ = cv2.connectedComponentsWithStats((logits > DOUBTFUL[0]).view(np.uint8))
    places = []
    for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
        cells = labels == label
        if (peak := float(logits[cells].max())) < DOUBTFUL[1]:
            side = int(min(whole, max(SMALLEST_WINDOW * whole, MARGIN * max(width, height))))
            corner = np.clip([x + (width - side) // 2, y + (height - side) // 2], 0, whole - side)
            rimmed = cv2.dilate(cells.view(np.uint8), np.ones((3, 3), np.uint8))
            window = Box(int(corner[0]), int(corner[1]), side, side)
            places.append(_Place(peak, window, np.asarray(rimmed, np.uint8)))
    return sorted(places, key=lambda place: -place.peak)[:MOST_PLACES]


def _closer(scene: Scene, place: _Place, logits: Logits, size: tuple[int, int]) -> Rgb:
    """Turned upside down, so that its errors are less like the first look's."""
    field, whole = scene.field, logits.shape[-1]
    box = scaled(place.window, field.width / whole, field.height / whole)
    pixels = scene.cut(box._replace(x=field.x + box.x, y=field.y + box.y), size)
    return np.asarray(cv2.flip(pixels, -1), np.uint8)
