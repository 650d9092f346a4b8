"""Which frame the live view enlarges, and which lesions the next tap is about."""

from typing import NamedTuple

from service.report.content import Tone
from service.web.views.findings import Findings, FrameView, LesionView

_GRAVEST_FIRST = (Tone.MALIGNANT, Tone.NEOPLASTIC, Tone.UNSURE, Tone.NON_NEOPLASTIC)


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
    if shown and not chosen:
        # The gravest call leads, so that a reassuring one never stands for a mixed picture.
        first = min(shown, key=lambda lesion: _GRAVEST_FIRST.index(lesion.call.tone))
        chosen = here if here and first.call.tone is Tone.NON_NEOPLASTIC else [first]

    clusters = {}
    for lesions in (anywhere, here, shown):
        if len(members := tuple(lesion.number for lesion in lesions)) > 1:
            clusters[members] = "in this picture" if lesions is shown else "non-neoplastic"
    named = [(f"All {len(members)} {kind}", list(members)) for members, kind in clusters.items()]
    return Focus(frame, newest, chosen, named)


def _cluster(lesions: list[LesionView]) -> list[LesionView]:
    """Those that may share two taps: alike, and with no entry that the taps would overwrite."""
    alike = [each for each in lesions if each.call.tone is Tone.NON_NEOPLASTIC]
    return [each for each in alike if each.site is None and each.size_mm is None]
