"""What every burned-in page shares: its size, the patient above and the caveat below."""

from functools import lru_cache

import numpy as np

from models.findings import Box, Rgb
from service.report.canvas import BLACK, GREY, PANEL, PAPER, WHITE, Canvas
from service.report.content import DISCLAIMER, Identity, Stamp
from service.report.lettering import Style, legible, width

WIDTH, HEIGHT = 1280, 720
MARGIN = 20
TOP, BOTTOM = 44, 688

TITLE = Style(28, WHITE, bold=True)
STRONG = Style(22, WHITE, bold=True)
BODY = Style(22, WHITE)
SMALL = Style(19, GREY)


def on_colour(size: int, bold: bool = True) -> Style:
    return Style(size, BLACK, bold)


def new_page(identity: Identity, stamp: Stamp) -> Canvas:
    return Canvas(_blank(identity, stamp).copy())


@lru_cache(maxsize=2)
def _blank(identity: Identity, stamp: Stamp) -> Rgb:
    page = Canvas(np.empty((HEIGHT, WIDTH, 3), np.uint8))
    page.fill(Box(0, 0, WIDTH, HEIGHT), PANEL)
    page.fill(Box(0, TOP, WIDTH, BOTTOM - TOP), PAPER)
    room = WIDTH - 2 * MARGIN
    revision = page.text(stamp.text, MARGIN, 8, STRONG, room, right=True)
    # The name gives way to the ID, and each further detail is shown whole or not at all.
    left, details = room - revision - 2 * MARGIN, list(identity.details)
    for_id = min(_width(details[:1]), left - 200)
    name = page.text(identity.name, MARGIN, 8, STRONG, left - for_id)
    while len(details) > 1 and _width(details) > left - name:
        details.pop()
    page.text(" · ".join(details), 2 * MARGIN + name, 11, SMALL, left - name)
    page.text(DISCLAIMER, MARGIN, BOTTOM + 3, SMALL, room)
    made = f"Colosight · {stamp.local_time:%Y-%m-%d %H:%M:%S}"
    page.text(made, MARGIN, BOTTOM + 3, SMALL, room, right=True)
    return page.pixels


def _width(details: list[str]) -> int:
    return width(legible(" · ".join(details)), SMALL)
