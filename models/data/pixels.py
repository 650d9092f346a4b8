"""A sample's image and the truth about it, as pixels."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from models.crops import Pixels
from models.data.samples import Lesion, Sample
from models.errors import ModelError
from models.field import find_field
from models.findings import Box, Rgb

SMALLEST_LESION = 0.0002
"""Of the image. Smaller specks in a mask are slips of the pen, or JPEG noise."""


def read_frame(sample: Sample) -> tuple[Rgb, Box]:
    """The image and its field of view."""
    frame = _read(sample.image, cv2.IMREAD_COLOR_RGB)
    field = None if sample.close_up else find_field(frame)
    return frame, field or Box(0, 0, frame.shape[1], frame.shape[0])


def read_mask(sample: Sample, height: int, width: int) -> Pixels:
    """255 on lesions. With only boxes, it holds the ellipse inside each."""
    if sample.mask:
        drawn = _read(sample.mask, cv2.IMREAD_COLOR_RGB).max(axis=2)
        if drawn.shape != (height, width):
            raise ModelError(f"{sample.mask} isn't the size of {sample.image}. Make them match.")
        # Masks come as 0 and 1, as 0 and 255, and in one colour for each class.
        return np.where(drawn > drawn.max() // 2, np.uint8(255), np.uint8(0))
    mask = np.zeros((height, width), np.uint8)
    for x, y, w, h in (lesion.box for lesion in sample.lesions if lesion.box):
        cv2.ellipse(mask, ((x + w / 2, y + h / 2), (w, h), 0), 255, cv2.FILLED)
    return mask


def located_lesions(
    sample: Sample, height: int, width: int, *, whole: bool = False
) -> list[Lesion]:
    """The lesions that have a box, taken from the mask if none was given.

    With `whole`, a lesion with neither is taken to fill the image.
    """
    boxed = [lesion for lesion in sample.lesions if lesion.box]
    if any(each.box and (each.box.x >= width or each.box.y >= height) for each in boxed):
        raise ModelError(f"A box lies outside {sample.image}. Give x, y, w and h in its pixels.")
    if boxed or not sample.lesions:
        return boxed
    if sample.close_up or (sample.mask is None and whole):
        return [replace(sample.lesions[0], box=Box(0, 0, width, height))]
    stats = cv2.connectedComponentsWithStats(read_mask(sample, height, width))[2][1:].tolist()
    boxes = [Box(*row[:4]) for row in stats if row[4] >= SMALLEST_LESION * height * width]
    return [replace(sample.lesions[0], box=box) for box in boxes]


def _read(path: Path, flags: int) -> Pixels:
    content = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(content, flags) if content.size else None
    if pixels is None:
        raise ModelError(f"{path} can't be decoded as an image. Replace or remove it.")
    return np.asarray(pixels, np.uint8)
