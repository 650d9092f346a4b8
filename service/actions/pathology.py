"""Bring the laboratory's results in, and settle those that wait for a person."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.clinical.terms import Histology, Site
from service.errors import NotFoundError, UserError
from service.pathology.histology import Vocabulary
from service.pathology.rows import DateOrder, Row, RowError, date_order, read_row
from service.pathology.sheets import Line, read_table
from service.pathology.storing import Change, store_rows
from service.store import jars, site
from service.store.database import Store
from service.store.evidence import lock_evidence, settle
from service.store.tables.evidence import Jar, JarVersion, LesionRecord
from service.store.tables.studies import Edit

_ROWS_AT_ONCE = 1000
"""In one transaction, so that captures can be received in between."""


class RowStatus(StrEnum):
    MATCHED = "matched"
    WAITING = "waiting"
    """Stored, but it needs its examination or a person."""
    SKIPPED = "skipped"
    """It holds no result yet."""
    REFUSED = "refused"


@dataclass(frozen=True)
class RowResult:
    row: int
    sheet: str
    status: RowStatus
    reason: str | None = None
    change: Change | None = None
    examination: str | None = None
    histology: Histology | None = None
    site: Site | None = None
    size_mm: float | None = None
    lesions: Sequence[int] = ()
    text: str = ""
    """The laboratory's own words for the histology."""


@dataclass(frozen=True)
class ImportResult:
    dry_run: bool
    counts: dict[str, int]
    """Of each status and each change."""
    ignored_columns: list[str]
    rows: list[RowResult]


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


def import_pathology(
    store: Store,
    content: bytes,
    name: str,
    who: str,
    *,
    dry_run: bool = False,
    dates: DateOrder | None = None,
) -> ImportResult:
    """`dates` settles how to read 01/02/2026 where the file's other dates don't."""
    vocabulary, table = Vocabulary(store.settings.synonyms), read_table(content, name)
    order = dates or date_order(table.lines)
    results: dict[int, RowResult] = {}
    rows: dict[int, Row] = {}
    for index, line in enumerate(table.lines):
        try:
            if row := read_row(line, vocabulary, order):
                rows[index] = row
            else:
                results[index] = _result(line, RowStatus.SKIPPED, "It holds no result.")
        except RowError as error:
            results[index] = _result(line, RowStatus.REFUSED, str(error))

    seen = f"pathology-file:{hashlib.sha256(content).hexdigest()}"
    for batch in _batches(rows):
        with store.write() as session:
            lock_evidence(session)
            repeat, largest_mm = bool(site.get(session, seen)), store.settings.gate.size_mm
            stored = store_rows(session, [rows[i] for i in batch], who, largest_mm, repeat=repeat)
            summaries = _summaries(session, [jar for jar, _ in stored])
            for index, jar, (_, change) in zip(batch, summaries, stored, strict=True):
                results[index] = _stored(table.lines[index], rows[index], jar, change)
            if dry_run:
                session.rollback()

    ordered = [results[index] for index in sorted(results)]
    tally = Counter(kind for result in ordered for kind in (result.status, result.change))
    counts = {kind.value: tally[kind] for kind in (*RowStatus, *Change)}
    if rows and not dry_run:
        with store.write() as session:
            site.put(session, seen, "imported")
            what = f"Imported pathology: {counts['new']} new, {counts['corrected']} corrected."
            session.add(Edit(who=who, what=what))
    return ImportResult(dry_run, counts, table.ignored_columns, ordered)


def waiting_jars(store: Store, offset: int = 0, limit: int = 100) -> tuple[int, list[JarSummary]]:
    """How many wait, and a page of them. Those whose examination is here come first."""
    with store.read() as session:
        total = jars.count_waiting(session)
        page = select(Jar).where(~Jar.settled).order_by(Jar.study_id.is_(None), Jar.id)
        return total, _summaries(session, session.scalars(page.offset(offset).limit(limit)).all())


def find_jar(store: Store, jar_id: int) -> JarSummary:
    with store.read() as session:
        return _summaries(session, [_jar(session, jar_id)])[0]


def study_jars(store: Store, study_id: int) -> list[tuple[JarSummary, list[JarVersion]]]:
    """A study's jars, each with its history."""
    with store.read() as session:
        found = session.scalars(select(Jar).filter_by(study_id=study_id).order_by(Jar.id)).all()
        versions = select(JarVersion).order_by(JarVersion.id)
        return [
            (jar, list(session.scalars(versions.filter_by(jar_id=jar.id))))
            for jar in _summaries(session, found)
        ]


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

        patients = _patients(session, jar)
        jar.study_id, jar.lesion_ids = study_id, sorted({ids[number] for number in lesions})
        jar.assigned, jar.settled, jar.reason = True, True, None
        target = f"lesion {', '.join(map(str, lesions))}" if lesions else "no lesion"
        what = f"{'Re-matched' if rematch_reason else 'Matched'} jar {jar_id} to {target}."
        session.add(Edit(study_id=study_id, who=who, what=what))
        session.add(
            JarVersion(jar_id=jar_id, who=who, what=f"{what} {rematch_reason or ''}".strip())
        )
        settle(session, patients | _patients(session, jar), store.settings.gate.size_mm)


def correct_jar(store: Store, jar_id: int, histology: Histology, who: str) -> None:
    """Correct a result, or say what a text means that wasn't understood."""
    with store.write() as session:
        lock_evidence(session)
        jar = _jar(session, jar_id)
        jars.correct(session, jar, histology, who)
        session.add(Edit(study_id=jar.study_id, who=who, what=f"Corrected jar {jar_id}."))
        settle(session, _patients(session, jar), store.settings.gate.size_mm)


def _batches(rows: dict[int, Row]) -> Iterator[list[int]]:
    """Whole examinations, those that may hold a miss first: a part never flatters the gate."""
    examinations = defaultdict(list)
    for index, row in rows.items():
        examinations[row.reference.accession or row.reference].append(index)

    def harmless(indices: list[int]) -> bool:
        results = [rows[index].histology for index in indices]
        return all(histology and not histology.is_neoplastic for histology in results)

    batch: list[int] = []
    for indices in sorted(examinations.values(), key=harmless):
        batch += indices
        if len(batch) >= _ROWS_AT_ONCE:
            yield sorted(batch)
            batch = []
    if batch:
        yield sorted(batch)


def _result(line: Line, status: RowStatus, reason: str) -> RowResult:
    return RowResult(line.number, line.sheet, status, reason)


def _stored(line: Line, row: Row, jar: JarSummary, change: Change) -> RowResult:
    return RowResult(
        line.number,
        line.sheet,
        RowStatus.WAITING if jar.reason else RowStatus.MATCHED,
        jar.reason or row.note,
        change,
        jar.examination,
        jar.histology,
        jar.site,
        jar.size_mm,
        () if jar.reason else jar.lesions,
        jar.text,
    )


def _summaries(session: Session, found: Sequence[Jar]) -> list[JarSummary]:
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


def _patients(session: Session, jar: Jar) -> set[int]:
    """Those whose evidence the jar bears on."""
    if jar.study_id:
        return jars.patients_of(session, [jar.study_id])
    return set(jars.find_examinations(session, [jars.reference_of(jar)])[1].values())
