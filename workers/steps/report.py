"""Turn a quiet, fully analysed study into a revision, and queue it for its destinations."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.dicom.results import ResultFile, Revision, build_rejection_note, build_results
from service.media.stored import open_frame
from service.report.content import Wording
from service.report.wording import word
from service.settings import Destination, ResultKind
from service.store import jobs, reports, studies
from service.store.assessment import assess
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.reports import DeliveryState, Report, Result
from service.store.tables.studies import CaptureStatus, Study, StudyState
from service.store.tables.work import Job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Draft:
    """A report, new or already stored, with what it takes to build the objects that it lacks."""

    report: Report
    wording: Wording
    revision: Revision
    to: Sequence[Destination]
    kinds: set[ResultKind]
    rejected: list[Result]


def report(store: Store, job: Job) -> None:
    with store.write() as session:
        study = _ready_study(store, session, job)
        if study is None:
            return
        draft, arrived = _draft(store, session, study), study.last_capture_at

    # Drawing takes far longer than the rest, so it happens outside any transaction.
    files = _build(store, draft)
    paths = store.spool.write([file.data for file in files])

    with store.write() as session:
        locked = studies.lock_studies(session, [study.id])
        asked_again = session.scalar(select(Job.requests).filter_by(id=job.id)) != job.requests
        jobs.finish(session, [job])
        if current := bool(locked) and not asked_again and locked[0].last_capture_at == arrived:
            _keep(session, locked[0], draft, files, paths)
    if current:
        log.info("Study %d stands at revision %d", study.id, draft.revision.number)
    else:
        # Whatever changed the study meanwhile has another report made.
        store.spool.remove(*paths)


def give_up(store: Store, job: Job, reason: str) -> None:
    with store.write() as session:
        locked = studies.lock_studies(session, [int(job.subject)])
        jobs.finish(session, [job])
        if locked and locked[0].state is StudyState.ANALYSING:
            locked[0].state, locked[0].reason = StudyState.FAILED, f"No report: {reason}."


def _ready_study(store: Store, session: Session, job: Job) -> Study | None:
    """The job's study, locked and loaded, or else None, with the job ended or put off."""
    locked = studies.lock_studies(session, [int(job.subject)])
    if not locked or studies.has_captures(session, locked[0], CaptureStatus.PENDING):
        # The last capture's analysis asks for the report again.
        jobs.finish(session, [job])
    elif locked[0].state is StudyState.HELD:
        # No report, but the gate must stop counting it.
        assess(session, studies.load_study(session, locked[0].id), store.settings)
        jobs.finish(session, [job])
    elif locked[0].report_due_at > now():
        jobs.again(session, job, locked[0].report_due_at)
    else:
        return studies.load_study(session, locked[0].id)
    return None


def _draft(store: Store, session: Session, study: Study) -> _Draft:
    assessment = assess(session, study, store.settings)
    wording = word(study, assessment)
    to = reports.destinations(study, store.settings)
    kinds = {kind for destination in to for kind in destination.results}
    latest, previous, *_ = (*reports.revisions(session, study.id, 2), None, None)

    if latest and latest.digest == wording.digest:
        done = (d.destination for d in latest.deliveries if d.state is not DeliveryState.SUPERSEDED)
        unsent = {destination.name for destination in to} - set(done)
        # A destination that is new to it gets the same objects, unless retention has removed them.
        if not unsent or all(store.spool.has(result.path) for result in latest.results):
            revision = Revision(latest.revision, latest.created_at, _results(previous))
            missing = kinds - {result.kind for result in latest.results} if unsent else set()
            return _Draft(latest, Wording.model_validate(latest.wording), revision, to, missing, [])

    revision = Revision(latest.revision + 1 if latest else 1, now(), _results(latest))
    new = Report(
        study_id=study.id,
        revision=revision.number,
        created_at=revision.created_at,
        wording=wording.model_dump(mode="json"),
        digest=wording.digest,
        leave_flags=wording.leave_flags,
        relies_on_gate=assessment.relies_on_gate,
        evidence=dict(assessment.evidence),
    )
    return _Draft(new, wording, revision, to, kinds, reports.to_reject(session, study.id, to))


def _results(report: Report | None) -> list[Result]:
    return list(report.results) if report else []


def _build(store: Store, draft: _Draft) -> list[ResultFile]:
    frames, sr_3d = partial(open_frame, store), store.settings.sr_3d
    files = build_results(draft.wording, draft.revision, draft.kinds, frames, sr_3d=sr_3d)
    if draft.rejected:
        files.append(build_rejection_note(draft.wording, draft.revision, draft.rejected))
    return files


def _keep(
    session: Session, study: Study, draft: _Draft, files: list[ResultFile], paths: list[str]
) -> None:
    if draft.report.id is None:
        reports.supersede(session, study.id)
        kept = draft.report
        session.add(kept)
    else:
        kept = session.get_one(Report, draft.report.id)
    kept.results += [
        Result(kind=f.kind, sop_class=f.sop_class, uid=f.uid, series_uid=f.series_uid, path=path)
        for f, path in zip(files, paths, strict=True)
    ]
    reports.queue(session, kept, draft.to)
    study.state, study.reason = StudyState.REPORTED, None
