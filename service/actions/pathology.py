"""Import a laboratory's file."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from service.actions.jars import JarSummary, summaries
from service.clinical.terms import Histology, Site
from service.pathology.histology import Vocabulary
from service.pathology.rows import DateOrder, Row, RowError, date_order, read_row
from service.pathology.sheets import Line, read_table
from service.pathology.storing import Change, store_rows
from service.store import site
from service.store.database import Store
from service.store.evidence import lock_evidence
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
            jars = summaries(session, [jar for jar, _ in stored])
            for index, jar, (_, change) in zip(batch, jars, stored, strict=True):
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
