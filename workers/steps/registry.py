"""Which step does which kind of job, and what becomes of a job that keeps failing."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlalchemy import select
from sqlalchemy.exc import InterfaceError, OperationalError

from service import logs
from service.store import jobs
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.work import Job, JobKind, Queue

if TYPE_CHECKING:
    from models.pipeline import Pipeline

log = logging.getLogger(__name__)

MOST_STARTS = 4
"""The first run, which may have been in a batch, and three more alone."""

_GIVING_UP = {
    JobKind.ANALYSE: "analyse",
    JobKind.CLIP: "analyse",
    JobKind.REPORT: "report",
    JobKind.REPLAY: None,
    JobKind.EXPLAIN: None,
}
"""The module whose `give_up` records the failure. The kinds not here are tried for ever."""


def step(kind: JobKind) -> Callable[..., None]:
    """Each step is the function of its kind's name, in the module of that name.

    It is imported when asked for, since no process needs the libraries of all of them.
    """
    function: Callable[..., None] = getattr(import_module(f"workers.steps.{kind}"), kind)
    return function


def work_once(store: Store, queue: Queue, worker: str, pipeline: "Pipeline | None" = None) -> bool:
    """Claim and run the next job or batch. False if none is due."""
    with store.read() as session:
        if not session.scalar(
            select(Job.id).where(Job.queue == queue, jobs.is_due(now())).limit(1)
        ):
            return False
    with store.write() as session:
        batch = pipeline.batch_size if pipeline else 1
        claimed = jobs.claim(session, queue, worker, store.settings.lease_seconds, batch)
    if claimed:
        _run(store, claimed, pipeline)
    return bool(claimed)


def _run(store: Store, claimed: Sequence[Job], pipeline: "Pipeline | None") -> None:
    job = claimed[0]
    try:
        if job.starts > MOST_STARTS and job.kind in _GIVING_UP:
            _give_up(store, job)
        else:
            arguments: list[Any] = [claimed if job.kind is JobKind.ANALYSE else job]
            step(job.kind)(store, *arguments, *([pipeline] if pipeline else []))
    except jobs.LeaseLostError:
        # The rest of a batch may still be ours.
        _abandon(store, claimed, 0, blame=False)
    except (OperationalError, InterfaceError, OSError) as error:
        # The database or the disk is in trouble, which is no fault of this job's.
        log.error("The %s job %d must wait: %s", job.kind, job.id, logs.cause(error))
        _abandon(store, claimed, 2, blame=False)
    except Exception:
        log.exception("The %s job %d failed", job.kind, job.id)
        _abandon(store, claimed, min(0.25 * 2 ** min(job.starts, 10) - 0.5, 60), blame=True)


def _abandon(store: Store, claimed: Sequence[Job], seconds: float, *, blame: bool) -> None:
    """Waits out a short absence of the database, or the lease would have to run out."""
    deadline = time.monotonic() + store.settings.lease_seconds
    while time.monotonic() < deadline:
        with suppress(OperationalError, InterfaceError):
            with store.write() as session:
                for job in claimed:
                    jobs.abandon(session, job, now() + timedelta(seconds=seconds), blame=blame)
            return
        time.sleep(0.5)


def _give_up(store: Store, job: Job) -> None:
    log.error("Gave up on the %s job for row %s after %d tries", job.kind, job.subject, MOST_STARTS)
    if module := _GIVING_UP[job.kind]:
        reason = f"the work on it failed, crashed or hung {MOST_STARTS} times"
        import_module(f"workers.steps.{module}").give_up(store, job, reason)
    else:
        with store.write() as session:
            jobs.finish(session, [job])
