"""Decides whether a frame can be read. Skipping a lesion is worse than reading a poor frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from models.crops import resize
from models.field import lit
from models.findings import Rgb

BLANK = "Blank: the frame holds no picture."
TINY = "The picture is too small to read."
DARK = "Too dark to read."
BRIGHT = "Overexposed, or not an endoscopic picture."
BLURRED = "Blurred, or the lens is against the wall."
COLOURLESS = "Not an endoscopic picture: it has no colour."
FOREIGN = "Not an endoscopic picture, or taken outside the body."


@dataclass(frozen=True)
class Doubt:
    """Why a frame may be unusable."""

    reason: str
    final: bool
    """If not, the frame is skipped only where the detector finds nothing in it."""


def triage(view: Rgb) -> Doubt | None:
    """Judges a field of view. Each final limit lies well beyond any lesion frame in our data."""
    small = resize(view, (144, 144))
    inside = cv2.erode(lit(small).view(np.uint8), np.ones((7, 7), np.uint8))
    area = cv2.countNonZero(inside)
    if area < 0.08 * inside.size:
        return Doubt(DARK, final=True)

    def share(condition: NDArray[np.bool_]) -> float:
        return int(np.count_nonzero(condition & (inside > 0))) / area

    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(small))
    gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    edges = np.abs(cv2.Laplacian(gray, cv2.CV_16S))
    brightness = cv2.mean(gray, inside)[0]
    darkest = np.minimum(np.minimum(red, green), blue)
    coloured = share(np.maximum(np.maximum(red, green), blue) - darkest > 8)
    # Mucosa is red, yellow or, in enhanced light, gray-green. Only dye makes part of it blue.
    foreign = share((blue > np.maximum(red, green) + 8) | (2 * green > 3 * np.maximum(red, blue)))
    # In tissue, colour changes more slowly than brightness does. In noise and charts it doesn't.
    speckled = share(np.abs(cv2.Laplacian(red - green, cv2.CV_16S)) > 25)
    # Edges are compared with brightness, since a dim picture has fainter ones.
    contrast = brightness + 20

    checks = (
        (share(darkest > 235) > 0.6, BRIGHT, True),
        (foreign > 0.85 or speckled > 0.45 or share(edges > 60) > 0.5, FOREIGN, True),
        (share(edges > 0.04 * contrast) < 0.02, BLURRED, True),
        (share(edges == 0) > 0.7, FOREIGN, True),  # The flat colours of a test card or a menu.
        (coloured < 0.05, COLOURLESS, False),
        (foreign > 0.3, FOREIGN, False),
        (brightness < 30, DARK, False),
        (share(edges > 0.09 * contrast) < 0.02, BLURRED, False),
    )
    return next((Doubt(reason, final) for failed, reason, final in checks if failed), None)


def shows_dye(view: Rgb) -> bool:
    """Indigo carmine or methylene blue, in white light. It misses a faint lift.

    The sides are left out, since water on the lens glints blue there.
    """
    small = resize(view, (72, 72))[:, 10:-10]
    red, green, blue = small.astype(np.int16).transpose(2, 0, 1)
    slate = (blue > red + 3) & (green > red + 1) & (blue > green - 12) & (blue > 45) & (blue < 200)
    # An inset or a message box is far purer in colour.
    stained = slate & (green < 1.8 * red + 10) & (blue < 3 * red + 10)
    patches = cv2.morphologyEx(stained.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return bool(patches.mean() > 0.003)
