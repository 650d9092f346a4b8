"""What people and the laboratory say about lesions, and the evidence that it adds up to."""

from datetime import date, datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from models.findings import Light
from service.clinical.gate import Outcome
from service.clinical.terms import Done, Exclusion, Histology, Site
from service.store.tables.base import Base, now


class LesionRecord(Base):
    """What is known of a lesion besides its findings."""

    __tablename__ = "lesion_records"

    lesion_id: Mapped[int] = mapped_column(
        ForeignKey("lesions.id", ondelete="CASCADE"), primary_key=True
    )
    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), index=True)
    number: Mapped[int]
    views: Mapped[int] = mapped_column(BigInteger, default=0)
    """A checksum of its views at the last assessment, or 0 if it had none."""
    header_site: Mapped[Site | None]
    header_size_mm: Mapped[float | None]

    entered_site: Mapped[Site | None]
    entered_size_mm: Mapped[float | None]
    done: Mapped[Done | None]
    merged_into: Mapped[int | None]
    """The number of the lesion that has its views now, and shares its pathology."""
    separate_from: Mapped[list[Any]] = mapped_column(default=list)
    """The numbers of the lesions that a person has said it is not."""

    flagged_in: Mapped[int | None] = mapped_column(ForeignKey("strata.id"), index=True)
    """The stratum whose gate first let us say that it may be left."""
    shown_live: Mapped[bool] = mapped_column(default=False)

    @property
    def site(self) -> Site | None:
        return self.entered_site or self.header_site

    @property
    def size_mm(self) -> float | None:
        return self.entered_size_mm or self.header_size_mm


class PatientExclusion(Base):
    """It holds from this examination on."""

    __tablename__ = "exclusions"

    study_id: Mapped[int] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True
    )
    kind: Mapped[Exclusion] = mapped_column(primary_key=True)
    entered: Mapped[bool] = mapped_column(primary_key=True)
    """By a person. Otherwise a capture's comment names it."""


class StratumRow(Base):
    __tablename__ = "strata"
    __table_args__ = (UniqueConstraint("weights", "processor", "light"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    weights: Mapped[str]
    processor: Mapped[str]
    light: Mapped[Light]
    stamp: Mapped[str]
    """Random, and new whenever its results change, so that a process can remember its gate."""


class Call(Base):
    """What one set of weights said of a lesion with high confidence, and how that turned out.

    A miss outlives its patient, so the row holds its own place in examination order.
    """

    __tablename__ = "calls"
    __table_args__ = (
        UniqueConstraint("lesion_id", "weights"),
        Index(None, "stratum_id", "outcome", "at", "patient", "number"),
        Index(None, "stratum_id", "audit", "at", "patient", "outcome"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    lesion_id: Mapped[int | None] = mapped_column(ForeignKey("lesions.id", ondelete="SET NULL"))
    study_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="SET NULL"), index=True
    )
    weights: Mapped[str]
    stratum_id: Mapped[int] = mapped_column(ForeignKey("strata.id"))
    at: Mapped[int] = mapped_column(BigInteger)
    """The examination's time, in seconds of the clinic's clock."""
    patient: Mapped[int] = mapped_column(BigInteger)
    """The patient's row id, or after an erasure a random negative number."""
    number: Mapped[int]

    neoplastic: Mapped[bool]
    """Such a call is no candidate. It serves sensitivity and specificity."""
    holds: Mapped[bool]
    """The lesion's views still support it."""
    frozen: Mapped[bool] = mapped_column(default=False)
    """The lesion has been a candidate or has a result, so its call and stratum are final."""
    offered: Mapped[bool] = mapped_column(default=False)
    """The gate was open and the strategy enabled when it was first reported as a candidate."""
    audit: Mapped[bool] = mapped_column(default=False)
    outcome: Mapped[Outcome] = mapped_column(default=Outcome.NONE)


class Score(Base):
    """An examination's malignancy score under one set of weights, for the site's own figures."""

    __tablename__ = "scores"

    study_id: Mapped[int] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True
    )
    weights: Mapped[str] = mapped_column(primary_key=True)
    score: Mapped[float]
    flagged: Mapped[bool]


class Jar(Base):
    """One specimen's result. It may be here before its examination is."""

    __tablename__ = "jars"
    __table_args__ = (
        Index(None, "accession", "study_id"),
        Index(None, "patient_identifier", "study_id"),
        Index(None, "settled", "id"),
        Index(None, "histology", "study_id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    accession: Mapped[str] = mapped_column(default="")
    patient_identifier: Mapped[str] = mapped_column(default="")
    procedure_date: Mapped[date | None]
    label: Mapped[str] = mapped_column(default="")
    numbers: Mapped[list[Any]] = mapped_column(default=list)
    """The lesions that the row names."""
    site: Mapped[Site | None]
    size_mm: Mapped[float | None]
    text: Mapped[str]
    histology: Mapped[Histology | None]
    """None while the text isn't understood."""
    unclear: Mapped[str | None]
    """What else in the row couldn't be read, so that only a person can match it."""
    imported: Mapped[str] = mapped_column(default="")
    """A digest of what the laboratory last said. Saying it again undoes no person's correction."""

    study_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="CASCADE"), index=True
    )
    lesion_ids: Mapped[list[Any]] = mapped_column(default=list)
    """The lesions that it holds or, until it is settled, may hold."""
    assigned: Mapped[bool] = mapped_column(default=False)
    """A person chose its examination and lesions."""
    settled: Mapped[bool] = mapped_column(default=False)
    reason: Mapped[str | None]
    """Why it waits."""

    @property
    def may_be_neoplastic(self) -> bool:
        return self.histology is None or self.histology.is_neoplastic


class JarVersion(Base):
    """A jar's history: each result and each match by a person."""

    __tablename__ = "jar_versions"

    id: Mapped[int] = mapped_column(primary_key=True)
    jar_id: Mapped[int] = mapped_column(ForeignKey("jars.id", ondelete="CASCADE"), index=True)
    who: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
    what: Mapped[str]
