"""Turns the detector's output into separate lesions."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from models.findings import Box

OUTLINE_LOGIT = 0.0
UPSAMPLING = 4
SMALLEST_SHARE = 0.0004
"""Of the field. That is a speck of 20 px across in a 1080p picture."""
MOST_CANDIDATES = 20


@dataclass(frozen=True)
class Candidate:
    """A possible lesion, before the threshold."""

    logit: float
    polygon: NDArray[np.float32]
    """Rows of x and y, from 0 to 1 across the field."""

    def outline(self, field: Box) -> NDArray[np.int32]:
        """The polygon in the pixels that `field` is given in."""
        size = np.array([field.width, field.height])
        inside = np.clip(np.floor(self.polygon * size), 0, size - 1)
        return np.asarray(inside + np.array([field.x, field.y]), np.int32)

    def box(self, field: Box) -> Box:
        return Box(*cv2.boundingRect(self.outline(field)))


def candidates(output: NDArray[np.float32]) -> list[Candidate]:
    """The likeliest first. Takes a 1 x H x W map of logits, or rows of logit, x0, y0, x1, y1."""
    found = _from_map(output[0]) if output.ndim == 3 else _from_boxes(output)
    kept: list[Candidate] = []
    for candidate in sorted(found, key=lambda candidate: -candidate.logit):
        if len(kept) < MOST_CANDIDATES and not any(_same(candidate, other) for other in kept):
            kept.append(candidate)
    return kept


def _from_map(logits: NDArray[np.float32]) -> list[Candidate]:
    if logits.max() <= OUTLINE_LOGIT:
        return []
    fine = cv2.resize(logits, None, fx=UPSAMPLING, fy=UPSAMPLING, interpolation=cv2.INTER_LINEAR)
    inside = (fine > OUTLINE_LOGIT).view(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    found = []
    for contour in contours:
        points = cv2.approxPolyDP(contour, 0.8, closed=True)[:, 0]
        if len(points) < 3 or cv2.contourArea(contour) < SMALLEST_SHARE * fine.size:
            continue
        region = cv2.drawContours(np.zeros_like(inside), [contour], 0, 1, cv2.FILLED)
        peak = cv2.minMaxLoc(fine, region)[1]
        found.append(Candidate(peak, ((points + 0.5) / fine.shape[::-1]).astype(np.float32)))
    return found


def _from_boxes(rows: NDArray[np.float32]) -> list[Candidate]:
    best = rows[np.argsort(-rows[:, 0])[: 5 * MOST_CANDIDATES]]
    corners = best[:, [1, 2, 3, 2, 3, 4, 1, 4]].reshape(-1, 4, 2).clip(0, 1)
    return [Candidate(float(row[0]), box) for row, box in zip(best, corners, strict=True)]


def _same(first: Candidate, second: Candidate) -> bool:
    """Whether most of the smaller one's box lies in the other's: a fragment, or a repeat."""
    lows = np.stack([first.polygon.min(0), second.polygon.min(0)])
    highs = np.stack([first.polygon.max(0), second.polygon.max(0)])
    shared = (highs.min(0) - lows.max(0)).clip(0).prod()
    return bool(shared > 0.6 * (highs - lows).prod(1).min())
