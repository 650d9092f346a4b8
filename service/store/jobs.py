"""The job table. Batching, priority, retries, the quiet time and recovery are all this."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Executable, delete, or_, select, update
from sqlalchemy.orm import Session

from service.store.database import upsert_in
from service.store.tables.base import now
from service.store.tables.work import Job, JobKind, Queue

QUEUES = {
    JobKind.ANALYSE: Queue.ANALYSIS,
    JobKind.CLIP: Queue.ANALYSIS,
    JobKind.REPLAY: Queue.ANALYSIS,
    JobKind.EXPLAIN: Queue.UPKEEP,
    JobKind.REPORT: Queue.REPORTS,
    JobKind.DELIVER: Queue.DELIVERIES,
    JobKind.SWEEP: Queue.UPKEEP,
}


class Priority(IntEnum):
    """The lowest goes first."""

    LIVE = 0
    PUSHED = 1
    CLIP = 2
    BACKGROUND = 3


class LeaseLostError(Exception):
    """The job has passed to another worker, so this one's result must not commit."""


def request(
    session: Session,
    kind: JobKind,
    subject: int | str,
    *,
    priority: Priority = Priority.PUSHED,
    due_at: datetime | None = None,
    progress: dict[str, Any] | None = None,
) -> None:
    """Ask for a job, in the transaction that causes it. Asking again moves its due time."""
    session.connection().execute(
        _request(session.get_bind().dialect.name),
        {
            "queue": QUEUES[kind],
            "kind": kind,
            "subject": str(subject),
            "priority": int(priority),
            "due_at": due_at or now(),
            "progress": progress,
        },
    )


@cache
def _request(dialect: str) -> Executable:
    """Built once, since each capture that arrives runs it."""
    insert = upsert_in(dialect, Job.__table__)
    moved = {name: insert.excluded[name] for name in ("due_at", "priority")}
    return insert.on_conflict_do_update(
        index_elements=["kind", "subject"], set_={**moved, "requests": Job.requests + 1}
    )


def cancel(session: Session, kind: JobKind, subject: int | str) -> None:
    session.execute(delete(Job).where(Job.kind == kind, Job.subject == str(subject)))


def is_due(at: datetime | ColumnElement[datetime]) -> ColumnElement[bool]:
    """Due, and either free or under a lease that has run out."""
    return (Job.due_at <= at) & or_(Job.leased_until.is_(None), Job.leased_until <= at)


def claim(session: Session, queue: Queue, worker: str, seconds: float, batch: int = 1) -> list[Job]:
    """Lease the most urgent job, and with a capture, up to `batch` others like it.

    A job whose last run was cut short goes alone, so that a capture that kills its worker is
    found out and takes no others with it.
    """
    at = now()
    waiting = (
        select(Job.id, Job.kind, Job.priority, Job.starts)
        .where(Job.queue == queue, is_due(at))
        .order_by(Job.priority, Job.due_at)
        .with_for_update(skip_locked=True)
    )
    head = session.execute(waiting.limit(batch)).all()
    if not head:
        return []
    like_first = (JobKind.ANALYSE, head[0].priority, 0)
    ids = [job.id for job in head if job[1:] == like_first] if head[0][1:] == like_first else []
    claimed = session.scalars(
        update(Job)
        .where(Job.id.in_(ids or [head[0].id]))
        .values(
            lease=uuid.uuid4().hex,
            leased_until=at + timedelta(seconds=seconds),
            worker=worker,
            starts=Job.starts + 1,
        )
        .returning(Job),
        execution_options={"synchronize_session": False},
    )
    return sorted(claimed, key=lambda job: job.id)


def renew(session: Session, job: Job, seconds: float) -> None:
    """Show progress on a long job. Raises LeaseLostError."""
    _update_held(session, job, leased_until=now() + timedelta(seconds=seconds))


def finish(session: Session, claimed: Sequence[Job]) -> None:
    """End jobs, in the transaction that stores their results. Raises LeaseLostError.

    One that was asked for again meanwhile stays, and runs again. Call this, like `again`, after
    locking the study: all writers take the study before its jobs.
    """
    for job in claimed:
        done = delete(Job).where(_held(job), Job.requests == job.requests).returning(Job.id)
        if not session.scalar(done, execution_options={"synchronize_session": False}):
            _update_held(session, job, **_FREE, starts=0)


def again(
    session: Session,
    job: Job,
    due_at: datetime | None = None,
    progress: dict[str, Any] | None = None,
) -> None:
    """End this run in good order, and have another: at once, or at `due_at`.

    Raises LeaseLostError. A request that came during the run keeps its own due time.
    """
    _update_held(session, job, **_FREE, starts=0, progress=progress or job.progress)
    session.execute(
        update(Job)
        .where(Job.id == job.id, Job.requests == job.requests)
        .values(due_at=due_at or now()),
        execution_options={"synchronize_session": False},
    )


def abandon(session: Session, job: Job, due_at: datetime, *, blame: bool) -> None:
    """Free a job whose run failed. Without `blame`, the run doesn't count against it."""
    starts = job.starts if blame else job.starts - 1
    session.execute(update(Job).where(_held(job)).values(**_FREE, due_at=due_at, starts=starts))


def release(session: Session, worker: str | None = None) -> None:
    """Free the jobs of a worker that is known to be dead, or of all of them."""
    leased = Job.lease.is_not(None) if worker is None else Job.worker == worker
    session.execute(update(Job).where(leased).values(**_FREE))


_FREE = {"lease": None, "leased_until": None, "worker": None}


def _held(job: Job) -> ColumnElement[bool]:
    return (Job.id == job.id) & (Job.lease == job.lease)


def _update_held(session: Session, job: Job, **values: Any) -> None:
    change = update(Job).where(_held(job)).values(**values).returning(Job.id)
    if not session.scalar(change, execution_options={"synchronize_session": False}):
        raise LeaseLostError(f"{job.kind} job {job.id}")
