"""Work to be done, the workers that do it, and the site's own few values."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from service.store.tables.base import Base, now


class Queue(StrEnum):
    ANALYSIS = "analysis"
    REPORTS = "reports"
    DELIVERIES = "deliveries"
    UPKEEP = "upkeep"


class JobKind(StrEnum):
    ANALYSE = "analyse"
    CLIP = "clip"
    REPLAY = "replay"
    EXPLAIN = "explain"
    REPORT = "report"
    DELIVER = "deliver"
    SWEEP = "sweep"


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("kind", "subject"),
        Index(None, "queue", "priority", "due_at"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    queue: Mapped[Queue]
    kind: Mapped[JobKind]
    subject: Mapped[str]
    """A row's id or a destination's name."""
    priority: Mapped[int]
    due_at: Mapped[datetime]
    progress: Mapped[dict[str, Any] | None]
    """What the job needs to know, and where a job that runs in slices has got to."""
    requests: Mapped[int] = mapped_column(default=1)
    """Rises when the job is asked for again, so that a request during a run isn't lost."""
    starts: Mapped[int] = mapped_column(default=0)
    """Runs begun since one last ended in good order."""
    lease: Mapped[str | None] = mapped_column(index=True)
    leased_until: Mapped[datetime | None]
    worker: Mapped[str | None]


class Worker(Base):
    """A worker process's last sign of life."""

    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    queues: Mapped[list[Any]]
    runtime: Mapped[str | None]
    digest: Mapped[str | None]
    started_at: Mapped[datetime] = mapped_column(default=now)
    seen_at: Mapped[datetime] = mapped_column(default=now)
    worked_at: Mapped[datetime | None]


class SiteValue(Base):
    """A value that all of a site's processes must agree on: a secret, or the weights in force."""

    __tablename__ = "site_values"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]
