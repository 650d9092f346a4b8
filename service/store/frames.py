"""Store what the models said about a capture."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from models import findings
from service.store.database import upsert
from service.store.tables.findings import Finding, Frame, Provenance
from service.store.tables.studies import Capture, CaptureStatus


def provenance_id(session: Session, model_set: findings.ModelSet) -> int:
    key = {"digest": model_set.digest, "runtime": model_set.runtime}
    if known := session.scalar(select(Provenance.id).filter_by(**key)):
        return known
    insert = upsert(session, Provenance).values(
        **key,
        thresholds=dict(model_set.thresholds),
        demonstration=model_set.demonstration,
        trained_on=sorted(model_set.trained_on),
    )
    session.execute(insert.on_conflict_do_nothing())
    return provenance_id(session, model_set)


def frame_row(result: findings.FrameResult, number: int, provenance: int) -> Frame:
    return Frame(
        number=number,
        provenance_id=provenance,
        status=result.status,
        reason=result.reason,
        field=result.field and list(result.field),
        light=result.light,
        intervention=result.intervention,
        malignancy_probability=result.malignancy_probability,
        heat_map=None if result.heat_map is None else result.heat_map.tolist(),
        findings=[_finding_row(finding) for finding in result.findings],
    )


def settle(session: Session, capture: Capture, frames: Sequence[Frame]) -> None:
    """Give a capture its frames, and the outcome that they add up to. One failed frame fails it."""
    for frame in frames:
        frame.capture_id = capture.id
    session.add_all(frames)
    for status in (findings.Status.FAILED, findings.Status.ANALYSED, findings.Status.SKIPPED):
        if first := next((frame for frame in frames if frame.status is status), None):
            capture.status, capture.reason = CaptureStatus(status), first.reason
            return


def _finding_row(finding: findings.Finding) -> Finding:
    typing = finding.typing
    return Finding(
        box=list(finding.box),
        outline=[list(point) for point in finding.outline],
        score=finding.score,
        p_neoplastic=typing and typing.p_neoplastic,
        neoplastic=typing and typing.neoplastic,
        nice_type=typing and typing.nice_type,
        high_confidence=bool(typing and typing.high_confidence),
        too_small=finding.too_small,
        appearance=finding.appearance.astype("<f4").tobytes(),
    )
