"""Finds the endoscope's field of view among a monitor's borders, panels, text and insets."""

import cv2
import numpy as np
from numpy.typing import NDArray

from models.findings import Box, Rgb

THUMBNAIL_PX = 200
BLACK = 20
"""Video black is 16, and compression adds a little."""
PANEL_TOLERANCE = 7
SMALLEST_FIELD = 0.03
"""As a share of the frame. A 640x480 picture in the corner of a 4K frame is just above it."""


def find_field(frame: Rgb) -> Box | None:
    """The box around the largest picture in the frame, or None if the frame is blank."""
    height, width = frame.shape[:2]
    scale = min(1.0, THUMBNAIL_PX / min(height, width))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    thumbnail = np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR), np.uint8)
    picture = lit(thumbnail) & ~_panels(thumbnail)
    # Opening removes text and rules, and cuts the thin bridges that they make between pictures.
    opened = cv2.morphologyEx(picture.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    count, _, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    if count < 2:
        return None
    x, y, w, h = _with_overlapping(stats[1:])
    if w * h < SMALLEST_FIELD * picture.size:
        return None
    return scaled(Box(x, y, w, h), width / size[0], height / size[1])


def lit(pixels: Rgb) -> NDArray[np.bool_]:
    """Pixels that are neither black nor the flat green of a scope-position inset."""
    red, green, blue = cv2.split(pixels)
    inset = (cv2.subtract(green, cv2.add(red, red)) > 40) & (blue > red)
    brightest = cv2.max(cv2.max(red, green), blue)
    # A dim pixel is tissue if it is red, and a washed-out border if it is gray.
    dim_gray = (brightest <= 2 * BLACK) & (cv2.absdiff(red, blue) < 6)
    return np.asarray((brightest > BLACK) & ~dim_gray & ~inset)


def scaled(box: Box, across: float, down: float) -> Box:
    """The same rectangle in an image that is this many times as wide and as high."""
    left, top = round(box.x * across), round(box.y * down)
    right, bottom = round((box.x + box.width) * across), round((box.y + box.height) * down)
    return Box(left, top, max(1, right - left), max(1, bottom - top))


def _panels(thumbnail: Rgb) -> NDArray[np.bool_]:
    """Pixels in a flat colour that fills much of the frame's edge. Tissue is never that flat."""
    edge = np.concatenate([thumbnail[0], thumbnail[-1], thumbnail[:, 0], thumbnail[:, -1]])
    codes = edge.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    panels = np.zeros(thumbnail.shape[:2], bool)
    for colour in edge[first[counts > 0.08 * len(edge)]].astype(float):
        panels |= cv2.inRange(thumbnail, colour - PANEL_TOLERANCE, colour + PANEL_TOLERANCE) > 0
    return panels


def _with_overlapping(stats: NDArray[np.generic]) -> Box:
    """The largest piece's box, joined with pieces that only a dark lumen parts from it."""
    pieces = sorted(stats.tolist(), key=lambda piece: -piece[cv2.CC_STAT_AREA])
    left, top, width, height, _ = pieces[0]
    right, bottom = left + width, top + height
    for x, y, w, h, _ in pieces[1:]:
        shared = max(0, min(right, x + w) - max(left, x)) * max(0, min(bottom, y + h) - max(top, y))
        if shared > 0.2 * w * h:
            left, top = min(left, x), min(top, y)
            right, bottom = max(right, x + w), max(bottom, y + h)
    return Box(left, top, right - left, bottom - top)
