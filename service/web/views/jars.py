"""Jars that wait for a person, beside the lesions that each could hold."""

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.actions.pathology import JarSummary, waiting_jars
from service.clinical.terms import Site
from service.store.database import Store
from service.store.tables.evidence import LesionRecord
from service.store.tables.findings import Finding
from service.store.tables.studies import Study
from service.web.parameters import ClinicTime, Page, Paging
from service.web.views.worklist import Person


class Choice(BaseModel):
    """A lesion without its call, which might sway whoever matches the jar."""

    number: int
    finding_id: int
    site: Site | None
    size_mm: float | None


class Examination(BaseModel):
    study_id: int
    patient: Person
    examined_at: ClinicTime
    lesions: list[Choice]


class WaitingJar(BaseModel):
    jar: JarSummary
    examination: Examination | None = Field(description="Null while no study fits it.")


class WaitingJars(Page[WaitingJar]):
    total: int = 0


def jars_view(store: Store, paging: Paging) -> WaitingJars:
    total, jars = waiting_jars(store, paging.offset, paging.limit + 1)
    with store.read() as session:
        studies = {jar.study_id: jar.study_id and session.get(Study, jar.study_id) for jar in jars}
        known = {key: examination(session, study) for key, study in studies.items() if study}
    found = (WaitingJar(jar=jar, examination=known.get(jar.study_id)) for jar in jars)
    return WaitingJars.of(paging, found).model_copy(update={"total": total})


def examination(session: Session, study: Study) -> Examination:
    view = select(func.min(Finding.id)).where(
        Finding.lesion_id == LesionRecord.lesion_id, ~Finding.rejected
    )
    records = select(LesionRecord, view.scalar_subquery()).where(LesionRecord.study_id == study.id)
    return Examination(
        study_id=study.id,
        patient=Person.of(study),
        examined_at=study.examined_at,
        lesions=[
            Choice(number=each.number, finding_id=finding_id, site=each.site, size_mm=each.size_mm)
            for each, finding_id in session.execute(records.order_by(LesionRecord.number))
            if finding_id and each.views
        ],
    )
