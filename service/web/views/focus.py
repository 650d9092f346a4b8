"""Which frame the live view enlarges, and which lesions the next tap is about."""

from typing import NamedTuple

from service.report.content import Tone
from service.web.views.findings import Findings, FrameView, LesionView


class Focus(NamedTuple):
    frame: FrameView
    newest: int
    """The id of the frame that was analysed last."""
    chosen: list[LesionView]
    clusters: list[tuple[str, list[int]]]
    """Sets of lesions that one tap can choose, each with its name."""


def focus_on(findings: Findings, seen: int, frame_id: int, numbers: list[int]) -> Focus | None:
    """A person's choice of frame and lesions holds until a frame newer than `seen` arrives."""
    frames = {frame.id: frame for frame in findings.frames}
    if not frames:
        return None
    newest = max(frames)
    if seen != newest:
        frame_id, numbers = newest, []
    frame = frames.get(frame_id, frames[newest])
    shown = [lesion for lesion in findings.lesions if frame.id in lesion.frames]
    here, anywhere = _cluster(shown), _cluster(findings.lesions)
    chosen = [lesion for lesion in findings.lesions if lesion.number in numbers]
    chosen = chosen or here or sorted(shown, key=_is_placed)[:1]

    clusters = {}
    for name, lesions in (("without site or size", anywhere), ("in this picture", shown)):
        if len(lesions) > 1:
            clusters[tuple(lesion.number for lesion in lesions)] = f"All {len(lesions)} {name}"
    return Focus(frame, newest, chosen, [(name, list(each)) for each, name in clusters.items()])


def _cluster(lesions: list[LesionView]) -> list[LesionView]:
    """Lesions that are alike, and so may share two taps. A size must never pass to an adenoma."""
    alike = [each for each in lesions if each.call.tone is Tone.NON_NEOPLASTIC]
    untouched = [each for each in alike if each.site is None or each.size_mm is None]
    return untouched if len(untouched) > 1 else []


def _is_placed(lesion: LesionView) -> bool:
    return lesion.site is not None and lesion.size_mm is not None
