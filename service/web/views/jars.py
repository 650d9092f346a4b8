"""Jars, beside the lesions that each could hold."""

from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.actions.jars import JarSummary, find_jar, waiting_jars
from service.clinical.matching import Reference
from service.clinical.terms import Site
from service.store import jars
from service.store.database import Store
from service.store.studies import find_study
from service.store.tables.evidence import LesionRecord
from service.store.tables.findings import Finding
from service.store.tables.studies import Study
from service.web.parameters import ClinicTime, Page, Paging
from service.web.views.study import EditView
from service.web.views.worklist import Person

_MOST_POSSIBLE = 5


class Choice(BaseModel):
    """A lesion without its call, which might sway whoever matches the jar."""

    number: int
    finding_id: int
    site: Site | None
    size_mm: float | None


class Examination(BaseModel):
    study_id: int
    patient: Person
    accession: str
    examined_at: ClinicTime
    lesions: list[Choice]


class JarView(BaseModel):
    jar: JarSummary
    examination: Examination | None = Field(description="Null while no one study fits it.")
    possible: list[Examination] = Field(description="Without one, those that it could be of.")


class JarDetail(JarView):
    history: list[EditView] = Field(description="The latest first.")


class WaitingJars(Page[JarView]):
    total: int = 0
    absent: int = Field(0, description="Of all that wait, those that no examination fits.")


class Waiting(Paging):
    absent: bool | None = Field(
        None, description="Only those that no examination fits, or only the others."
    )


def jars_view(store: Store, query: Waiting) -> WaitingJars:
    total, found = waiting_jars(store, query.offset, query.limit + 1, query.absent)
    with store.read() as session:
        page = WaitingJars.of(query, _beside_examinations(session, found))
        page.total, page.absent = total, jars.count_waiting(session, absent=True)
    return page


def jar_view(store: Store, jar_id: int, study_key: str) -> JarDetail:
    """Any jar, beside its own examination or the one that a person names."""
    jar = find_jar(store, jar_id)
    with store.read() as session:
        [view] = _beside_examinations(session, [jar])
        if study_key:
            view.examination = _examination(session, find_study(session, study_key))
            view.possible = []
        history = map(EditView.model_validate, reversed(jars.history(session, jar_id)))
        return JarDetail(**dict(view), history=list(history))


def _beside_examinations(session: Session, found: Sequence[JarSummary]) -> list[JarView]:
    homeless = {
        jar.id: Reference(jar.accession, jar.patient_id, jar.procedure_date)
        for jar in found
        if not jar.study_id
    }
    matches, _ = jars.find_examinations(session, homeless.values())
    possible = {jar_id: matches[row].ids[:_MOST_POSSIBLE] for jar_id, row in homeless.items()}
    wanted = {jar.study_id for jar in found}.union(*possible.values())
    studies = session.scalars(select(Study).where(Study.id.in_(wanted - {None}))).all()
    known = {study.id: _examination(session, study) for study in studies}
    return [
        JarView(
            jar=jar,
            examination=known.get(jar.study_id or 0),
            possible=[known[i] for i in dict.fromkeys(possible.get(jar.id, ())) if i in known],
        )
        for jar in found
    ]


def _examination(session: Session, study: Study) -> Examination:
    view = select(func.min(Finding.id)).where(
        Finding.lesion_id == LesionRecord.lesion_id, ~Finding.rejected
    )
    records = select(LesionRecord, view.scalar_subquery()).where(LesionRecord.study_id == study.id)
    return Examination(
        study_id=study.id,
        patient=Person.of(study),
        accession=study.accession,
        examined_at=study.examined_at,
        lesions=[
            Choice(number=each.number, finding_id=finding_id, site=each.site, size_mm=each.size_mm)
            for each, finding_id in session.execute(records.order_by(LesionRecord.number))
            if finding_id and each.views
        ],
    )
