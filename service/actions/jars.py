"""See the laboratory's jars, match them to lesions, and correct their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.clinical.terms import Histology, Site
from service.errors import NotFoundError, UserError
from service.store import jars
from service.store.database import Store
from service.store.evidence import lock_evidence, settle
from service.store.tables.evidence import Jar, JarVersion, LesionRecord
from service.store.tables.studies import Edit


@dataclass(frozen=True)
class JarSummary:
    id: int
    accession: str
    patient_id: str
    procedure_date: date | None
    label: str
    text: str
    histology: Histology | None
    site: Site | None
    size_mm: float | None
    study_id: int | None
    lesions: Sequence[int]
    """The numbers of the lesions that it holds or, while it waits, may hold."""
    reason: str | None
    """Why it waits."""

    @property
    def examination(self) -> str:
        return self.accession or f"{self.patient_id} on {self.procedure_date}"


def waiting_jars(
    store: Store, offset: int = 0, limit: int = 100, absent: bool | None = None
) -> tuple[int, list[JarSummary]]:
    """How many wait, and a page of them. `absent` ones wait only for their examination."""
    with store.read() as session:
        page = jars.waiting(session, absent, offset, limit)
        return jars.count_waiting(session, absent), summaries(session, page)


def find_jar(store: Store, jar_id: int) -> JarSummary:
    with store.read() as session:
        return summaries(session, [_jar(session, jar_id)])[0]


def study_jars(store: Store, study_id: int) -> list[tuple[JarSummary, list[JarVersion]]]:
    """A study's jars, each with its history."""
    with store.read() as session:
        found = session.scalars(select(Jar).filter_by(study_id=study_id).order_by(Jar.id)).all()
        return [(jar, jars.history(session, jar.id)) for jar in summaries(session, found)]


def assign_jar(
    store: Store,
    jar_id: int,
    study_id: int | None,
    lesions: Sequence[int],
    who: str,
    *,
    rematch_reason: str | None = None,
) -> None:
    """Say which lesions a jar holds. With none, it is a polyp that no capture shows.

    With no study either, it belongs to no examination of ours. Moving a jar that is already
    matched can remove a miss, so it needs a reason, and is for administrators only.
    """
    with store.write() as session:
        lock_evidence(session)
        jar = _jar(session, jar_id)
        if (jar.settled or jar.assigned) and not (rematch_reason or "").strip():
            raise UserError(f"Jar {jar_id} is already matched. An administrator can re-match it.")
        if study_id is not None and not jars.patients_of(session, [study_id]):
            raise NotFoundError(f"There is no study {study_id}.")
        records = session.scalars(select(LesionRecord).where(LesionRecord.study_id == study_id))
        ids = {record.number: record.lesion_id for record in records}
        if absent := set(lesions) - ids.keys():
            raise NotFoundError(f"That study has no lesion {min(absent)}.")

        before = _studies(session, jar)
        jar.study_id, jar.lesion_ids = study_id, sorted({ids[number] for number in lesions})
        # Dismissing a jar that no examination fits says nothing of one that arrives later.
        jar.assigned, jar.settled, jar.reason = bool(study_id or before), True, None
        nothing = "no lesion" if study_id else "no examination"
        target = f"lesion {', '.join(map(str, lesions))}" if lesions else nothing
        what = f"{'Re-matched' if rematch_reason else 'Matched'} jar {jar_id} to {target}."
        session.add(Edit(study_id=study_id, who=who, what=what))
        for former in sorted(before - {study_id}):
            session.add(Edit(study_id=former, who=who, what=f"Took jar {jar_id} off this study."))
        session.add(
            JarVersion(jar_id=jar_id, who=who, what=f"{what} {rematch_reason or ''}".strip())
        )
        patients = jars.patients_of(session, before | _studies(session, jar))
        settle(session, patients, store.settings.gate.size_mm)


def correct_jar(store: Store, jar_id: int, histology: Histology, who: str) -> None:
    """Correct a result, or say what a text means that wasn't understood."""
    with store.write() as session:
        lock_evidence(session)
        jar = _jar(session, jar_id)
        jars.correct(session, jar, histology, who)
        session.add(Edit(study_id=jar.study_id, who=who, what=f"Corrected jar {jar_id}."))
        patients = jars.patients_of(session, _studies(session, jar))
        settle(session, patients, store.settings.gate.size_mm)


def summaries(session: Session, found: Sequence[Jar]) -> list[JarSummary]:
    of_studies = LesionRecord.study_id.in_({jar.study_id for jar in found} - {None})
    records = select(LesionRecord.lesion_id, LesionRecord.merged_into, LesionRecord.number)
    numbers = {i: merged or own for i, merged, own in session.execute(records.where(of_studies))}
    return [
        JarSummary(
            jar.id,
            jar.accession,
            jar.patient_identifier,
            jar.procedure_date,
            jar.label,
            jar.text,
            jar.histology,
            jar.site,
            jar.size_mm,
            jar.study_id,
            sorted({numbers[i] for i in jar.lesion_ids if jar.study_id and i in numbers}),
            jar.reason,
        )
        for jar in found
    ]


def _jar(session: Session, jar_id: int) -> Jar:
    if not (0 < jar_id < 2**31 and (jar := session.get(Jar, jar_id))):
        raise NotFoundError(f"There is no jar {jar_id}.")
    return jar


def _studies(session: Session, jar: Jar) -> set[int]:
    """Its own or, without one, those that it could be of."""
    if jar.study_id:
        return {jar.study_id}
    return set(jars.find_examinations(session, [jars.reference_of(jar)])[1])
