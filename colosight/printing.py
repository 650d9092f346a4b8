"""Print other people's text as text: no markup, and no control codes for the terminal."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def say(text: str) -> None:
    print(_plain(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(_plain(str(cell))) for cell in row))
    console = Console()
    # A pipe has no width to keep to.
    (console if console.is_terminal else Console(width=1000)).print(table)


def _plain(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
