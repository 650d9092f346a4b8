"""Whether work is moving, read from the database so that any process can tell."""

import shutil
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.store import jobs, site
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.reports import OPEN, Delivery, DeliveryState
from service.store.tables.work import Job, Queue, Worker
from service.store.workers import SILENCE


@dataclass(frozen=True)
class WorkerHealth:
    name: str
    queues: tuple[str, ...]
    runtime: str | None
    weights: str | None
    started_at: datetime
    seen_at: datetime
    worked_at: datetime | None
    alive: bool


@dataclass(frozen=True)
class QueueHealth:
    name: str
    depth: int
    """Jobs that are due and that no worker holds."""
    running: int
    oldest_due_seconds: float
    workers: int
    stalled: bool
    """Work has waited for longer than a lease, and meanwhile none was begun or ended."""


@dataclass(frozen=True)
class DestinationHealth:
    name: str
    backlog: int
    """Reports that it has yet to take, or to commit to."""
    oldest_seconds: float
    refused: int
    last_error: str | None


@dataclass(frozen=True)
class DiskHealth:
    free_bytes: int
    total_bytes: int
    full: bool
    """Under the watermark, so captures are refused."""


@dataclass(frozen=True)
class Health:
    queues: tuple[QueueHealth, ...]
    workers: tuple[WorkerHealth, ...]
    destinations: tuple[DestinationHealth, ...]
    disk: DiskHealth
    weights: str | None

    @property
    def progressing(self) -> bool:
        return not any(queue.stalled for queue in self.queues)

    @property
    def problems(self) -> list[str]:
        """Why a capture sent now would get no report. A PACS's absence isn't ours, so isn't one."""
        found = []
        if idle := [queue.name for queue in self.queues if not queue.workers]:
            found.append(f"No worker is running for: {', '.join(idle)}.")
        for queue in self.queues:
            if queue.stalled:
                seconds = queue.oldest_due_seconds
                found.append(f"The {queue.name} queue has stood still for {seconds:.0f} s.")
        if self.disk.full:
            found.append("The disk is nearly full, so captures are refused.")
        return found

    @property
    def ready(self) -> bool:
        return not self.problems


def read_health(store: Store) -> Health:
    """Raises sqlalchemy.exc.DBAPIError if the database is away."""
    at, settings, disk = now(), store.settings, shutil.disk_usage(store.spool.root)
    with store.read() as session:
        workers = tuple(
            WorkerHealth(
                *(row.name, tuple(row.queues), row.runtime, row.digest),
                *(row.started_at, row.seen_at, row.worked_at),
                alive=at - row.seen_at < SILENCE,
            )
            for row in session.scalars(select(Worker).order_by(Worker.name))
        )
        return Health(
            queues=tuple(_queue(session, q, workers, at, settings.lease_seconds) for q in Queue),
            workers=workers,
            destinations=tuple(_destination(session, d.name, at) for d in settings.destinations),
            disk=DiskHealth(disk.free, disk.total, disk.free < settings.limits.free_disk_mb << 20),
            weights=site.get(session, site.WEIGHTS),
        )


def _queue(
    session: Session, queue: Queue, workers: tuple[WorkerHealth, ...], at: datetime, patience: float
) -> QueueHealth:
    due = select(func.count(), func.min(Job.due_at)).where(Job.queue == queue, jobs.is_due(at))
    depth, oldest = session.execute(due).one()
    held = select(Job.queue).where(Job.lease > "", Job.leased_until > at)
    running = session.scalars(held).all().count(queue)
    alive = [worker for worker in workers if worker.alive and queue in worker.queues]
    # Between two jobs nothing is running, and a long backlog is no stall while it shrinks.
    moved_at = max([oldest or at, *(worker.worked_at for worker in alive if worker.worked_at)])
    stalled = not running and (at - moved_at).total_seconds() > patience
    waited = (at - (oldest or at)).total_seconds()
    return QueueHealth(queue.value, depth, running, waited, len(alive), stalled)


def _destination(session: Session, name: str, at: datetime) -> DestinationHealth:
    its = Delivery.destination == name
    owed = its & Delivery.state.in_(OPEN)
    refusal = its & (Delivery.state == DeliveryState.REFUSED)
    backlog, first = session.execute(select(func.count(), func.min(Delivery.id)).where(owed)).one()
    oldest = session.get(Delivery, first) if first else None
    errors = select(Delivery.error).where(Delivery.error.is_not(None))
    latest = errors.order_by(Delivery.due_at.desc()).limit(1)
    return DestinationHealth(
        name=name,
        backlog=backlog,
        oldest_seconds=(at - oldest.report.created_at).total_seconds() if oldest else 0,
        refused=session.scalar(select(func.count()).where(refusal)) or 0,
        last_error=session.scalar(latest.where(owed)) or session.scalar(latest.where(refusal)),
    )
