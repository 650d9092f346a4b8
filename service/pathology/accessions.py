"""A list of accession numbers: bare, or as a column of any sheet, such as a laboratory's export."""

from collections.abc import Sequence

from service.errors import UserError
from service.pathology.sheets import MAX_ROWS, column_of, read_sheets


def read_accessions(content: bytes, name: str) -> list[str]:
    """In the file's order, each once."""
    sheets = [
        [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]
        for _, rows in read_sheets(content, name, lambda row: _column(row) is not None)
    ]
    if any(_column(row) is not None for rows in sheets for row in rows):
        found = [cell for rows in sheets for cell in _under_heading(rows)]
    else:
        lines = [list(filter(None, row)) for rows in sheets for row in rows]
        if len(lines) > 1 and any(len(line) > 1 for line in lines):
            raise UserError(f"{name} has several columns. Put `accession` above the one to use.")
        found = [cell for line in lines for cell in line]
    if not (accessions := list(dict.fromkeys(filter(None, found)))):
        raise UserError(f"{name} holds no accession numbers.")
    if len(accessions) > MAX_ROWS:
        raise UserError(f"{name} holds over {MAX_ROWS:,} accession numbers. Split it.")
    return accessions


def _column(row: Sequence[str]) -> int | None:
    return next((n for n, cell in enumerate(row) if column_of(cell) == "accession"), None)


def _under_heading(rows: Sequence[Sequence[str]]) -> list[str]:
    found, column = [], None
    for row in rows:
        if (heading := _column(row)) is not None:
            column = heading
        elif column is not None and column < len(row):
            found.append(row[column])
    return found
