"""Lists of studies: the worklist, and one patient's examinations."""

import datetime as dt
import re
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, and_, func, or_, select, union
from sqlalchemy.orm import Session, joinedload

from models.findings import Status
from service.errors import NotFoundError
from service.store.tables.findings import Frame, Provenance
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import (
    Capture,
    CaptureStatus,
    Patient,
    Study,
    StudyState,
    fold,
)
from service.web.parameters import Blankable, ClinicTime, Page, Paging, Text


class Search(Paging):
    q: Text = Field("", description="Parts of a name, a patient ID, an accession or a study UID.")
    date: Blankable[dt.date] = Field(None, description="The day of the examination.")
    flagged_first: bool = Field(False, description="Malignant-appearing studies lead.")
    attention: bool = Field(False, description="Only held, failed and refused work.")


class Person(BaseModel):
    id: int
    name: str = Field(description="As DICOM has it, with ^ between its parts.")
    identifier: str | None
    issuer: str
    birth_date: dt.date | None
    sex: str

    @classmethod
    def of(cls, study: Study) -> "Person":
        return cls(
            id=study.patient_id,
            name=study.patient_name,
            identifier=study.patient.identifier,
            issuer=study.patient.issuer,
            birth_date=study.birth_date,
            sex=study.sex,
        )


class StudyRow(BaseModel):
    id: int
    uid: str
    patient: Person
    accession: str
    examined_at: ClinicTime
    state: StudyState
    problems: list[str] = Field(description="What a person must see to. Usually empty.")
    lesion_count: int | None = Field(description="Null unless a capture has been analysed.")
    malignancy_score: float | None = Field(description="No probability: it may exceed 1.")
    malignancy_flag: bool
    demonstration: bool = Field(description="The score's model wasn't trained on pathology.")


class Worklist(Page[StudyRow]):
    attention: int = Field(0, description="How many of all studies have a problem.")


class PatientView(BaseModel):
    patient: Person
    studies: list[StudyRow] = Field(description="The newest first. Scores are never pooled.")


def worklist(session: Session, search: Search) -> Worklist:
    found = select(Study.id).where(*_conditions(search))
    order = [Study.flagged.desc()] if search.flagged_first else []
    found = found.order_by(*order, Study.examined_at.desc(), Study.id.desc())
    ids = session.scalars(found.offset(search.offset).limit(search.limit + 1)).all()
    page = Worklist.of(search, study_rows(session, list(ids)))
    page.attention = session.scalar(select(func.count()).select_from(_troubled().subquery())) or 0
    return page


def patient_view(session: Session, patient_id: int) -> PatientView:
    theirs = select(Study.id).where(Study.patient_id == patient_id)
    rows = study_rows(session, list(session.scalars(theirs.order_by(Study.examined_at.desc()))))
    if not rows:
        raise NotFoundError(f"There is no patient {patient_id}.")
    return PatientView(patient=rows[0].patient, studies=rows)


def study_rows(session: Session, ids: list[int]) -> list[StudyRow]:
    wanted = select(Study).where(Study.id.in_(ids)).options(joinedload(Study.patient))
    studies = {study.id: study for study in session.scalars(wanted)}
    problems = {
        study.id: [study.reason or f"The study is {study.state}."] if study.state in _STUCK else []
        for study in studies.values()
    }
    failed = _failed_captures().where(Capture.study_id.in_(ids))
    for study_id, reason in session.execute(failed.add_columns(Capture.reason).distinct()):
        problems[study_id].append(f"A capture failed: {str(reason).removesuffix('.')}.")
    refused = _refused_deliveries().where(Report.study_id.in_(ids))
    for study_id, name, error in session.execute(
        refused.add_columns(Delivery.destination, Delivery.error)
    ):
        problems[study_id].append(error or f"{name} refused the report.")
    analysed = select(Capture.study_id, Provenance.demonstration).join_from(Capture, Frame)
    analysed = analysed.join(Provenance).where(
        Capture.study_id.in_(ids), Frame.status == Status.ANALYSED
    )
    models = set(map(tuple, session.execute(analysed.distinct())))
    counted = {study_id for study_id, _ in models}
    return [
        StudyRow(
            id=study.id,
            uid=study.uid,
            patient=Person.of(study),
            accession=study.accession,
            examined_at=study.examined_at,
            state=study.state,
            problems=problems[study.id],
            lesion_count=study.lesion_count if study.id in counted else None,
            malignancy_score=study.malignancy_score,
            malignancy_flag=study.flagged,
            demonstration=(study.id, True) in models,
        )
        for study in filter(None, map(studies.get, ids))
    ]


_STUCK = (StudyState.HELD, StudyState.FAILED)


def _failed_captures() -> Select[Any]:
    return select(Capture.study_id).where(Capture.status == CaptureStatus.FAILED)


def _refused_deliveries() -> Select[Any]:
    """Of current revisions only."""
    other = Report.__table__.alias()
    later = select(other).where(
        other.c.study_id == Report.study_id, other.c.revision > Report.revision
    )
    refused = Delivery.state == DeliveryState.REFUSED
    return select(Report.study_id).join(Delivery).where(refused, ~later.exists())


def _troubled() -> Any:
    stuck = select(Study.id).where(Study.state.in_(_STUCK))
    return union(stuck, _failed_captures(), _refused_deliveries())


def _conditions(search: Search) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if text := search.q.strip():
        words = re.findall(r"[^\s,^=]+", fold(text)) or [text]
        spellings = {text, text.upper(), text.lower()}
        known = select(Patient.id).where(Patient.identifier.in_(spellings))
        by_number = select(Study.id).where(
            or_(Study.accession.in_(spellings), Study.uid == text, Study.patient_id.in_(known))
        )
        by_name = and_(*(Study.name_key.contains(word, autoescape=True) for word in words))
        conditions.append(by_name | Study.id.in_(by_number))
    if search.date:
        start, end = (dt.datetime.combine(search.date, time) for time in (dt.time.min, dt.time.max))
        conditions.append(Study.examined_at.between(start, end))
    if search.attention:
        conditions.append(Study.id.in_(_troubled()))
    return conditions
