"""What was received: patients, studies and captures."""

import unicodedata
from datetime import date, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship, validates

from service.store.tables.base import Base, ClinicTime, now

if TYPE_CHECKING:
    from service.store.tables.findings import Frame, Lesion
    from service.store.tables.reports import Report


def fold(name: str) -> str:
    """A name without case or accents, for searching. SQLite's LIKE folds only ASCII."""
    letters = unicodedata.normalize("NFKD", name)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()


class Patient(Base):
    """An issuer and an ID. A study with no ID has a patient of its own, with `identifier` None."""

    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("identifier", "issuer"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    issuer: Mapped[str] = mapped_column(default="")
    identifier: Mapped[str | None]

    studies: Mapped[list["Study"]] = relationship(
        back_populates="patient", order_by="Study.examined_at", passive_deletes=True
    )


class Origin(StrEnum):
    PUSHED = "pushed"
    LIVE = "live"
    BACKFILL = "backfill"


class StudyState(StrEnum):
    ANALYSING = "analysing"
    """Captures are arriving or being analysed, or a new revision is due."""
    REPORTED = "reported"
    HELD = "held"
    FAILED = "failed"
    """The report couldn't be built."""
    IGNORED = "ignored"
    """None of its captures is of a colonoscopy, so it gets no report."""


class Study(Base):
    __tablename__ = "studies"
    __table_args__ = (
        Index(None, "state", "examined_at"),
        Index(None, "examined_at", "name_key"),
        Index(None, "flagged", "examined_at"),
        Index(None, "sender", "last_capture_at"),
        Index(None, "station", "last_capture_at"),
        # Ids stand in URLs, jobs and logs, so SQLite mustn't give an erased study's to another.
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    uid: Mapped[str] = mapped_column(unique=True)
    patient_id: Mapped[int] = mapped_column(
        ForeignKey("patients.id", ondelete="CASCADE"), index=True
    )

    # The identity, normalised once so that it is valid DICOM. Every result copies it.
    patient_name: Mapped[str] = mapped_column(default="")
    name_key: Mapped[str] = mapped_column(default="")
    birth_date: Mapped[date | None]
    sex: Mapped[str] = mapped_column(default="")
    accession: Mapped[str] = mapped_column(default="", index=True)
    number: Mapped[str] = mapped_column(default="")
    """StudyID."""
    study_date: Mapped[date | None]
    study_time: Mapped[str] = mapped_column(default="")
    referring_physician: Mapped[str] = mapped_column(default="")
    description: Mapped[str] = mapped_column(default="")

    examined_at: Mapped[ClinicTime]
    """The study's date and time, or else its first capture's, or else its arrival."""
    age_years: Mapped[int | None]
    history: Mapped[str] = mapped_column(default="")
    """The header's free text about the patient, an attribute a line. It may name exclusions."""
    sender: Mapped[str] = mapped_column(default="")
    station: Mapped[str] = mapped_column(default="")
    origin: Mapped[Origin] = mapped_column(default=Origin.PUSHED)
    shadow: Mapped[bool] = mapped_column(default=False)
    """It gives evidence, but nothing of it is sent. True of every backfilled study."""

    state: Mapped[StudyState] = mapped_column(default=StudyState.ANALYSING)
    reason: Mapped[str | None]
    """Why it is held, failed or ignored."""
    last_capture_at: Mapped[datetime] = mapped_column(default=now, index=True)
    report_due_at: Mapped[datetime] = mapped_column(default=now)
    late_rounds: Mapped[int] = mapped_column(default=0)
    """How often captures came after a report. Each time doubles the quiet time."""
    ended_at: Mapped[datetime | None]
    """When a person ended the live procedure."""
    version: Mapped[int] = mapped_column(default=0)
    """Rises with each person's edit, so that two people's edits can't overwrite each other."""

    # The latest assessment.
    malignancy_score: Mapped[float | None]
    flagged: Mapped[bool] = mapped_column(default=False)
    lesion_count: Mapped[int | None]

    patient: Mapped[Patient] = relationship(back_populates="studies")
    captures: Mapped[list["Capture"]] = relationship(
        back_populates="study", order_by="Capture.id", passive_deletes=True
    )
    lesions: Mapped[list["Lesion"]] = relationship(
        back_populates="study", order_by="Lesion.number", passive_deletes=True
    )
    reports: Mapped[list["Report"]] = relationship(
        back_populates="study", order_by="Report.revision", passive_deletes=True
    )

    @validates("patient_name")
    def _keep_name_key(self, _: str, name: str) -> str:
        self.name_key = fold(name)
        return name

    @property
    def current_captures(self) -> list["Capture"]:
        """The captures that count, in the order in which they were taken."""
        out = (CaptureStatus.HELD, CaptureStatus.WITHDRAWN)
        current = [capture for capture in self.captures if capture.status not in out]
        timed = all(capture.taken_at for capture in current)
        return sorted(
            current,
            key=lambda c: (timed and c.taken_at, c.series_number or 0, c.number or 0, c.id),
        )


class CaptureStatus(StrEnum):
    PENDING = "pending"
    ANALYSED = "analysed"
    SKIPPED = "skipped"
    FAILED = "failed"
    HELD = "held"
    WITHDRAWN = "withdrawn"


class Capture(Base):
    """A received instance. Its UID may recur, on a held or withdrawn capture."""

    __tablename__ = "captures"
    __table_args__ = (Index(None, "study_id", "status"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"))
    patient_id: Mapped[int] = mapped_column(
        ForeignKey("patients.id", ondelete="CASCADE"), index=True
    )
    """The patient that its own header names."""
    uid: Mapped[str] = mapped_column(index=True)
    sop_class: Mapped[str]
    series_uid: Mapped[str]
    series_number: Mapped[int | None]
    number: Mapped[int | None]
    taken_at: Mapped[ClinicTime | None]
    received_at: Mapped[datetime] = mapped_column(default=now)

    path: Mapped[str | None]
    """In the spool. None once retention has removed the pixels."""
    size: Mapped[int] = mapped_column(BigInteger, default=0)
    width: Mapped[int] = mapped_column(default=0)
    height: Mapped[int] = mapped_column(default=0)
    frame_count: Mapped[int] = mapped_column(default=1)
    clip: Mapped[bool] = mapped_column(default=False)
    """Moving pictures, which are sampled and tracked, rather than one or more stills."""

    colonoscopy: Mapped[bool] = mapped_column(default=True)
    """If not, it is skipped and its pixels aren't kept."""
    processor: Mapped[str] = mapped_column(default="")
    """Its maker and model, or empty if unknown."""
    body_part: Mapped[str] = mapped_column(default="")
    regions: Mapped[list[Any]] = mapped_column(default=list)
    """Anatomic region codes, each as [scheme, value, meaning]."""
    comments: Mapped[str] = mapped_column(default="")

    status: Mapped[CaptureStatus] = mapped_column(default=CaptureStatus.PENDING, index=True)
    reason: Mapped[str | None]

    study: Mapped[Study] = relationship(back_populates="captures")
    patient: Mapped[Patient] = relationship()
    frames: Mapped[list["Frame"]] = relationship(
        back_populates="capture", order_by="Frame.number", passive_deletes=True
    )


class Rejection(Base):
    """An instance that a rejection note named. The note may arrive before the instance."""

    __tablename__ = "rejections"

    study_uid: Mapped[str] = mapped_column(primary_key=True)
    uid: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str]


class Edit(Base):
    """What a person changed, and when."""

    __tablename__ = "edits"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="SET NULL"), index=True
    )
    who: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)
    what: Mapped[str]
    """One plain sentence with no patient details, since it outlives an erasure."""
