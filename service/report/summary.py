"""The summary: the whole report on one page, or on as many as its lesions need."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from models.findings import Box, Rgb
from service.report.canvas import BLACK, COLOURS, PANEL, WHITE, Canvas
from service.report.content import DEMONSTRATION, LesionWording, Stamp, Tone, Wording
from service.report.lettering import Style, shorten, wrap
from service.report.page import (
    BOTTOM,
    MARGIN,
    SMALL,
    STRONG,
    TITLE,
    TOP,
    WIDTH,
    new_page,
    on_colour,
)

CLOSE_UP = 96
_ROOM = WIDTH - 2 * MARGIN
_CALL = Box(MARGIN + CLOSE_UP + 104, 0, 480, 0)
_ADVICE = Box(_CALL.x + _CALL.width + 20, 0, WIDTH - MARGIN - _CALL.x - _CALL.width - 30, 0)


class _Block(NamedTuple):
    """A strip that is never split between pages."""

    height: int
    draw: Callable[[Canvas, int], object]


def plan_summary(
    wording: Wording, stamp: Stamp, close_ups: Mapping[int, Rgb]
) -> list[Callable[[], Rgb]]:
    """A function for each page, so that a long summary needn't be in memory all at once."""
    pages: list[list[_Block]] = [[]]
    banner = _banner(wording, first=True)
    y = TOP + banner.height
    for block in _blocks(wording, close_ups):
        if y + block.height > BOTTOM - 4:
            pages.append([])
            y = TOP + _banner(wording, first=False).height
        pages[-1].append(block)
        y += block.height

    def draw(number: int) -> Rgb:
        page, y = new_page(wording.identity, stamp), TOP
        for block in (_banner(wording, first=number == 1), *pages[number - 1]):
            block.draw(page, y)
            y += block.height
        if len(pages) > 1:
            place = f"Page {number} of {len(pages)}"
            page.text(place, WIDTH - MARGIN - 200, TOP + 12, on_colour(24), 200, right=True)
        return page.pixels

    return [partial(draw, number) for number in range(1, len(pages) + 1)]


def _banner(wording: Wording, first: bool) -> _Block:
    """Every page leads with the gravest news. The first says it large enough for a thumbnail."""
    malignancy = wording.malignancy
    tone, title, line = wording.tone, wording.headline, wording.tally
    if malignancy.alert:
        caveat = f"{DEMONSTRATION.capitalize()}. " if malignancy.demonstration else ""
        tone, title, line = Tone.MALIGNANT, malignancy.alert, f"{caveat}{wording.headline}."
    size = 64 if first else 32
    height = size + (64 if first else 48)

    def draw(page: Canvas, y: int) -> None:
        page.fill(Box(0, y, WIDTH, height), COLOURS[tone])
        page.shape(tone, MARGIN + CLOSE_UP // 2, y + height // 2, size * 9 // 16, BLACK)
        x = MARGIN + CLOSE_UP + 16
        page.text(title, x, y + 2, on_colour(size), WIDTH - x - MARGIN)
        style = on_colour(28 if first else 22, bold=False)
        page.text(line, x, y + 2 + on_colour(size).line_height, style, WIDTH - x - MARGIN)

    return _Block(height + 8, draw)


def _blocks(wording: Wording, close_ups: Mapping[int, Rgb]) -> Iterator[_Block]:
    """What qualifies the whole report comes before the lesions, so that it is on page 1."""
    malignancy = wording.malignancy
    size = 22 if wording.lesions else 30
    if malignancy.where:
        yield from _paragraph(f"To review: {malignancy.where}.", Style(size, WHITE, bold=True))
    if flags := wording.leave_flags:
        numbers = ", ".join(map(str, flags))
        lesions = f"lesion{'s' * (len(flags) > 1)} {numbers}"
        leave = Style(22, COLOURS[Tone.LEAVE], bold=True)
        yield from _paragraph(f"Diagnose-and-leave flag: {lesions}.", leave)
    yield from _paragraph(f"{wording.coverage}. {malignancy.text}", Style(size, WHITE))
    warning = Style(size, COLOURS[Tone.UNSURE])
    gaps = [line for gap in wording.gaps for line in _paragraph(gap, warning)]
    crowded = len(gaps) > 4 and wording.lesions
    if crowded:
        yield from _paragraph("Those not analysed are listed after the lesions.", warning)
    else:
        yield from gaps
    yield from _paragraph(" ".join(wording.notes), Style(size - 4, SMALL.colour))
    yield _Block(8, lambda page, y: None)
    for lesion in wording.lesions:
        yield _row(lesion, close_ups)
    if crowded:
        yield from gaps


def _paragraph(text: str, style: Style) -> Iterator[_Block]:
    def draw(line: str, page: Canvas, y: int) -> None:
        page.text(line, MARGIN, y, style, _ROOM + MARGIN)

    for line in wrap(text, style, _ROOM):
        yield _Block(style.line_height, partial(draw, line))


def _row(lesion: LesionWording, close_ups: Mapping[int, Rgb]) -> _Block:
    call, advice = lesion.call, lesion.advice
    detail = Style(20, WHITE)
    details = wrap(call.detail, detail, _CALL.width)
    where = wrap(f"{lesion.place} · {shorten(lesion.seen_in, SMALL, 700)}", SMALL, _CALL.width)
    reasons = wrap(advice.reason, SMALL, _ADVICE.width)
    height = max(
        CLOSE_UP,
        44 + len(details) * detail.line_height + len(where) * SMALL.line_height,
        44 + len(reasons) * SMALL.line_height,
    )

    def draw(page: Canvas, y: int) -> None:
        page.fill(Box(MARGIN, y, _ROOM, height), PANEL)
        if lesion.number in close_ups:
            page.paste(close_ups[lesion.number], MARGIN, y + (height - CLOSE_UP) // 2)
        chip = Box(MARGIN + CLOSE_UP, y, 88, height)
        page.fill(chip, COLOURS[call.tone])
        page.shape(call.tone, chip.x + 44, y + height // 2 + 26, 14, BLACK)
        number, style = str(lesion.number), on_colour(44)
        x = chip.x + max(44 - len(number) * 12, 2)
        page.text(number, x, y + height // 2 - 48, style, chip.x + chip.width - x)
        page.text(call.text, _CALL.x, y + 3, TITLE, _CALL.width)
        below = page.lines(details, _CALL.x, y + 40, detail, _CALL.width)
        page.lines(where, _CALL.x, below, SMALL, _CALL.width)
        if advice.tone is Tone.NEUTRAL:
            page.text(advice.text, _ADVICE.x, y + 8, STRONG, _ADVICE.width)
        else:
            page.fill(Box(_ADVICE.x - 8, y + 3, _ADVICE.width + 14, 36), COLOURS[advice.tone])
            page.shape(advice.tone, _ADVICE.x + 13, y + 21, 12, BLACK)
            page.text(advice.text, _ADVICE.x + 36, y + 6, on_colour(22), _ADVICE.width - 36)
        page.lines(reasons, _ADVICE.x, y + 41, SMALL, _ADVICE.width)

    return _Block(height + 6, draw)
