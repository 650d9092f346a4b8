"""Rows as CSV in which a spreadsheet finds no formula."""

import csv
import dataclasses
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any


def csv_lines(row_type: Any, rows: Iterable[Any]) -> Iterator[str]:
    """A header of a dataclass's fields, then its instances, many to a piece."""
    columns = [field.name for field in dataclasses.fields(row_type)]
    cells = ([_inert(getattr(row, column)) for column in columns] for row in rows)
    piece = [columns]
    while piece:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(piece)
        yield text.getvalue()
        piece = list(islice(cells, 1000))


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts with one of these, unless an apostrophe leads."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
