"""Which workers are alive."""

from datetime import datetime, timedelta

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from models.findings import ModelSet
from service.store import jobs
from service.store.database import upsert
from service.store.tables.base import now
from service.store.tables.work import Job, Queue, Worker

SILENCE = timedelta(seconds=20)
"""A worker that has missed its heartbeats for this long is taken for dead."""


def beat(
    session: Session,
    name: str,
    queues: list[Queue],
    models: ModelSet | None,
    worked_at: datetime | None,
) -> None:
    signs = {"seen_at": now(), "worked_at": worked_at}
    insert = upsert(session, Worker).values(
        name=name,
        queues=queues,
        runtime=models and models.runtime,
        digest=models and models.digest,
        **signs,
    )
    session.execute(insert.on_conflict_do_update(index_elements=["name"], set_=signs))


def bury(session: Session, name: str | None = None) -> None:
    """Forget a dead worker, or all of them, and free their jobs without waiting for the leases."""
    jobs.release(session, name)
    session.execute(delete(Worker).filter_by(**({"name": name} if name else {})))


def silent(session: Session) -> list[str]:
    return list(session.scalars(select(Worker.name).where(Worker.seen_at < now() - SILENCE)))


def has_overrun(session: Session, name: str) -> bool:
    overrun = exists().where(Job.lease.is_not(None), Job.worker == name, Job.leased_until < now())
    return bool(session.scalar(select(overrun)))
