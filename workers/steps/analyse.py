"""Analyse a batch of still captures, and store what the models say."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import select
from sqlalchemy.orm import Session

from models.findings import FrameResult, Picture, UnreadableError
from models.pipeline import Pipeline
from service.media.frames import open_frames
from service.store import frames, jobs, studies
from service.store.assessment import assess
from service.store.database import Store
from service.store.rooms import is_watched
from service.store.tables.studies import Capture, CaptureStatus, Origin, Study
from service.store.tables.work import Job
from workers.steps.leases import renewing

log = logging.getLogger(__name__)


def analyse(store: Store, claimed: Sequence[Job], pipeline: Pipeline) -> None:
    pending = select(Capture).where(
        Capture.id.in_([int(job.subject) for job in claimed]),
        Capture.status == CaptureStatus.PENDING,
    )
    with store.read() as session:
        seen = session.execute(
            pending.with_only_columns(Capture.id, Capture.study_id, Capture.path)
        )
        captures = seen.all()

    failures: dict[int, str] = {}

    def pictures() -> Iterator[tuple[int, Picture]]:
        """One at a time, since a picture keeps its pixels and a capture may have many."""
        for capture_id, _, path in captures:
            try:
                opened = open_frames(store.spool.path(path or ""), store.settings.limits)
                yield from ((capture_id, opened.picture(n + 1)) for n in range(opened.count))
            except UnreadableError as error:
                failures[capture_id] = str(error)

    results: dict[int, list[FrameResult]] = {capture.id: [] for capture in captures}
    waiting, progress = pictures(), renewing(store, claimed, store.settings.lease_seconds)
    while batch := list(islice(waiting, pipeline.batch_size)):
        progress()
        owners, some = zip(*batch, strict=True)
        for capture_id, result in zip(owners, pipeline.analyse(some), strict=True):
            results[capture_id].append(result)

    with store.write() as session:
        locked = studies.lock_studies(session, {capture.study_id for capture in captures})
        jobs.finish(session, claimed)
        provenance = frames.provenance_id(session, pipeline.model_set)
        for capture in session.scalars(pending.where(Capture.id.in_(results))).all():
            if capture.id in failures:
                capture.status, capture.reason = CaptureStatus.FAILED, failures[capture.id]
            else:
                said = enumerate(results[capture.id], 1)
                rows = [frames.frame_row(result, number, provenance) for number, result in said]
                frames.settle(session, capture, rows)
            if capture.status is CaptureStatus.FAILED:
                log.warning("Capture %d of study %d failed", capture.id, capture.study_id)
        for study in locked:
            move_on(store, session, study)


def give_up(store: Store, job: Job, reason: str) -> None:
    """Record a capture as failed, so that its study is still reported."""
    with store.write() as session:
        capture = session.get(Capture, int(job.subject))
        locked = studies.lock_studies(session, {capture.study_id} if capture else set())
        jobs.finish(session, [job])
        if capture and locked:
            capture.status, capture.reason = CaptureStatus.FAILED, reason
            move_on(store, session, locked[0])


def move_on(store: Store, session: Session, study: Study) -> None:
    """After a locked study's capture has got its outcome."""
    if study.origin is Origin.LIVE or is_watched(session, study):
        # The live view shows numbered lesions long before there is a report.
        session.flush()
        assess(session, studies.load_study(session, study.id), store.settings)
    if not studies.has_captures(session, study, CaptureStatus.PENDING):
        studies.request_report(session, study)
