"""The candidates behind a gate, listed for people."""

from dataclasses import dataclass
from datetime import date, datetime, time

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from service.clinical.gate import Outcome, day_of, days_ago
from service.store.tables.evidence import Call, LesionRecord
from service.store.tables.findings import Finding
from service.store.tables.studies import Patient, Study


@dataclass(frozen=True)
class CaseSummary:
    examined_on: date
    outcome: Outcome
    audit: bool
    lesion: int
    study_id: int | None
    """None, like all that follow, once the patient is erased."""
    accession: str | None
    patient_id: str | None
    finding_id: int | None
    """A view to show."""


@dataclass(frozen=True)
class FlaggedLesion:
    examined_on: date
    study_id: int
    accession: str
    patient_id: str | None
    patient_name: str
    lesion: int


def count_outcomes(session: Session, stratum_id: int) -> dict[Outcome, int]:
    counts = select(Call.outcome, func.count()).filter_by(stratum_id=stratum_id)
    found = dict(session.execute(counts.group_by(Call.outcome)).all())
    return {outcome: found.get(outcome, 0) for outcome in Outcome}


def is_overdue(wait_days: int) -> ColumnElement[bool]:
    """The gate has stopped waiting for its result. None is owed for a lesion that could be left."""
    late = Call.at < days_ago(wait_days, date.today())
    return (Call.outcome == Outcome.AWAITED) & late & (Call.audit | ~Call.offered)


def count_overdue(session: Session, stratum_id: int, wait_days: int) -> int:
    overdue = select(func.count()).where(Call.stratum_id == stratum_id, is_overdue(wait_days))
    return session.scalar(overdue) or 0


def list_cases(
    session: Session, stratum_id: int, which: ColumnElement[bool], offset: int, limit: int | None
) -> list[CaseSummary]:
    """The newest first."""
    order = (Call.at.desc(), Call.patient.desc(), Call.number.desc())
    page = select(Call.id).where(Call.stratum_id == stratum_id, which)
    view = select(func.min(Finding.id)).where(Finding.lesion_id == Call.lesion_id)
    rows = (
        select(Call.at, Call.outcome, Call.audit, Call.number, Call.study_id)
        .add_columns(Study.accession, Patient.identifier, view.scalar_subquery())
        .outerjoin(Study, Study.id == Call.study_id)
        .outerjoin(Patient, Patient.id == Study.patient_id)
        .where(Call.id.in_(page.order_by(*order).offset(offset).limit(limit).correlate(None)))
        .order_by(*order)
    )
    return [CaseSummary(day_of(at), *rest) for at, *rest in session.execute(rows)]


def flagged_lesions(session: Session, stratum_id: int, since: date | None) -> list[FlaggedLesion]:
    """Those that we said may be left, outright or if their site and size allowed."""
    rows = (
        select(Study.examined_at, Study.id, Study.accession, Patient.identifier, Study.patient_name)
        .add_columns(LesionRecord.number)
        .join_from(LesionRecord, Study)
        .join(Patient)
        .where(LesionRecord.flagged_in == stratum_id)
        .where(Study.examined_at >= datetime.combine(since or date(1, 1, 1), time()))
        .order_by(Study.examined_at, Study.id, LesionRecord.number)
    )
    return [FlaggedLesion(at.date(), *rest) for at, *rest in session.execute(rows)]
