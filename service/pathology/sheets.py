"""Find the table in a CSV or Excel file, as laboratories export them."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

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
    table = Table([], [])
    found = [
        _add(table, sheet, rows, name) for sheet, rows in read_sheets(content, name, _is_header)
    ]
    if not any(found):
        raise UserError(f"{name} has no header row that names {_NEEDED}.")
    return table


def read_sheets(
    content: bytes, name: str, is_header: Callable[[Sequence[str]], bool]
) -> list[tuple[str, list[list[str]]]]:
    """Each sheet's name and rows. Text is one sheet, split by the separator that gives a header."""
    if len(content) > MAX_BYTES:
        raise UserError(f"{name} is over {MAX_BYTES >> 20} MiB. Split it, and import each part.")
    try:
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return list(_sheets(content, name))
        decoded = from_bytes(
            content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        ).best()
        if decoded is None:
            raise UserError(f"{name} is neither Excel nor text. Save it as CSV in UTF-8.")
        text = str(decoded)
        fits = (d for d in ",;\t|" if any(map(is_header, islice(_split(text, d), _TITLE_ROWS))))
        return [("", _rows(text, next(fits, ","), name))]
    except (csv.Error, CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{name} can't be read: {error}. Export it again.") from error


def column_of(heading: str) -> str | None:
    return _COLUMN.get(_heading(heading), (None,))[0]


def _split(text: str, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _rows(text: str, delimiter: str, name: str) -> list[list[str]]:
    # A quotation that never closes swallows the rows after it, and this last one too.
    *rows, last = islice(_split(f"{text}\nend", delimiter), 2 * MAX_ROWS)
    if len(rows) + 1 == 2 * MAX_ROWS:
        raise UserError(f"{name} has over {MAX_ROWS:,} rows. Import it in parts.")
    if last != ["end"]:
        raise csv.Error(f"a quotation mark in row {len(rows) + 1} is never closed")
    return rows


def _sheets(content: bytes, name: str) -> Iterator[tuple[str, list[list[str]]]]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MAX_UNPACKED:
                raise UserError(f"{name} unpacks to over {_MAX_UNPACKED >> 20} MiB. Split it.")
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        excel = b"opendocument" not in content[:100]
        for sheet in workbook.sheet_names:
            yield sheet, _cells(workbook.get_sheet_by_name(sheet, load_merged_cells=excel))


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


@lru_cache(maxsize=1024)
def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _is_header(row: Sequence[str]) -> bool:
    named = set(map(column_of, row))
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
        row = [normalize("NFKC", cell).strip() for cell in row]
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
