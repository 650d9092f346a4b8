"""The page for one finding, and the page for a flagged frame's heat map."""

from collections.abc import Mapping

from models.findings import Box, Light, Rgb
from service.clinical.terms import State
from service.report import marks
from service.report.canvas import BLACK, COLOURS, GREY, PANEL, WHITE, Canvas
from service.report.content import (
    DEMONSTRATION,
    Advice,
    FrameWording,
    LesionWording,
    Outline,
    Stamp,
    Tone,
    Wording,
)
from service.report.lettering import Style, wrap
from service.report.page import BODY, BOTTOM, SMALL, STRONG, TOP, WIDTH, new_page, on_colour

PICTURE = Box(0, TOP, 800, BOTTOM - TOP)
_LEFT = PICTURE.width + 18
_ROOM = WIDTH - _LEFT - 16
GONE = "This picture can no longer be opened here. See the original capture in the PACS."
HEAT_LEGEND = (
    "The bright, ringed area weighed most in this flag. It is not the outline of a lesion, and the "
    "flag is not a diagnosis."
)


def finding_page(
    wording: Wording,
    stamp: Stamp,
    frame: FrameWording,
    outline: Outline,
    lesions: Mapping[int, LesionWording],
    view: marks.View | None,
) -> Rgb:
    """The lesion's call leads, even on a view that alone would say otherwise."""
    page, lesion = new_page(wording.identity, stamp), lesions[outline.lesion]
    call = lesion.call
    _show(page, marks.outlined(view, frame.outlines, outline, lesions) if view else None)
    y = _banner(page, call.tone, f"Lesion {lesion.number}", call.text, call.detail)
    y = _say(page, lesion.place, y, STRONG)
    y = _say(page, _caption(frame), y, SMALL)
    if outline.call.sentence != call.sentence:
        # Two calls in one place would be misread, so this one is small and says whose it is.
        alone = f"This view alone: {outline.call.sentence}"
        y = _say(page, alone, y, SMALL)
    _advice(page, lesion.advice, y + 12)
    return page.pixels


def heat_map_page(
    wording: Wording, stamp: Stamp, frame: FrameWording, view: marks.View | None
) -> Rgb:
    page = new_page(wording.identity, stamp)
    _show(page, marks.heated(view, frame) if view else None)
    malignancy = wording.malignancy
    caveat = DEMONSTRATION.capitalize() if malignancy.demonstration else ""
    y = _banner(page, Tone.MALIGNANT, "Heat map", malignancy.alert or "", caveat)
    y = _say(page, _caption(frame), y, STRONG) + 12
    y = _say(page, HEAT_LEGEND, y, BODY) + 12
    _say(page, malignancy.text, y, SMALL)
    return page.pixels


def _caption(frame: FrameWording) -> str:
    lights = {Light.WHITE: ", white light", Light.ENHANCED: ", enhanced light", None: ""}
    return frame.label + lights[frame.light]


def _show(page: Canvas, picture: Rgb | None) -> None:
    page.fill(PICTURE, BLACK)
    if picture is None:
        page.lines(wrap(GONE, BODY, 500), 150, 330, BODY, 520)
    else:
        height, width = picture.shape[:2]
        page.paste(picture, (PICTURE.width - width) // 2, TOP + (PICTURE.height - height) // 2)


def _banner(page: Canvas, tone: Tone, title: str, text: str, detail: str) -> int:
    large, small = on_colour(33), on_colour(22, bold=False)
    texts, details = wrap(text, large, _ROOM), wrap(detail, small, _ROOM)
    height = 86 + len(texts) * large.line_height + len(details) * small.line_height
    page.fill(Box(PICTURE.width, TOP, WIDTH - PICTURE.width, height), COLOURS[tone])
    page.shape(tone, _LEFT + 24, TOP + 40, 22, BLACK)
    page.text(title, _LEFT + 62, TOP + 4, on_colour(54), _ROOM - 62)
    page.lines(details, _LEFT, page.lines(texts, _LEFT, TOP + 76, large, _ROOM), small, _ROOM)
    return TOP + height + 12


def _say(page: Canvas, text: str, y: int, style: Style) -> int:
    return page.lines(wrap(text, style, _ROOM), _LEFT, y, style, _ROOM)


def _advice(page: Canvas, advice: Advice, y: int) -> None:
    plain = advice.tone is Tone.NEUTRAL
    style = Style(24, WHITE if plain else BLACK, bold=True)
    indent = 0 if plain else 38
    lines = wrap(advice.text, style, _ROOM - indent)
    height = len(lines) * style.line_height + 12
    band = Box(PICTURE.width, y, WIDTH - PICTURE.width, height)
    page.fill(band, PANEL if plain else COLOURS[advice.tone])
    if not plain:
        page.shape(advice.tone, _LEFT + 14, y + height // 2, 13, BLACK)
    page.lines(lines, _LEFT + indent, y + 5, style, _ROOM - indent)
    y = _say(page, advice.reason, y + height + 6, Style(20, WHITE)) + 8
    _checklist(page, advice, y)


def _checklist(page: Canvas, advice: Advice, top: int) -> None:
    """The criteria in two columns at the foot of the panel, in the largest type that fits."""
    rows = -(-len(advice.criteria) // 2)
    for size in range(19, 11, -1):
        style = Style(size, GREY)
        evidence = wrap(advice.evidence, style, _ROOM)
        y = BOTTOM - 10 - (1 + rows + len(evidence)) * style.line_height
        if y >= top:
            break
    page.text("Criteria for diagnose-and-leave", _LEFT, y, Style(size, GREY, bold=True), _ROOM)
    y += style.line_height
    for index, criterion in enumerate(advice.criteria):
        column, row = divmod(index, rows)
        x, line = _LEFT + column * _ROOM // 2, y + row * style.line_height
        page.state(criterion.state, x, line + 4, size - 3)
        ink = style if criterion.state == State.MET else Style(size, WHITE)
        page.text(criterion.label, x + size + 5, line, ink, _ROOM // 2 - size - 5)
    page.lines(evidence, _LEFT, y + rows * style.line_height + 4, style, _ROOM)
