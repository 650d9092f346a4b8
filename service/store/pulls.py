"""How far a backfill has got with each study."""

import hashlib

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from service.store import jobs, site
from service.store.tables.base import now
from service.store.tables.studies import Study
from service.store.tables.work import Job, Queue

_BEGUN, _DONE = "begun", "done"


def is_needed(session: Session, study_uid: str) -> bool:
    """Whether the study is new to us, or only part of it was pulled."""
    if progress := site.get(session, _name(study_uid)):
        return progress == _BEGUN
    return not _is_here(session, study_uid)


def begin(session: Session, study_uid: str, *, comes_to_port: bool) -> None:
    site.put(session, _name(study_uid), _BEGUN)
    if comes_to_port and not _is_here(session, study_uid):
        # The intake takes this away. An archive may go on sending after we have stopped asking.
        site.put(session, awaited(study_uid), "1")


def finish(session: Session, study_uid: str) -> None:
    site.put(session, _name(study_uid), _DONE)


def awaited(study_uid: str) -> str:
    """The name of the site value that marks a study as a backfill's, until it arrives."""
    return f"backfill:{study_uid}"


def live_work_is_running(session: Session) -> bool:
    urgent = (Job.queue == Queue.ANALYSIS) & (Job.priority < jobs.Priority.CLIP)
    return bool(session.scalar(select(exists().where(urgent, Job.leased_until > now()))))


def _is_here(session: Session, study_uid: str) -> bool:
    return bool(session.scalar(select(exists().where(Study.uid == study_uid))))


def _name(study_uid: str) -> str:
    """The record outlives an erasure, so that the study isn't pulled again. It holds no UID."""
    return f"pulled:{hashlib.sha256(study_uid.encode()).hexdigest()}"
