"""Move a study on: end its procedure, retry what failed, or ask for an explanation."""

from contextlib import suppress

from sqlalchemy import select, update

from service.errors import NotFoundError, UserError
from service.store import jobs, reports, studies
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.findings import Frame
from service.store.tables.reports import DeliveryState
from service.store.tables.studies import Capture, CaptureStatus, StudyState
from service.store.tables.work import JobKind


def end_procedure(store: Store, study_id: int, who: str) -> None:
    """Have a live study reported now. Later captures and edits make revisions."""
    with store.write() as session:
        study = studies.lock_study(session, study_id)
        study.ended_at = study.ended_at or now()
        studies.record_edit(session, study, who, "Ended the procedure.")


def retry(store: Store, study_id: int, who: str) -> None:
    """Try a study's failed captures, its report and its undelivered results again, now."""
    with store.write() as session:
        study = studies.lock_study(session, study_id)
        if study.state in (StudyState.HELD, StudyState.IGNORED):
            raise UserError(f"This study is {study.state}, which no retry changes. {study.reason}")
        failed = select(Capture).filter_by(study_id=study_id, status=CaptureStatus.FAILED)
        for capture in session.scalars(failed.where(Capture.path.is_not(None))).all():
            studies.analyse_afresh(session, study, capture)
        for latest in reports.revisions(session, study_id, 1):
            for delivery in latest.deliveries:
                if delivery.state in (DeliveryState.PENDING, DeliveryState.REFUSED):
                    # The report step puts it back in the queue, or a newer revision in its place.
                    delivery.state = DeliveryState.SUPERSEDED
        studies.record_edit(session, study, who, "Asked for a retry.")


def explain(store: Store, frame_id: int) -> bytes | None:
    """A frame's Guided Grad-CAM as a PNG, or None while it is being drawn: ask again."""
    with store.read() as session:
        frame = session.get(Frame, frame_id)
        scored = frame and frame.malignancy_probability is not None
        if not (frame and scored and store.spool.has(frame.capture.path)):
            raise NotFoundError("Only a white-light frame whose pixels are kept can be explained.")
        if frame.explanation:
            with suppress(FileNotFoundError):
                return store.spool.path(frame.explanation).read_bytes()
    with store.write() as session:
        if lost := frame.explanation:
            session.execute(
                update(Frame).filter_by(id=frame_id, explanation=lost).values(explanation=None)
            )
        jobs.request(session, JobKind.EXPLAIN, frame_id, priority=jobs.Priority.LIVE)
    return None
