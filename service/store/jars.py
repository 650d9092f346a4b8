"""Keep each jar matched to its examination and lesions, whichever of them came first."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from service.clinical.gate import MISSES
from service.clinical.matching import (
    NO_EXAMINATION,
    Match,
    Reference,
    could_be,
    find_examination,
    find_lesions,
)
from service.clinical.terms import Histology
from service.store.dossiers import Dossier, load_dossiers
from service.store.tables.evidence import Jar, JarVersion, LesionRecord
from service.store.tables.studies import Patient, Study

_ABSENT = func.coalesce(Jar.reason, "").endswith(NO_EXAMINATION)


def reference_of(jar: Jar) -> Reference:
    return Reference(jar.accession, jar.patient_identifier, jar.procedure_date)


def find_examinations(
    session: Session, rows: Collection[Reference]
) -> tuple[dict[Reference, Match], dict[int, int]]:
    """Each row's examination, and the patient id of each study that they could be about."""
    columns = (Study.id, Study.patient_id, Study.accession, Patient.identifier, Study.examined_at)
    related: dict[tuple[str, str], dict[int, Reference]] = defaultdict(dict)
    patients = {}
    for name, column in (("accession", Study.accession), ("patient", Patient.identifier)):
        if keys := {getattr(row, name) for row in rows} - {""}:
            found = session.execute(select(*columns).join(Patient).where(column.in_(keys)))
            for study_id, patient_id, accession, identifier, at in found:
                study = Reference(accession, identifier or "", at.date())
                related[name, getattr(study, name)][study_id] = study
                patients[study_id] = patient_id
    matches = {
        row: find_examination(
            row, related["accession", row.accession] | related["patient", row.patient]
        )
        for row in rows
    }
    return matches, {i: patients[i] for match in matches.values() for i in match.ids}


def patients_of(session: Session, study_ids: Collection[int]) -> set[int]:
    return set(session.scalars(select(Study.patient_id).where(Study.id.in_(study_ids))))


def waiting(session: Session, absent: bool | None, offset: int, limit: int) -> Sequence[Jar]:
    """Those that a person can settle come first."""
    order = (Jar.study_id.is_(None), _ABSENT, Jar.id)
    page = select(Jar).where(_waits(absent)).order_by(*order).offset(offset).limit(limit)
    return session.scalars(page).all()


def count_waiting(session: Session, absent: bool | None = None) -> int:
    return session.scalar(select(func.count()).where(_waits(absent))) or 0


def history(session: Session, jar_id: int) -> list[JarVersion]:
    return list(
        session.scalars(select(JarVersion).filter_by(jar_id=jar_id).order_by(JarVersion.id))
    )


def homeless_jars(session: Session, references: Collection[Reference]) -> list[Jar]:
    """The jars with no examination that share an accession number or a patient ID with these."""
    jars: dict[int, Jar] = {}
    for column, keys in (
        (Jar.accession, {reference.accession for reference in references}),
        (Jar.patient_identifier, {reference.patient for reference in references}),
    ):
        found = select(Jar).where(Jar.study_id.is_(None), column.in_(keys - {""}))
        jars |= {jar.id: jar for jar in session.scalars(found)}
    return list(jars.values())


def place(jar: Jar, examination: Match, dossiers: dict[int, Dossier]) -> None:
    """Give a homeless jar its examination, or else hold it against each that it could be of."""
    # One that was dismissed while no examination fitted it is taken up again when one does.
    if jar.assigned or (jar.settled and not examination.ids):
        return
    possible = [dossiers[study_id] for study_id in examination.ids]
    for dossier in possible:
        dossier.jars.append(jar)
    if examination.reason is None:
        jar.study_id = possible[0].study_id
        return
    ids = {i for dossier in possible for i in _missed(jar, dossier)}
    for dossier in possible:
        named = find_lesions(jar.numbers, jar.site, jar.size_mm, dossier.polyps)
        ids.update(named.ids)
    _record(jar, Match(sorted(ids), examination.reason))


