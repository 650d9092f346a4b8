"""Cuts and scales what the networks see. Training and serving share it, so they can't differ."""

import cv2
import numpy as np
from numpy.typing import NDArray

from models.findings import Box

Pixels = NDArray[np.uint8]

SIZE_FLOOR = 1800 / (640 * 480)
"""Hsu et al. found typing unreliable under 1,800 px of 640 x 480, and detection under 1,600."""
LESION_MARGIN = 1.25
SMALLEST_WINDOW = 1 / 3
"""Of the field's short side. A tighter crop of a small lesion would hold only blur."""


def cut(pixels: Pixels, box: Box) -> Pixels:
    """The box's pixels. Where it overhangs the image, the image is mirrored."""
    height, width = pixels.shape[:2]
    right, bottom = box.x + box.width, box.y + box.height
    inside = pixels[max(0, box.y) : bottom, max(0, box.x) : right]
    overhang = [max(0, side) for side in (-box.y, bottom - height, -box.x, right - width)]
    if not any(overhang):
        return inside
    above, below, before, after = overhang
    mirrored = cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_REFLECT)
    return np.asarray(mirrored, np.uint8)


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Scales to height and width without aliasing, several times as fast as INTER_AREA alone."""
    height, width = size
    factor = 1
    while pixels.shape[0] > 1.5 * factor * height or pixels.shape[1] > 1.5 * factor * width:
        factor *= 2
    scaled = cv2.resize(pixels, (width * factor, height * factor), interpolation=cv2.INTER_LINEAR)
    while factor > 1:
        factor //= 2
        scaled = cv2.resize(scaled, (width * factor, height * factor), interpolation=cv2.INTER_AREA)
    return np.asarray(scaled, np.uint8)


def lesion_window(lesion: Box, field: Box, widen: float = 1) -> Box:
    """The square around a lesion that the classifier sees."""
    side = widen * max(
        LESION_MARGIN * max(lesion.width, lesion.height),
        SMALLEST_WINDOW * min(field.width, field.height),
    )
    left, top = lesion.x + (lesion.width - side) / 2, lesion.y + (lesion.height - side) / 2
    return Box(round(left), round(top), max(1, round(side)), max(1, round(side)))
