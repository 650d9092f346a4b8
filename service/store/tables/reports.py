"""What was said, and where it went."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from service.store.tables.base import Base, now
from service.store.tables.studies import Study


class Report(Base):
    """One revision. It never changes once stored."""

    __tablename__ = "reports"
    __table_args__ = (UniqueConstraint("study_id", "revision"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    revision: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)
    wording: Mapped[dict[str, Any]]
    digest: Mapped[str]
    """Of what it says. A revision that would say the same isn't made."""
    leave_flags: Mapped[list[Any]] = mapped_column(default=list)
    """The numbers of the lesions that carry the diagnose-and-leave flag."""
    relies_on_gate: Mapped[bool] = mapped_column(default=False)
    """It says that a lesion may be left, so it is checked again before each attempt to send it."""
    evidence: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The gate's state that its verdicts relied on."""

    study: Mapped[Study] = relationship(back_populates="reports")
    results: Mapped[list["Result"]] = relationship(order_by="Result.id", passive_deletes=True)
    deliveries: Mapped[list["Delivery"]] = relationship(
        back_populates="report", order_by="Delivery.id", passive_deletes=True
    )


class Result(Base):
    """One DICOM object of a report, stored before it is sent so that each attempt sends it."""

    __tablename__ = "results"

    id: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[int] = mapped_column(ForeignKey("reports.id", ondelete="CASCADE"), index=True)
    kind: Mapped[str]
    """A ResultKind, or `rejection` for the note that withdraws earlier revisions."""
    sop_class: Mapped[str]
    uid: Mapped[str] = mapped_column(unique=True)
    series_uid: Mapped[str]
    path: Mapped[str | None]
    """In the spool. None once retention has removed it."""


class DeliveryState(StrEnum):
    PENDING = "pending"
    AWAITING_COMMITMENT = "awaiting-commitment"
    DELIVERED = "delivered"
    REFUSED = "refused"
    """The destination took all that it would, and refused the rest."""
    SUPERSEDED = "superseded"


OPEN = (DeliveryState.PENDING, DeliveryState.AWAITING_COMMITMENT)
"""The states of a delivery that is still owed."""


class Delivery(Base):
    __tablename__ = "deliveries"
    __table_args__ = (
        UniqueConstraint("report_id", "destination"),
        Index(None, "state", "destination", "due_at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[int] = mapped_column(ForeignKey("reports.id", ondelete="CASCADE"))
    destination: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    stored: Mapped[list[Any]] = mapped_column(default=list)
    """The UIDs of the results that the destination has taken."""
    error: Mapped[str | None]
    transaction_uid: Mapped[str | None] = mapped_column(index=True)
    """Of the open storage commitment request."""

    report: Mapped[Report] = relationship(back_populates="deliveries")
