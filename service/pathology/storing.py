"""Store rows as jars: a repeat changes nothing, and a correction replaces and keeps the history."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from enum import StrEnum

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from service.clinical.matching import Match, Reference
from service.pathology.rows import Row
from service.store.evidence import settle
from service.store.jars import find_examinations, patients_of, reference_of
from service.store.tables.evidence import Jar, JarVersion


class Change(StrEnum):
    NEW = "new"
    CORRECTED = "corrected"
    UNCHANGED = "unchanged"
    SUPERSEDED = "superseded"
    """It is from a file that was imported before, and has been corrected since."""


def store_rows(
    session: Session, rows: Sequence[Row], who: str, largest_mm: float, *, repeat: bool
) -> list[tuple[Jar, Change]]:
    """Each row's jar, matched. `repeat` says that the file was imported before."""
    references = {row.reference for row in rows}
    examinations, patients = find_examinations(session, references)
    stored = _stored_jars(session, references, examinations)

    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        groups[_home(row.reference, examinations), _identity(row)].append(index)
    outcomes: dict[int, tuple[Jar, Change]] = {}
    for key, indices in groups.items():
        paired = _pair([rows[index] for index in indices], stored.get(key, []))
        for index, jar in zip(indices, paired, strict=True):
            outcomes[index] = _write(jar, rows[index], repeat)

    results = [outcomes[index] for index in range(len(rows))]
    for row, (jar, change) in zip(rows, results, strict=True):
        if change in (Change.NEW, Change.CORRECTED) and not (jar.study_id or jar.settled):
            match = examinations[row.reference]
            jar.study_id, jar.reason = None if match.reason else match.ids[0], match.reason
            session.add(jar)
    session.flush()
    if versions := [
        {"jar_id": jar.id, "who": who, "what": f"Imported: {_described(jar)}."}
        for jar, change in results
        if change in (Change.NEW, Change.CORRECTED)
    ]:
        session.execute(insert(JarVersion), versions)
    elsewhere = {jar.study_id for jar, _ in results if jar.study_id} - patients.keys()
    settle(session, {*patients.values(), *patients_of(session, elsewhere)}, largest_mm)
    return results


def _home(reference: Reference, examinations: dict[Reference, Match]) -> Hashable:
    """The row's study or, until there is one, how the row names it."""
    if (match := examinations[reference]).reason is None:
        return match.ids[0]
    return reference._replace(day=None) if reference.accession else reference


def _identity(jar: Jar | Row) -> Hashable:
    """What tells a jar from the others of its examination."""
    return jar.label.casefold() or tuple(jar.numbers) or (jar.site, jar.size_mm)


def _stored_jars(
    session: Session, references: set[Reference], examinations: dict[Reference, Match]
) -> dict[Hashable, list[Jar]]:
    jars: dict[int, Jar] = {}
    for column, keys in (
        (Jar.accession, {reference.accession for reference in references} - {""}),
        (Jar.patient_identifier, {reference.patient for reference in references} - {""}),
        (Jar.study_id, {match.ids[0] for match in examinations.values() if not match.reason}),
    ):
        jars |= {jar.id: jar for jar in session.scalars(select(Jar).where(column.in_(keys)))}
    others = set(map(reference_of, jars.values())) - references
    homes = examinations | find_examinations(session, others)[0]
    stored: dict[Hashable, list[Jar]] = defaultdict(list)
    for _, jar in sorted(jars.items()):
        named = jar.accession or jar.patient_identifier
        stored[_home(reference_of(jar), homes) if named else jar.study_id, _identity(jar)].append(
            jar
        )
    return stored


def _pair(rows: Sequence[Row], jars: Sequence[Jar]) -> list[Jar | None]:
    """The stored jar that each row repeats or corrects. All have one examination and identity.

    A row corrects a jar only if the file has as many such rows as there are jars. Otherwise
    there is no telling which one it means, and a miss must not be overwritten by a guess.
    """
    if not jars:
        return [None] * len(rows)
    repeats: dict[str, list[Jar]] = defaultdict(list)
    for jar in jars:
        repeats[jar.imported].append(jar)
    paired = [same.pop(0) if (same := repeats[_digest(row)]) else None for row in rows]
    for numbers in dict.fromkeys(row.numbers for row in rows):
        peers = [jar for jar in jars if _same_lesions(jar, numbers)]
        if len(peers) == sum(_same_lesions(row, numbers) for row in rows):
            taken = set(paired)
            free = (jar for jar in peers if jar not in taken)
            for index, row in enumerate(rows):
                if paired[index] is None and row.numbers == numbers:
                    paired[index] = next(free, None)
    return paired


def _same_lesions(one: Jar | Row, numbers: tuple[int, ...]) -> bool:
    return not (one.numbers and numbers) or tuple(one.numbers) == numbers


def _write(jar: Jar | None, row: Row, repeat: bool) -> tuple[Jar, Change]:
    digest = _digest(row)
    if jar is None:
        accession, patient, day = row.reference
        jar = Jar(accession=accession, patient_identifier=patient, procedure_date=day)
        jar.lesion_ids, change = [], Change.NEW
    elif jar.imported == digest:
        # A new synonym may have made the same text readable.
        if jar.histology or not row.histology:
            return jar, Change.UNCHANGED
        change = Change.CORRECTED
    elif repeat:
        return jar, Change.SUPERSEDED
    else:
        change = Change.CORRECTED
        if (tuple(jar.numbers), jar.site, jar.size_mm) != (row.numbers, row.site, row.size_mm):
            jar.assigned = jar.assigned and tuple(jar.numbers) == row.numbers
            if not jar.assigned:
                jar.lesion_ids, jar.settled = [], False
    jar.label, jar.numbers, jar.site, jar.size_mm = row.label, [*row.numbers], row.site, row.size_mm
    jar.text, jar.histology, jar.unclear = row.text, row.histology, row.unclear
    jar.imported = digest
    return jar, change


def _digest(row: Row) -> str:
    said = (row.numbers, str(row.site), row.size_mm, row.text.casefold().split(), row.unclear)
    return hashlib.sha256(repr(said).encode()).hexdigest()[:32]


def _described(jar: Jar) -> str:
    numbers = f"lesion {', '.join(map(str, jar.numbers))}" if jar.numbers else None
    size = f"{jar.size_mm:g} mm" if jar.size_mm else None
    return "; ".join(filter(None, (jar.text, numbers, jar.site, size)))
