"""Marks on the endoscope's picture: outlines, their numbers and the heat map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from models.findings import Box, Picture, Rgb
from service.report import lettering
from service.report.canvas import BLACK, COLOURS, GREY, WHITE, Canvas
from service.report.content import FrameWording, LesionWording, Outline
from service.report.lettering import Colour, Style

# The line runs this far outside the lesion, whose edge is part of the diagnosis.
_CLEARANCE = 6
_LABEL = Style(26, BLACK, bold=True)


@dataclass(frozen=True)
class View:
    """A frame's field of view, at the size at which it is shown."""

    pixels: Rgb
    field: Box

    def place(self, points: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
        """Where the source's points lie in `pixels`."""
        height, width = self.pixels.shape[:2]
        scale = (width / self.field.width, height / self.field.height)
        return np.asarray(np.subtract(points, self.field[:2]) * scale, np.float64)

    def box(self, outline: Outline) -> Box:
        x, y, width, height = outline.box
        (left, top), (right, bottom) = self.place([(x, y), (x + width, y + height)]).astype(int)
        return Box(int(left), int(top), int(right - left), int(bottom - top))


def view_of(frame: FrameWording, picture: Picture, width: int, height: int) -> View:
    field = _span([frame.field, *(outline.box for outline in frame.outlines)], picture)
    return fitted(picture, field, width, height)


def fitted(picture: Picture, field: Box, width: int, height: int) -> View:
    """A part of a picture, fitted into a space and decoded no larger than that needs."""
    scale = min(width / field.width, height / field.height)
    reduction = next((step for step in (8, 4, 2) if step * scale <= 1.25), 1)
    x, y, wide, high = (value // reduction for value in field)
    crop = picture.rgb(reduction)[y : y + max(high, 1), x : x + max(wide, 1)]
    size = (max(round(field.width * scale), 1), max(round(field.height * scale), 1))
    return View(np.asarray(cv2.resize(crop, size), np.uint8), field)


def close_up(view: View, outline: Outline, side: int) -> Rgb:
    """A square around one finding, with nothing drawn on it."""
    x, y, width, height = view.box(outline)
    reach = min(max(round(max(width, height) * 1.3), 48), *view.pixels.shape[:2])
    left = int(np.clip(x + (width - reach) // 2, 0, view.pixels.shape[1] - reach))
    top = int(np.clip(y + (height - reach) // 2, 0, view.pixels.shape[0] - reach))
    square = view.pixels[top : top + reach, left : left + reach]
    return np.asarray(cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def outlined(
    view: View, outlines: Sequence[Outline], subject: Outline, lesions: Mapping[int, LesionWording]
) -> Rgb:
    """The view with one finding boldly outlined and others thinly, each with its lesion's label.

    Lines are white on black, since red and orange are lost on mucosa.
    """
    canvas = Canvas(view.pixels.copy())
    taken = [_grown(view.box(outline), _CLEARANCE + 4) for outline in outlines]
    for outline in outlines:
        colour, weight = (WHITE, 2) if outline is subject else (GREY, 1)
        _stroke(canvas.pixels, _around(view.place(outline.points), view), colour, weight)
    for outline, box in zip(outlines, list(taken), strict=True):
        number, tone = str(outline.lesion), lesions[outline.lesion].call.tone
        label = _beside(box, lettering.width(number, _LABEL) + 50, 38, taken, view)
        taken.append(label)
        if label.width < view.pixels.shape[1] and label.height < view.pixels.shape[0]:
            canvas.fill(label, BLACK)
            canvas.fill(_grown(label, -2), COLOURS[tone])
            canvas.shape(tone, label.x + 21, label.y + 19, 11, BLACK)
            canvas.text(number, label.x + 40, label.y + 2, _LABEL, label.width)
    return canvas.pixels


def heated(view: View, frame: FrameWording) -> Rgb:
    """The view under its frame's heat map."""
    pixels = view.pixels.copy()
    x, y, width, height = frame.field
    corners = view.place([(x, y), (x + width, y + height)]).round().clip(0).astype(int)
    field = pixels[corners[0, 1] : corners[1, 1], corners[0, 0] : corners[1, 0]]
    if frame.heat_map and field.size:
        field[:] = heat_map(field, frame.heat_map)
    return pixels


def heat_map(field: Rgb, grid: Sequence[Sequence[int]]) -> Rgb:
    """A field of view under its class activation map: dimmed where cold, ringed where hot.

    No colour is laid over the hot part, since that is the tissue that the reader must judge.
    """
    size = (field.shape[1], field.shape[0])
    heat = cv2.resize(np.array(grid, np.uint8), size, interpolation=cv2.INTER_CUBIC)
    brightness = cv2.LUT(heat, np.interp(np.arange(256), (40, 150), (115, 255)).astype(np.uint8))
    shown = cv2.multiply(field, cv2.merge([brightness] * 3), scale=1 / 255)
    _stroke(shown, _rings((heat > heat.max() // 2).astype(np.uint8)), WHITE, 2)
    return np.asarray(shown, np.uint8)


def _stroke(pixels: MatLike, rings: Sequence[MatLike], colour: Colour, weight: int) -> None:
    cv2.polylines(pixels, rings, True, BLACK, weight + 2, cv2.LINE_AA)
    cv2.polylines(pixels, rings, True, colour, weight, cv2.LINE_AA)


def _span(boxes: Sequence[tuple[int, int, int, int]], picture: Picture) -> Box:
    """The part of the picture that holds all the boxes: a person may mark outside the field."""
    left = min(max(min(box[0] for box in boxes), 0), picture.width - 1)
    top = min(max(min(box[1] for box in boxes), 0), picture.height - 1)
    right = min(max(box[0] + box[2] for box in boxes), picture.width)
    bottom = min(max(box[1] + box[3] for box in boxes), picture.height)
    return Box(left, top, max(right - left, 1), max(bottom - top, 1))


def _around(points: NDArray[np.float64], view: View) -> list[MatLike]:
    """A line that keeps its distance from a polygon, and stays in view."""
    mask, polygon = np.zeros(view.pixels.shape[:2], np.uint8), [points.round().astype(np.int32)]
    cv2.fillPoly(mask, polygon, WHITE)
    cv2.polylines(mask, polygon, True, WHITE, 2 * _CLEARANCE)
    return _rings(mask)


def _rings(mask: MatLike) -> list[MatLike]:
    rings, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [cv2.approxPolyDP(ring, 1, True) for ring in rings]


def _grown(box: Box, by: int) -> Box:
    return Box(box.x - by, box.y - by, box.width + 2 * by, box.height + 2 * by)


def _beside(box: Box, width: int, height: int, taken: Sequence[Box], view: View) -> Box:
    """The place next to a box where a label covers least of any finding or other label."""
    x, y = box.x + (box.width - width) // 2, box.y + (box.height - height) // 2
    above, below = box.y - height, box.y + box.height
    left, right = box.x - width, box.x + box.width
    most_x, most_y = view.pixels.shape[1] - width, view.pixels.shape[0] - height
    places = [
        Box(max(min(across, most_x), 0), max(min(down, most_y), 0), width, height)
        for across, down in ((x, above), (x, below), (right, y), (left, y), (left, above))
    ]
    return min(places, key=lambda place: sum(_overlap(place, other) for other in taken))


def _overlap(a: Box, b: Box) -> int:
    across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return max(across, 0) * max(down, 0)
