"""Answer with a CSV file."""

from collections.abc import Iterable
from datetime import date
from itertools import chain
from typing import Any

from starlette.responses import StreamingResponse

from service.web.spreadsheet import csv_lines

CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


def csv_download(name: str, row_type: Any, rows: Iterable[Any]) -> StreamingResponse:
    disposition = f'attachment; filename="colosight-{name}-{date.today()}.csv"'
    # Without the byte order mark, Excel garbles every name that isn't ASCII.
    lines = chain("\N{BYTE ORDER MARK}", csv_lines(row_type, rows))
    return StreamingResponse(lines, 200, {"Content-Disposition": disposition}, "text/csv")
