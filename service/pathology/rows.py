"""Turn a table's lines into results. What can't be read is said, and never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from enum import StrEnum
from functools import lru_cache

from dateutil import parser

from service.clinical.matching import Reference
from service.clinical.notes import read_note, read_size
from service.clinical.terms import Histology, Site
from service.pathology.histology import Vocabulary, is_pending
from service.pathology.sheets import Line

LONGEST_CELL = 4000
_LONGEST_IDENTIFIER = 256
"""Well over DICOM's 64, and within what PostgreSQL can index."""
_EMPTY = {"", "-", "–", "na", "n/a", "null", "none", "unknown", "not stated", "nan"}
_ANYWHERE = re.compile(r"(?:colon|colorectum|large (?:bowel|intestine))?(?:,? nos| polyp)?")


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class RowError(Exception):
    """The row can't be stored. The message says why."""


@dataclass(frozen=True)
class Row:
    reference: Reference
    label: str
    numbers: tuple[int, ...]
    site: Site | None
    size_mm: float | None
    text: str
    histology: Histology | None
    unclear: str | None
    """A cell that couldn't be read, so that a person must match the row."""
    note: str | None
    """One that couldn't be read, and isn't needed to match it."""


def date_order(lines: Iterable[Line]) -> DateOrder | None:
    """The order in which the file writes its dates, if those that have only one reading agree."""
    readings = [_readings(text) for text in {ln.cells.get("procedure_date", "") for ln in lines}]
    orders = {order for reading in readings if len(reading) == 1 for order in reading}
    return orders.pop() if len(orders) == 1 else None


def read_row(line: Line, vocabulary: Vocabulary, order: DateOrder | None) -> Row | None:
    """None for a row that has no result yet. Raises RowError."""
    if any(len(cell) > LONGEST_CELL or "\0" in cell for cell in line.cells.values()):
        raise RowError(f"A cell is over {LONGEST_CELL} characters long, or isn't text.")
    if line.overflows:
        raise RowError("It has more cells than the header. Quote text that holds the separator.")
    text = line.cells["histology"]
    if is_pending(text):
        return None
    cells = {name: cell for name, cell in line.cells.items() if cell.casefold() not in _EMPTY}
    numbers, place = _numbers(cells.get("lesion", "")), cells.get("site", "")
    site = read_note(place).site
    size, unit = next(
        ((cells[f"size_{u}"], u) for u in ("mm", "cm") if f"size_{u}" in cells), ("", "")
    )
    size_mm = read_size(size, unit)

    unclear = note = None
    if numbers is None:
        unclear = f"The lesion {cells['lesion']!r} is no number from our report."
    elif size and size_mm is None:
        unclear = f"The size {size!r} is unclear."
    elif not (site or _ANYWHERE.fullmatch(place.casefold())):
        note = f"The site {place!r} is unclear."
        unclear = None if numbers else note
    reference, label = _reference(cells, order), cells.get("jar", "")
    return Row(
        reference, label, numbers or (), site, size_mm, text, vocabulary.read(text), unclear, note
    )


def _reference(cells: dict[str, str], order: DateOrder | None) -> Reference:
    accession, patient = _identifier(cells, "accession"), _identifier(cells, "patient_id")
    written = cells.get("procedure_date", "")
    readings = _readings(written)
    days = {readings[order]} if order in readings else set(readings.values())
    if not accession:
        if not (patient and written):
            raise RowError("It names no examination: give accession, or patient ID and date.")
        if not days:
            raise RowError(f"The procedure date {written!r} is no date. Write it as YYYY-MM-DD.")
        if len(days) > 1:
            raise RowError(
                f"The procedure date {written!r} could be day first or month first. "
                "Say which, or write it as YYYY-MM-DD."
            )
    return Reference(accession, patient, days.pop() if len(days) == 1 else None)


def _identifier(cells: dict[str, str], column: str) -> str:
    # Exports keep leading zeros from a spreadsheet by writing ="007" or '007.
    text = re.sub(r"""^="(.*)"$|^'(.*)""", lambda m: m[1] or m[2] or "", cells.get(column, ""))
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text, re.IGNORECASE):
        raise RowError(f"A spreadsheet has rounded the {column} to {text}. Export it as text.")
    if len(text) > _LONGEST_IDENTIFIER:
        raise RowError(f"The {column} is over {_LONGEST_IDENTIFIER} characters long.")
    return text


@lru_cache(maxsize=8192)
def _readings(text: str) -> dict[DateOrder, date]:
    """The date under each order in which it is one."""
    if re.fullmatch(r"[2-6]\d{4}(?:\.\d+)?", text):
        # A spreadsheet's count of days, shown where a cell has lost its format.
        return dict.fromkeys(DateOrder, date(1899, 12, 30) + timedelta(int(float(text))))
    if len(text) > 40 or re.fullmatch(r"\d{6}", text):
        return {}
    readings = {}
    if parts := re.match(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)", text):
        first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
        orders = {DateOrder.DAY_FIRST: (second, first), DateOrder.MONTH_FIRST: (first, second)}
        for order, month_day in orders.items():
            with suppress(ValueError):
                readings[order] = date(year if year > 99 else 2000 + year, *month_day)
        # Nobody writes the month first with dots.
        if parts[2] == ".":
            readings.pop(DateOrder.MONTH_FIRST, None)
        return readings
    # dateutil would swap the month and day of 2026-01-02 too.
    year_first = re.match(r"\D*\d{4}", text)
    for order in DateOrder:
        dayfirst = order is DateOrder.DAY_FIRST and not year_first
        with suppress(ValueError, OverflowError):
            # A part that the text leaves out comes from the default, so it shows as a difference.
            one, other = (
                parser.parse(text, default=default, dayfirst=dayfirst, ignoretz=True).date()
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
            if one == other:
                readings[order] = one
    return readings


def _numbers(text: str) -> tuple[int, ...] | None:
    """Such as `2`, `#2`, `1+3` or `1-3`. None if it is something else."""
    numbers: set[int] = set()
    text = re.sub(r"[.,]0+$", "", re.sub(r"lesions?|#", "", text.casefold())).strip()
    for part in re.split(r"\s*(?:[,;+&/]|and)\s*|(?<=\d)\s+(?=\d)", text) if text else ():
        span = re.fullmatch(r"(\d{1,4})(?: ?[-–] ?(\d{1,4}))?", part)
        if not span or not 0 < int(span[1]) <= int(span[2] or span[1]) < int(span[1]) + 100:
            return None
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(numbers))
