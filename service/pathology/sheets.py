"""Find the table in a CSV or Excel file, as laboratories export them."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import islice
from typing import NamedTuple

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from service.errors import UserError

MAX_BYTES = 32 * 2**20
MAX_ROWS = 200_000
_MAX_UNPACKED = 16 * MAX_BYTES
_TITLE_ROWS = 50

# Spelled as `_heading` leaves them. A bare "size" is missing on purpose: on a laboratory's sheet
# it is the specimen's, which has shrunk.
_HEADINGS = {
    "accession": "accession accessionnumber accessionno accessionnr accno",
    "patient_id": "patientid patid mrn medicalrecordnumber hospitalnumber hospitalno",
    "procedure_date": "proceduredate dateofprocedure examdate examinationdate studydate "
    "endoscopydate colonoscopydate",
    "histology": "histology histopathology diagnosis finaldiagnosis pathology result",
    "lesion": "lesion lesions lesionnumber lesionno lesionnr",
    "jar": "jar jarlabel jarno jarnumber pot container",
    "site": "site location segment polypsite",
    "size_mm": "sizemm polypsizemm endoscopicsize endoscopicsizemm",
    "size_cm": "sizecm polypsizecm endoscopicsizecm",
}
_COLUMN = {
    heading: (column, rank)
    for column, headings in _HEADINGS.items()
    for rank, heading in enumerate(headings.split())
}
_NEEDED = "`histology`, with `accession` or with `patient_id` and `procedure_date`"


class Line(NamedTuple):
    number: int
    sheet: str
    cells: dict[str, str]
    """By column. One that the file lacks is absent."""
    overflows: bool
    """It has more cells than the header, so they may be under the wrong headings."""


class Table(NamedTuple):
    lines: list[Line]
    ignored_columns: list[str]


def read_table(content: bytes, name: str) -> Table:
    if len(content) > MAX_BYTES:
        raise UserError(f"{name} is over {MAX_BYTES >> 20} MiB. Split it, and import each part.")
    workbook = content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    table, found = Table([], []), False
    try:
        for sheet, rows in _sheets(content, name) if workbook else _text(content, name):
            found |= _add(table, sheet, rows, name)
    except (csv.Error, CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{name} can't be read: {error}. Export it again.") from error
    if not found:
        raise UserError(f"{name} has no header row that names {_NEEDED}.")
    return table


def _text(content: bytes, name: str) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        raise UserError(f"{name} is neither Excel nor text. Save it as CSV in UTF-8.")
    text = str(decoded)
    for delimiter in ",;\t|":
        top = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        if any(_is_header(row) for row in islice(top, _TITLE_ROWS)):
            # A quote that never closes would swallow the rows after it.
            yield "", _closed(text, delimiter)
            return


def _closed(text: str, delimiter: str) -> Iterator[list[str]]:
    end = "\0"
    source = io.StringIO(f"{text}\n{end}", newline="")
    for number, row in enumerate(csv.reader(source, delimiter=delimiter, skipinitialspace=True), 1):
        if row == [end]:
            return
        if row and row[-1].endswith(f"\n{end}"):
            raise csv.Error(f"a quotation mark in row {number} is never closed")
        yield row


def _sheets(content: bytes, name: str) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED:
                raise UserError(f"{name} unpacks to over {_MAX_UNPACKED >> 20} MiB. Split it.")
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        for sheet in workbook.sheet_names:
            yield sheet, _cells(workbook.get_sheet_by_name(sheet))


def _cells(sheet: CalamineSheet) -> list[list[str]]:
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    # An accession number is often merged down over the rows of its jars.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _cell(value: object) -> str:
    if isinstance(value, datetime | date):
        return value.isoformat()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _is_header(row: Sequence[str]) -> bool:
    named = {_COLUMN[heading][0] for heading in map(_heading, row) if heading in _COLUMN}
    return "histology" in named and (
        "accession" in named or {"patient_id", "procedure_date"} <= named
    )


def _columns(header: Sequence[str], name: str) -> dict[str, int]:
    """Of two headings for one column, the one nearer to our own name for it wins."""
    headings = list(map(_heading, header))
    columns: dict[str, int] = {}
    for heading in sorted(_COLUMN.keys() & set(headings), key=_COLUMN.__getitem__):
        if headings.count(heading) > 1 and _COLUMN[heading][0] not in columns:
            twice = header[headings.index(heading)].strip()
            raise UserError(f"{name} has two columns named {twice!r}. Rename or remove one.")
        columns.setdefault(_COLUMN[heading][0], headings.index(heading))
    return columns


def _add(table: Table, sheet: str, rows: Iterable[Sequence[str]], name: str) -> bool:
    """Add a sheet's lines to the table. False if it has no header."""
    columns: dict[str, int] = {}
    width = 0
    for number, row in enumerate(rows, 1):
        row = [cell.strip() for cell in row]
        if not any(row):
            continue
        # A printed report repeats its header on each page.
        if _is_header(row):
            columns, width = _columns(row, name), len(row)
            unused = (h for i, h in enumerate(row) if h and i not in columns.values())
            table.ignored_columns.extend(h for h in unused if h not in table.ignored_columns)
        elif columns:
            cells = {c: row[i] if i < len(row) else "" for c, i in columns.items()}
            table.lines.append(Line(number, sheet, cells, any(row[width:])))
            if len(table.lines) > MAX_ROWS:
                raise UserError(f"{name} has over {MAX_ROWS:,} rows. Import it in parts.")
        elif number > _TITLE_ROWS:
            break
    return bool(columns)
