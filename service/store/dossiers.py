"""All that bears on the evidence of some patients' examinations, loaded in a few queries."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.clinical.matching import Polyp, Reference
from service.clinical.notes import Note, read_exclusions
from service.clinical.terms import Exclusion, Histology, Site
from service.store.tables.evidence import Call, Jar, LesionRecord, PatientExclusion
from service.store.tables.studies import Patient, Study, StudyState

ADULT_YEARS = 18


class Facts(NamedTuple):
    """What people and the laboratory together say of a lesion."""

    site: Site | None
    size_mm: float | None
    histology: Histology | None
    jars: list[Jar]
    """Those that are, or may be, its own."""
    threats: list[Jar]
    """Those that may be neoplastic, with such rows for the other polyps in the same jar."""


@dataclass
class Dossier:
    study_id: int
    patient_id: int
    reference: Reference
    examined_at: datetime
    held: bool
    exclusions: frozenset[Exclusion]
    """Recorded at this examination or an earlier one."""
    entered_exclusions: frozenset[Exclusion] = frozenset()
    after_cancer: bool = False
    """The laboratory found cancer at an earlier examination."""
    records: dict[int, LesionRecord] = field(default_factory=dict)
    """By lesion number."""
    calls: list[Call] = field(default_factory=list)
    jars: list[Jar] = field(default_factory=list)

    @property
    def unidentified(self) -> str | None:
        if not self.reference.patient:
            return "The study has no patient ID."
        return "The study is held until its patient is settled." if self.held else None

    @property
    def polyps(self) -> list[Polyp]:
        return [
            Polyp(record.lesion_id, number, record.site, record.size_mm, bool(record.views))
            for number, record in self.records.items()
        ]

    def survivors(self) -> dict[int, int]:
        """For each lesion id, the number of the lesion that it now is."""
        return {r.lesion_id: r.merged_into or r.number for r in self.records.values()}

    def facts(self) -> dict[int, Facts]:
        """By lesion number. Lesions that were merged share their jars."""
        survivors = self.survivors()
        jars: dict[int, list[Jar]] = {number: [] for number in self.records}
        for jar in self.jars:
            for number in {survivors[i] for i in jar.lesion_ids if i in survivors}:
                jars[number].append(jar)
        return {
            number: _facts(record, jars[record.merged_into or number], self.jars)
            for number, record in self.records.items()
        }


def load_dossiers(session: Session, patient_ids: Collection[int]) -> dict[int, Dossier]:
    """By study id, in examination order. Jars that have no examination yet aren't in them."""
    studies = session.execute(
        select(
            Study.id,
            Study.patient_id,
            Study.accession,
            Patient.identifier,
            Study.examined_at,
            Study.state,
            Study.age_years,
            Study.history,
            Study.description,
        )
        .join(Patient)
        .where(Study.patient_id.in_(patient_ids))
        .order_by(Study.examined_at, Study.id)
    )
    dossiers, minors = {}, []
    for study_id, patient_id, accession, identifier, at, state, age, *text in studies:
        reference = Reference(accession, identifier or "", at.date())
        noted = read_exclusions(text[0]) | read_exclusions(text[1])
        held = state is StudyState.HELD
        dossiers[study_id] = Dossier(study_id, patient_id, reference, at, held, noted)
        if age is not None and age < ADULT_YEARS:
            minors.append(dossiers[study_id])

    ids = list(dossiers)
    records = select(LesionRecord).where(LesionRecord.study_id.in_(ids))
    for record in session.scalars(records.order_by(LesionRecord.number)):
        dossiers[record.study_id].records[record.number] = record
    for call in session.scalars(select(Call).where(Call.study_id.in_(ids))):
        dossiers[call.study_id or 0].calls.append(call)
    for jar in session.scalars(select(Jar).where(Jar.study_id.in_(ids))):
        dossiers[jar.study_id or 0].jars.append(jar)
    for row in session.scalars(select(PatientExclusion).where(PatientExclusion.study_id.in_(ids))):
        dossiers[row.study_id].exclusions |= {row.kind}
        if row.entered:
            dossiers[row.study_id].entered_exclusions |= {row.kind}

    carry_forward(dossiers.values())
    # Age is the one exclusion that a patient grows out of.
    for dossier in minors:
        dossier.exclusions |= {Exclusion.UNDER_18}
    return dossiers


def carry_forward(dossiers: Collection[Dossier]) -> None:
    """Give each examination what was recorded at the patient's earlier ones."""
    previous: dict[int, Dossier] = {}
    for dossier in dossiers:
        if earlier := previous.get(dossier.patient_id):
            dossier.exclusions |= earlier.exclusions - {Exclusion.UNDER_18}
            dossier.after_cancer = earlier.after_cancer or any(
                jar.histology is Histology.CANCER and jar.study_id for jar in earlier.jars
            )
        previous[dossier.patient_id] = dossier


def _facts(record: LesionRecord, jars: list[Jar], all_jars: list[Jar]) -> Facts:
    if not jars:
        return Facts(record.site, record.size_mm, None, [], [])
    labels = {jar.label.casefold() for jar in jars} - {""}
    pooled = [jar for jar in all_jars if jar.label.casefold() in labels and jar not in jars]
    settled = [jar for jar in jars if jar.settled]
    sizes = filter(None, (record.header_size_mm, *(jar.size_mm for jar in settled)))
    results = (jar.histology for jar in settled if jar.histology)
    return Facts(
        record.site or Note(frozenset(jar.site for jar in settled if jar.site)).site,
        record.entered_size_mm or max(sizes, default=None),
        max(results, key=lambda histology: histology.gravity, default=None),
        jars,
        [jar for jar in jars + pooled if jar.may_be_neoplastic],
    )
