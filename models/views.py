"""One frame's pixels, decoded no larger and no more often than each network needs."""

from models.crops import cut, resize
from models.field import find_field, scaled
from models.findings import Box, Picture, Rgb

REDUCTIONS = (8, 4, 2, 1)
ENOUGH = 0.9
"""Enlarging by a tenth loses nothing that matters, and often saves decoding again."""


class Views:
    """Raises UnreadableError, when made and whenever it has to decode again."""

    def __init__(self, picture: Picture, needed: int) -> None:
        """`needed` is the largest side that a network wants of the field of view."""
        self._picture = picture
        self._decoded: dict[int, Rgb] = {}
        # Until it is found, assume that the field is two thirds as high as the frame.
        pixels = self._pixels(min(picture.width, picture.height) * 2 / 3, needed)
        self.field = find_field(pixels)
        if self.field:
            across, down = picture.width / pixels.shape[1], picture.height / pixels.shape[0]
            self.field = scaled(self.field, across, down)

    def of(self, box: Box, size: tuple[int, int]) -> Rgb:
        """A box of the source, at this height and width."""
        pixels = self._pixels(min(box.width, box.height), max(size))
        across, down = pixels.shape[1] / self._picture.width, pixels.shape[0] / self._picture.height
        return resize(cut(pixels, scaled(box, across, down)), size)

    def _pixels(self, side: float, needed: int) -> Rgb:
        """The frame, with at least `needed` pixels along a length of `side` in the source."""
        enough = [each for each in REDUCTIONS if side / each >= ENOUGH * needed] or [1]
        reduction = next((each for each in enough if each in self._decoded), enough[0])
        if reduction not in self._decoded:
            self._decoded[reduction] = self._picture.rgb(reduction)
        return self._decoded[reduction]
