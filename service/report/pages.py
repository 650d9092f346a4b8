"""A report's burned-in pages, in reading order: the summary, any heat maps, then each finding."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from models.findings import Picture, Rgb, UnreadableError
from service.media.jpeg import encode_jpeg
from service.report import marks, overlay, summary
from service.report.content import FrameWording, Stamp, Wording

log = logging.getLogger(__name__)

OpenFrame = Callable[[int, int], Picture]
"""From a capture's id and a frame's number. It is called from several threads."""

# Decoding and encoding release the interpreter's lock. Lettering doesn't, so more gain nothing.
_THREADS = 3


@dataclass(frozen=True)
class Page:
    name: str
    """Fit for a file: "summary-1", "lesion-2-view-1", "heat-map-1"."""
    title: str
    jpeg: bytes
    frame: FrameWording | None = None


def report_pages(wording: Wording, stamp: Stamp, open_frame: OpenFrame) -> list[Page]:
    lesions = {lesion.number: lesion for lesion in wording.lesions}
    close_ups: dict[int, Rgb] = {}
    findings: dict[int, bytes] = {}

    def draw(frame: FrameWording) -> bytes | None:
        view = open_view(frame, open_frame)
        for outline in frame.outlines:
            lesion = lesions[outline.lesion]
            page = overlay.finding_page(wording, stamp, frame, outline, lesions, view)
            findings[outline.finding_id] = to_jpeg(page)
            if view and outline.finding_id == lesion.best_finding_id:
                close_ups[lesion.number] = marks.close_up(view, outline, summary.CLOSE_UP)
        return (
            to_jpeg(overlay.heat_map_page(wording, stamp, frame, view)) if frame.heat_map else None
        )

    with ThreadPoolExecutor(_THREADS) as pool:
        heat_maps = list(zip(wording.frames, pool.map(draw, wording.frames), strict=True))
        plan = summary.plan_summary(wording, stamp, close_ups)
        summaries = list(pool.map(lambda page: to_jpeg(page()), plan))

    pages = [
        Page(f"summary-{number}", f"Summary, page {number} of {len(summaries)}", jpeg)
        for number, jpeg in enumerate(summaries, 1)
    ]
    flagged = [(frame, jpeg) for frame, jpeg in heat_maps if jpeg]
    pages += [
        Page(f"heat-map-{number}", f"Heat map of {frame.label.lower()}", jpeg, frame)
        for number, (frame, jpeg) in enumerate(flagged, 1)
    ]
    for lesion, views in wording.views():
        pages += [
            Page(
                f"lesion-{lesion.number}-view-{number}",
                f"Lesion {lesion.number} in {frame.label.lower()}",
                findings[outline.finding_id],
                frame,
            )
            for number, (frame, outline) in enumerate(views, 1)
        ]
    return pages


def to_jpeg(picture: Rgb) -> bytes:
    """Baseline 4:2:2, which is what DICOM's YBR_FULL_422 promises."""
    return encode_jpeg(picture, 90, "422")


def open_view(frame: FrameWording, open_frame: OpenFrame) -> marks.View | None:
    """None where retention or damage has taken the pixels, which mustn't stop a report."""
    try:
        picture = open_frame(frame.source.capture_id, frame.number)
        return marks.view_of(frame, picture, overlay.PICTURE.width, overlay.PICTURE.height)
    except (UnreadableError, OSError) as error:
        log.warning(
            "Capture %d is reported without its picture: %s", frame.source.capture_id, error
        )
        return None
