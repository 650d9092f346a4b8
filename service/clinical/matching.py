"""Find a laboratory row's examination and lesion, and never guess."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from service.clinical.terms import Site

NEARBY_DAYS = 30
"""A laboratory may give the day of its report for the day of the procedure."""
SIZE_SLACK_MM = 3
"""Two estimates of one polyp differ by this much."""
NO_EXAMINATION = "No such examination has arrived. It will be matched if one does."
"""The one reason to wait that needs nobody. Jars are stored with it, and found by it."""


class Reference(NamedTuple):
    """How a row names its examination. What it leaves out is empty."""

    accession: str
    patient: str
    day: date | None


class Match(NamedTuple):
    ids: list[int]
    """What the row is about or, with a `reason`, all that it could be about."""
    reason: str | None = None
    """Why a person must decide."""


class Polyp(NamedTuple):
    id: int
    number: int
    site: Site | None
    size_mm: float | None
    present: bool = True
    """It has views. One that was rejected or merged away is found only by its number."""


def find_examination(row: Reference, studies: dict[int, Reference]) -> Match:
    """`studies` holds at least those that share the row's accession number or patient ID."""
    numbered = [i for i, s in studies.items() if row.accession and s.accession == row.accession]
    of_patient = {i: s for i, s in studies.items() if row.patient and s.patient == row.patient}
    agreed = [i for i in numbered if i in of_patient or not row.patient]
    days_off = {i: abs((s.day - row.day).days) for i, s in of_patient.items() if s.day and row.day}
    that_day = [i for i, days in days_off.items() if days == 0]
    nearby = [i for i, days in days_off.items() if days <= NEARBY_DAYS]
    if numbered and not agreed:
        return Match(numbered + nearby, "Its accession number belongs to another patient ID.")
    if found := agreed or that_day:
        return Match(found, f"It fits {len(found)} examinations." if len(found) > 1 else None)
    if nearby:
        return Match(nearby, "The patient has no examination on that day, but has one near it.")
    return Match([], NO_EXAMINATION)


def find_lesions(
    numbers: Sequence[int], site: Site | None, size_mm: float | None, polyps: Sequence[Polyp]
) -> Match:
    """By our lesion numbers, or else only where exactly one lesion fits."""
    named = [polyp for polyp in polyps if polyp.number in numbers]
    if absent := set(numbers) - {polyp.number for polyp in named}:
        possible = {polyp.id for polyp in named} | set(could_be(site, polyps))
        return Match(sorted(possible), f"The report has no lesion {min(absent)}.")
    for polyp in named:
        if site and not site.agrees_with(polyp.site):
            reason = f"It is from the {site}, but lesion {polyp.number} is in the {polyp.site}."
            return Match([polyp.id for polyp in named], reason)
    if named:
        return Match([polyp.id for polyp in named])

    fits = [
        polyp
        for polyp in polyps
        if polyp.present
        and (site is None or site.agrees_with(polyp.site))
        and not (size_mm and polyp.size_mm and abs(size_mm - polyp.size_mm) > SIZE_SLACK_MM)
    ]
    if not fits:
        return Match(could_be(site, polyps), "It fits no lesion of the examination.")
    if len(fits) > 1:
        listed = ", ".join(str(polyp.number) for polyp in fits)
        return Match([polyp.id for polyp in fits], f"It fits lesions {listed}.")
    return Match([fits[0].id])


def could_be(site: Site | None, polyps: Sequence[Polyp]) -> list[int]:
    """The lesions that a row can't be told from. People draw the rectum's border differently."""
    return [
        polyp.id
        for polyp in polyps
        if polyp.present
        and (
            site is None
            or site.agrees_with(polyp.site)
            or (site.is_rectosigmoid and Site.RECTOSIGMOID.agrees_with(polyp.site))
        )
    ]
