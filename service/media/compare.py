"""Tells a capture that was sent again, perhaps transcoded, from another under the same UID."""

import filecmp
import hashlib
from pathlib import Path

import cv2
import numpy as np

from models.findings import Picture, UnreadableError
from service.media.container import Span, find_pixel_data
from service.media.frames import open_frames
from service.media.pictures import reduced
from service.settings import Limits

BRIGHTNESS_TOLERANCE = 6
"""For the mean of any 8×8 block, which lossy coding keeps and the slightest movement doesn't."""
COLOUR_TOLERANCE = 16
"""For any 32×32 block. Chroma is subsampled and quantised more coarsely."""
_FRAMES_COMPARED = 25
_CHUNK = 1 << 20


def same_picture(first: Path, second: Path, limits: Limits | None = None) -> bool:
    """Pixels that can't be decoded are the same only if their bytes are."""
    try:
        if filecmp.cmp(first, second, shallow=False) or _digest(first) == _digest(second):
            return True
        one, other = open_frames(first, limits), open_frames(second, limits)
        if (one.count, one.width, one.height) != (other.count, other.width, other.height):
            return False
        numbers = range(1, min(one.count, _FRAMES_COMPARED) + 1)
        return all(_look_alike(one.picture(number), other.picture(number)) for number in numbers)
    except (UnreadableError, FileNotFoundError):
        return False


def _digest(path: Path) -> bytes:
    pixels, digest = find_pixel_data(path), hashlib.sha256()
    for start, length in pixels.spans:
        for done in range(0, length, _CHUNK):
            digest.update(pixels.read([Span(start + done, min(_CHUNK, length - done))]))
    return digest.digest()


def _look_alike(one: Picture, other: Picture) -> bool:
    blocks = [reduced(picture.rgb(), 8) for picture in (one, other)]
    brightness = cv2.absdiff(*(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in blocks))
    colour = cv2.absdiff(*(reduced(image, 4) for image in blocks))
    return bool(np.max(brightness) <= BRIGHTNESS_TOLERANCE and np.max(colour) <= COLOUR_TOLERANCE)
