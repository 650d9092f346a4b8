"""A page to draw on, and the colour and shape that each kind of news has."""

import cv2
import numpy as np

from models.findings import Box, Rgb
from service.clinical.terms import State
from service.report import lettering
from service.report.content import Tone
from service.report.lettering import Colour, Style

BLACK: Colour = (0, 0, 0)
PAPER: Colour = (16, 19, 24)
PANEL: Colour = (36, 41, 50)
WHITE: Colour = (255, 255, 255)
GREY: Colour = (196, 203, 214)

# Light enough to carry black text, and to be seen on a monochrome monitor.
COLOURS: dict[Tone, Colour] = {
    Tone.MALIGNANT: (255, 107, 122),
    Tone.NEOPLASTIC: (255, 166, 51),
    Tone.NON_NEOPLASTIC: (92, 214, 255),
    Tone.UNSURE: (255, 232, 102),
    Tone.LEAVE: (110, 231, 150),
    Tone.NEUTRAL: (214, 220, 229),
}

_POLYGONS = {
    Tone.MALIGNANT: ((0, -1.1), (1.1, 0), (0, 1.1), (-1.1, 0)),
    Tone.NEOPLASTIC: ((0, -0.95), (1.05, 0.85), (-1.05, 0.85)),
    Tone.UNSURE: ((-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)),
    Tone.NEUTRAL: ((-0.8, -0.2), (0.8, -0.2), (0.8, 0.2), (-0.8, 0.2)),
}


class Canvas:
    def __init__(self, pixels: Rgb) -> None:
        self.pixels = pixels

    def fill(self, box: Box, colour: Colour) -> None:
        cv2.rectangle(self.pixels, box, colour, cv2.FILLED)

    def paste(self, picture: Rgb, x: int, y: int) -> None:
        target = self.pixels[y : y + picture.shape[0], x : x + picture.shape[1]]
        target[:] = picture[: target.shape[0], : target.shape[1]]

    def text(self, text: str, x: int, y: int, style: Style, room: int, right: bool = False) -> int:
        """One line on the plain colour that lies at (x, y). Gives the width that it took."""
        text = lettering.shorten(lettering.legible(text), style, room)
        taken = lettering.width(text, style)
        x += room - taken if right else 0
        red, green, blue = self.pixels[y, x].tolist()
        self.paste(lettering.tile(text, style, (red, green, blue)), x, y)
        return taken

    def lines(self, lines: list[str], x: int, y: int, style: Style, room: int) -> int:
        """Wrapped lines, one under another. Gives the y below them."""
        for line in lines:
            self.text(line, x, y, style, room)
            y += style.line_height
        return y

    def shape(self, tone: Tone, x: int, y: int, radius: int, colour: Colour) -> None:
        """The tone's own shape around (x, y), so that no meaning rests on colour."""
        if tone in _POLYGONS:
            corners = (np.array(_POLYGONS[tone]) * radius + (x, y)).round().astype(np.int32)
            cv2.fillConvexPoly(self.pixels, corners, colour, cv2.LINE_AA)
        elif tone is Tone.LEAVE:
            ring = max(2, radius // 3)
            cv2.circle(self.pixels, (x, y), radius - ring // 2, colour, ring, cv2.LINE_AA)
        else:
            cv2.circle(self.pixels, (x, y), round(radius * 0.9), colour, cv2.FILLED, cv2.LINE_AA)

    def state(self, state: str, x: int, y: int, side: int) -> None:
        """A tick, a cross or a question mark in a square whose corner is (x, y)."""
        if state == State.UNKNOWN:
            style = Style(side + 3, COLOURS[Tone.UNSURE], bold=True)
            self.text("?", x + side // 4, y - 4, style, side)
            return
        tick, cross = (
            [[(0.1, 0.6), (0.4, 0.9), (0.95, 0.15)]],
            [[(0.1, 0.1), (0.9, 0.9)], [(0.9, 0.1), (0.1, 0.9)]],
        )
        strokes, colour = (tick, GREY) if state == State.MET else (cross, COLOURS[Tone.NEOPLASTIC])
        lines = (np.array(strokes) * side + (x, y)).round().astype(np.int32)
        cv2.polylines(self.pixels, list(lines), False, colour, 2, cv2.LINE_AA)
