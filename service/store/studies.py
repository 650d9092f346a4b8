"""Find, lock and load studies, and ask for their reports."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, exists, or_, select
from sqlalchemy.orm import Session, joinedload, selectinload

from service.errors import NotFoundError, UserError
from service.store import jobs
from service.store.tables.base import now
from service.store.tables.findings import Frame, KeyFrame
from service.store.tables.studies import Capture, CaptureStatus, Edit, Origin, Study, StudyState
from service.store.tables.work import JobKind


def find_study(session: Session, key: str) -> Study:
    """The study that a person names by its UID or accession number."""
    named = or_(Study.uid == key.strip(), Study.accession == key.strip())
    found = session.scalars(select(Study).where(named).limit(5)).all() if key.strip() else []
    if not found:
        raise NotFoundError(f"No study has the UID or accession number {key!r}.")
    if len(found) > 1:
        uids = ", ".join(study.uid for study in found)
        raise UserError(f"Several studies have accession number {key!r}. Name one by UID: {uids}")
    return found[0]


def lock_study(session: Session, study_id: int) -> Study:
    """Take a study for this transaction. Whoever changes anything in a study does this first."""
    study = session.get(Study, study_id, with_for_update={"key_share": True})
    if study is None:
        raise NotFoundError(f"There is no study {study_id}.")
    return study


def lock_studies(session: Session, ids: Collection[int]) -> Sequence[Study]:
    """Those that still exist, always in one order, so that two writers can't wait on each other."""
    ordered = select(Study).where(Study.id.in_(ids)).order_by(Study.id)
    return session.scalars(ordered.with_for_update(key_share=True)).all()


def load_study(session: Session, study_id: int) -> Study:
    """A study with its patient, captures, frames, findings and lesions, fresh, in a few queries."""
    frames = selectinload(Study.captures).selectinload(Capture.frames)
    study = session.scalar(
        select(Study)
        .where(Study.id == study_id)
        .options(
            joinedload(Study.patient),
            selectinload(Study.lesions),
            frames.selectinload(Frame.findings),
            frames.selectinload(Frame.provenance),
        )
        .execution_options(populate_existing=True)
    )
    if study is None:
        raise NotFoundError(f"There is no study {study_id}.")
    return study


def has_captures(session: Session, study: Study, status: CaptureStatus) -> bool:
    found = exists().where(Capture.study_id == study.id, Capture.status == status)
    return bool(session.scalar(select(found)))


def priority(study: Study) -> jobs.Priority:
    return {
        Origin.LIVE: jobs.Priority.LIVE,
        Origin.PUSHED: jobs.Priority.PUSHED,
        Origin.BACKFILL: jobs.Priority.BACKGROUND,
    }[study.origin]


def request_analysis(session: Session, study: Study, capture: Capture) -> None:
    if capture.clip:
        behind_stills = max(priority(study), jobs.Priority.CLIP)
        jobs.request(session, JobKind.CLIP, capture.id, priority=behind_stills)
    else:
        jobs.request(session, JobKind.ANALYSE, capture.id, priority=priority(study))


def cancel_analysis(session: Session, capture: Capture) -> None:
    jobs.cancel(session, JobKind.CLIP if capture.clip else JobKind.ANALYSE, capture.id)


def analyse_afresh(session: Session, study: Study, capture: Capture) -> None:
    """Drop what was made of a capture so far, and have it analysed from the start."""
    cancel_analysis(session, capture)
    for table in (Frame, KeyFrame):
        session.execute(delete(table).filter_by(capture_id=capture.id))
    session.expire(capture, ["frames"])
    capture.status, capture.reason = CaptureStatus.PENDING, None
    request_analysis(session, study, capture)


def request_report(session: Session, study: Study) -> None:
    """Have a locked study reported again when it is due: at once, unless captures are arriving.

    The report step makes no revision if it would say the same as the last, or if the study is held.
    """
    if study.state is StudyState.IGNORED:
        return
    if study.state is not StudyState.HELD:
        study.state, study.reason = StudyState.ANALYSING, None
    due_at = max(study.report_due_at, now())
    jobs.request(session, JobKind.REPORT, study.id, priority=priority(study), due_at=due_at)


def record_edit(session: Session, study: Study, who: str, what: str) -> None:
    """Log a person's change to a locked study, and have it reported."""
    study.version += 1
    session.add(Edit(study_id=study.id, who=who, what=what))
    # An edit made during a live procedure waits for its end, or each tap would be a revision.
    if study.origin is not Origin.LIVE or study.ended_at:
        study.report_due_at = now()
    request_report(session, study)