def match_lesions(dossier: Dossier) -> None:
    """Match an examination's jars anew. The result doesn't depend on the order of their arrival."""
    jars = [jar for jar in dossier.jars if jar.study_id == dossier.study_id]
    matches = [_match(jar, dossier) for jar in jars]
    survivors = dossier.survivors()
    claims = Counter(survivors[i] for match in matches if not match.reason for i in match.ids)
    for jar, match in zip(jars, matches, strict=True):
        by_fit_alone = not (jar.assigned or jar.numbers or match.reason)
        if by_fit_alone and claims[number := survivors[match.ids[0]]] > 1:
            match = Match(match.ids, f"Another row fits lesion {number} too.")
        _record(jar, match)


def correct(session: Session, jar: Jar, histology: Histology, who: str) -> None:
    if jar.histology is not histology:
        was = jar.histology or jar.text
        session.add(JarVersion(jar_id=jar.id, who=who, what=f"Corrected: {histology}, was {was}."))
        jar.histology = histology


def enter_result(
    session: Session, study: Study, record: LesionRecord, histology: Histology, who: str
) -> None:
    """A person's word on one lesion corrects the jars that hold it alone, or else adds one."""
    dossier = load_dossiers(session, [study.patient_id])[study.id]
    survivors = dossier.survivors()
    own = [
        jar
        for jar in dossier.jars
        if jar.settled or jar.numbers or jar.assigned
        if {survivors.get(i) for i in jar.lesion_ids} == {record.number}
    ]
    for jar in own:
        correct(session, jar, histology, who)
    if not own:
        jar = Jar(
            accession=study.accession,
            study_id=study.id,
            numbers=[record.number],
            lesion_ids=[record.lesion_id],
            text=histology.value,
            histology=histology,
        )
        session.add(jar)
        session.flush()
        session.add(JarVersion(jar_id=jar.id, who=who, what=f"Entered: {histology}."))


def _waits(absent: bool | None) -> ColumnElement[bool]:
    return ~Jar.settled if absent is None else ~Jar.settled & (_ABSENT if absent else ~_ABSENT)


def _match(jar: Jar, dossier: Dossier) -> Match:
    missed = _missed(jar, dossier)
    # No edit to the lesions moves a miss: only a correction or a re-match does.
    if jar.assigned or (missed and jar.settled):
        return Match(jar.lesion_ids)
    match = find_lesions(jar.numbers, jar.site, jar.size_mm, dossier.polyps)
    if jar.unclear:
        match = Match(sorted({*match.ids, *could_be(jar.site, dossier.polyps)}), jar.unclear)
    elif jar.patient_identifier not in ("", dossier.reference.patient):
        match = Match(match.ids, "Its examination now belongs to another patient ID.")
    survivors = dossier.survivors()
    if lost := {survivors[i] for i in missed} - {survivors[i] for i in match.ids}:
        reason = f"It fitted lesion {min(lost)} before the study was changed."
        return Match(sorted({*match.ids, *missed}), reason)
    return match


def _missed(jar: Jar, dossier: Dossier) -> list[int]:
    """The lesions of this examination by which the jar now counts against a call."""
    if not (jar.may_be_neoplastic and jar.lesion_ids):
        return []
    survivors = dossier.survivors()
    hit = {survivors.get(call.lesion_id or 0) for call in dossier.calls if call.outcome in MISSES}
    return [i for i in jar.lesion_ids if i in survivors and survivors[i] in hit]


def _record(jar: Jar, match: Match) -> None:
    reasons = (None if jar.histology else "Its histology is not understood.", match.reason)
    reason = " ".join(filter(None, reasons)) or None
    if (jar.lesion_ids, jar.reason, jar.settled) != (match.ids, reason, reason is None):
        jar.lesion_ids, jar.reason, jar.settled = list(match.ids), reason, reason is None
