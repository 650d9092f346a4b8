"""The JSON that `analyze --json` prints. What wasn't computed is null, never 0."""

from collections.abc import Iterator
from typing import Any

from colosight.offline.inputs import Input
from colosight.offline.run import Examined
from service.report.content import DISCLAIMER, Outline, Wording
from service.store.tables.studies import Capture, CaptureStatus


def document(examined: list[Examined]) -> dict[str, Any]:
    return {"studies": [_study(one) for one in examined], "disclaimer": DISCLAIMER}


def _study(examined: Examined) -> dict[str, Any]:
    study, wording = examined.study, examined.wording
    captures = {capture.id: capture for capture in study.captures} if study else {}
    said = {o.finding_id: o for frame in wording.frames for o in frame.outlines} if wording else {}
    score = wording.malignancy.score if wording else None
    return {
        "study_uid": examined.uid,
        "malignancy_score": score,
        "malignancy_flag": wording.malignancy.flagged if wording and score is not None else None,
        "malignancy_note": wording and wording.malignancy.text,
        "reason": study and study.reason,
        "weights": wording and wording.weights,
        "lesions": wording and _lesions(wording),
        "frames": [
            frame
            for given in examined.inputs
            for frame in _frames(given, captures.get(given.capture_id or 0), said)
        ],
    }


def _lesions(wording: Wording) -> list[dict[str, Any]]:
    return [
        {
            "number": lesion.number,
            "call": lesion.call.text,
            "site": lesion.site,
            "size_mm": lesion.size_mm,
            "diagnose_and_leave": lesion.advice.model_dump(include={"flag", "text", "criteria"}),
        }
        for lesion in wording.lesions
    ]


def _frames(
    given: Input, capture: Capture | None, said: dict[int, Outline]
) -> Iterator[dict[str, Any]]:
    blank: dict[str, Any] = {
        "source": str(given.file),
        "sop_instance_uid": given.uid,
        "frame_number": 1,
        "seconds": None,
        "status": "skipped",
        "reason": capture.reason if capture else given.why_ignored,
        "light": None,
        "malignancy_probability": None,
        "lesions": [],
    }
    if capture is None or capture.status in (CaptureStatus.HELD, CaptureStatus.WITHDRAWN):
        yield blank
        return
    if not capture.frames:
        yield blank | {"status": capture.status}
    for frame in capture.frames:
        yield blank | {
            "frame_number": frame.number,
            "seconds": frame.seconds,
            "status": frame.status,
            "reason": frame.reason,
            "light": frame.light,
            "malignancy_probability": frame.malignancy_probability,
            "lesions": [_finding(said[finding.id]) for finding in frame.findings],
        }


def _finding(outline: Outline) -> dict[str, Any]:
    call = outline.call
    return {
        "lesion": outline.lesion,
        "box": outline.box,
        "score": outline.score,
        "p_neoplastic": call.p_neoplastic,
        "nice_type": call.nice_type,
        "confidence": "high" if call.high_confidence else "low",
        "outline": outline.points,
    }
