"""The report as a document for the patient's record: A4, with text that can be searched."""

import threading
from collections.abc import Iterator, Mapping
from functools import cache
from io import BytesIO
from xml.sax.saxutils import escape

from anyascii import anyascii
from PIL import Image as Pixels
from reportlab.lib.colors import Color
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    BaseDocTemplate,
    Flowable,
    Image,
    KeepTogether,
    Paragraph,
    SimpleDocTemplate,
    Spacer,
    Table,
)

from models.findings import Rgb
from service.report import lettering, marks
from service.report.canvas import BLACK, COLOURS, WHITE
from service.report.content import (
    DISCLAIMER,
    FrameWording,
    LesionWording,
    Outline,
    Stamp,
    Tone,
    Wording,
)
from service.report.overlay import GONE, HEAT_LEGEND
from service.report.pages import OpenFrame, open_view, to_jpeg

# ReportLab embeds a font by reading through one position that all documents share.
_LOCK = threading.Lock()
_MARGIN = 48
_ROOM = A4[0] - 2 * _MARGIN - 12
_PICTURE = 200
_REGULAR, _BOLD = "FiraGO", "FiraGO-Bold"
_BODY = ParagraphStyle("body", fontName=_REGULAR, fontSize=10, leading=13.5, spaceAfter=2)
_SMALL = ParagraphStyle("small", _BODY, fontSize=8, leading=10.5, spaceAfter=0)
_STRONG = ParagraphStyle("strong", _BODY, fontName=_BOLD)
_HEADING = ParagraphStyle("heading", _STRONG, fontSize=13, leading=17)
_TITLE = ParagraphStyle("title", _STRONG, fontSize=22, leading=28)


def render_pdf(wording: Wording, stamp: Stamp, open_frame: OpenFrame) -> bytes:
    file = BytesIO()
    document = SimpleDocTemplate(
        file,
        pagesize=A4,
        leftMargin=_MARGIN,
        rightMargin=_MARGIN,
        topMargin=88,
        bottomMargin=56,
        title=f"Colosight report. {stamp.text}",
        author="Colosight",
        lang="en",
        initialFontName=_REGULAR,
    )

    def margins(page: Canvas, _: BaseDocTemplate) -> None:
        _margins(page, wording, stamp)

    with _LOCK:
        _register_fonts()
        story = list(_story(wording, open_frame))
        document.build(story, onFirstPage=margins, onLaterPages=margins)
    return file.getvalue()


@cache
def _register_fonts() -> None:
    for name in (_REGULAR, _BOLD):
        pdfmetrics.registerFont(TTFont(name, BytesIO(lettering.font_file(name == _BOLD))))


def _margins(page: Canvas, wording: Wording, stamp: Stamp) -> None:
    top, right, who = A4[1], A4[0] - _MARGIN, wording.identity
    page.setFont(_BOLD, 9)
    page.drawString(_MARGIN, top - 34, "Colosight colonoscopy report")
    page.drawRightString(right, top - 34, f"{stamp.text} · {stamp.local_time:%Y-%m-%d %H:%M:%S}")
    details = " · ".join(who.details)
    _line(page, who.name, top - 54, _BOLD, 13)
    _line(page, details, top - 70, _REGULAR, 10)
    page.line(_MARGIN, top - 78, right, top - 78)
    page.setFont(_REGULAR, 8)
    page.drawString(_MARGIN, 34, DISCLAIMER)
    page.drawRightString(right, 34, f"Page {page.getPageNumber()}")


def _line(page: Canvas, text: str, y: float, font: str, size: float) -> None:
    """One line, shrunk to fit. A script that the PDF's font can't set goes in as a picture."""
    text = lettering.legible(text)
    if lettering.is_plain(text):
        page.setFont(font, size * _ROOM / max(pdfmetrics.stringWidth(text, font, size), _ROOM))
        page.drawString(_MARGIN, y, text)
        return
    style = lettering.Style(48, BLACK, font == _BOLD)
    tile = Pixels.fromarray(lettering.tile(text, style, WHITE))
    scale = min(size / style.size, _ROOM / tile.width)
    bottom = y - (tile.height - style.size) * scale
    page.drawImage(ImageReader(tile), _MARGIN, bottom, tile.width * scale, tile.height * scale)


def _story(wording: Wording, open_frame: OpenFrame) -> Iterator[Flowable]:
    malignancy = wording.malignancy
    if malignancy.alert:
        yield _band(Tone.MALIGNANT, _text(malignancy.alert, _TITLE))
        yield _text(f"{malignancy.alert_detail}.", _STRONG)
    yield _band(wording.tone, _text(wording.headline, _TITLE), _text(wording.tally))
    for lesion in wording.lesions:
        yield _text(f"{lesion.sentence} {lesion.advice.text}.")
    yield Spacer(0, 6)
    yield _text(f"{wording.coverage}.", _STRONG)
    yield from map(_text, (*wording.gaps, malignancy.text))
    yield from (_text(note, _SMALL) for note in wording.notes)
    if wording.weights:
        yield _text(f"Weights: {', '.join(wording.weights)}", _SMALL)
    for frame in wording.frames:
        if frame.heat_map:
            view = open_view(frame, open_frame)
            words = [_text(malignancy.text, _STRONG), _text(HEAT_LEGEND)]
            picture = marks.heated(view, frame) if view else None
            yield _section(Tone.MALIGNANT, f"Heat map of {frame.label.lower()}", picture, words)
    lesions = {lesion.number: lesion for lesion in wording.lesions}
    for _, views in wording.views():
        yield _lesion(lesions, *views[0], open_frame)


def _lesion(
    lesions: Mapping[int, LesionWording],
    frame: FrameWording,
    outline: Outline,
    open_frame: OpenFrame,
) -> Flowable:
    lesion = lesions[outline.lesion]
    view, call, advice = open_view(frame, open_frame), lesion.call, lesion.advice
    words = [
        _text(f"{call.detail}. {lesion.place}. Shown in {frame.label.lower()}."),
        _text(advice.text, _STRONG),
        _text(advice.reason),
        *(_text(f"{c.label}: {c.state}. {c.reason}", _SMALL) for c in advice.criteria),
        _text(advice.evidence, _SMALL),
    ]
    picture = marks.outlined(view, frame.outlines, outline, lesions) if view else None
    return _section(call.tone, f"Lesion {lesion.number}: {call.text}", picture, words)


def _section(tone: Tone, title: str, picture: Rgb | None, words: list[Paragraph]) -> Flowable:
    shown: Flowable = _text(GONE)
    if picture is not None:
        scale = _PICTURE / max(picture.shape[:2])
        shown = Image(BytesIO(to_jpeg(picture)), picture.shape[1] * scale, picture.shape[0] * scale)
    style = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (0, 0), 0)]
    table = Table([[shown, words]], [_PICTURE + 6, _ROOM - _PICTURE - 6], style=style)
    return KeepTogether([Spacer(0, 10), _band(tone, _text(title, _HEADING)), table])


def _band(tone: Tone, *words: Paragraph) -> Flowable:
    red, green, blue = (value / 255 for value in COLOURS[tone])
    style = [("BACKGROUND", (0, 0), (-1, -1), Color(red, green, blue))]
    return Table([[list(words)]], [_ROOM], style=style, spaceAfter=6)


def _text(text: str, style: ParagraphStyle = _BODY) -> Paragraph:
    """A reason can quote a header, so nothing is read as markup."""
    return Paragraph(escape(text if lettering.is_plain(text) else anyascii(text)), style)
