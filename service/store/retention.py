"""Let go of a study's pixels once it is old and delivered. Its findings and evidence stay."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.orm import Session, aliased

from service.store import studies
from service.store.evidence import captures_with_evidence
from service.store.tables.findings import Frame, KeyFrame
from service.store.tables.reports import Delivery, DeliveryState, Report, Result
from service.store.tables.studies import Capture, Study, StudyState


def expired(session: Session, ids: range, cutoff: datetime) -> list[int]:
    """Of the studies with these ids, those that have something to let go of."""
    captures = exists().where(Capture.study_id == Study.id, _spare())
    results = exists().where(
        Report.study_id == Study.id, Result.report_id == Report.id, Result.path.is_not(None)
    )
    among = Study.id.between(ids.start, ids.stop - 1)
    return list(session.scalars(select(Study.id).where(among, _done(cutoff), captures | results)))


def release(session: Session, study_ids: Collection[int], cutoff: datetime) -> list[str]:
    """Drop the rows' claim on these studies' pixels. Remove the files once this has committed."""
    studies.lock_studies(session, study_ids)
    still = session.scalars(select(Study.id).where(Study.id.in_(study_ids), _done(cutoff))).all()
    spare = select(Capture.id).where(Capture.study_id.in_(still), _spare())
    reports = select(Report.id).where(Report.study_id.in_(still))

    session.execute(delete(KeyFrame).where(KeyFrame.capture_id.in_(spare)))
    names = []
    # The captures come last, since `spare` finds them by their paths.
    for column, which in (
        (Result.path, Result.report_id.in_(reports)),
        (Frame.explanation, Frame.capture_id.in_(spare)),
        (Capture.path, Capture.id.in_(spare.correlate(None))),
    ):
        kept = which & column.is_not(None)
        names += [name for name in session.scalars(select(column).where(kept)) if name]
        session.execute(
            update(column.class_).where(kept).values({column: None}),
            execution_options={"synchronize_session": False},
        )
    return names


def _spare() -> ColumnElement[bool]:
    evidence = captures_with_evidence().where(Frame.capture_id == Capture.id).correlate(Capture)
    return Capture.path.is_not(None) & ~evidence.exists()


def _done(cutoff: datetime) -> ColumnElement[bool]:
    """Old, at rest, and with its latest revision taken whole by every destination."""
    later, other = aliased(Report), aliased(Delivery)
    # When a destination is renamed, its delivery is superseded by one under the new name.
    replaced = (Delivery.state == DeliveryState.SUPERSEDED) & exists().where(
        other.report_id == Delivery.report_id, other.state == DeliveryState.DELIVERED
    )
    undelivered = exists().where(
        Report.study_id == Study.id,
        ~exists().where(later.study_id == Report.study_id, later.revision > Report.revision),
        Delivery.report_id == Report.id,
        Delivery.state != DeliveryState.DELIVERED,
        ~replaced,
    )
    at_rest = Study.state.in_((StudyState.REPORTED, StudyState.IGNORED))
    return at_rest & (Study.last_capture_at < cutoff) & ~undelivered
