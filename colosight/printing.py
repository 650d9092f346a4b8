"""Print other people's text as text: no markup, and no control codes for the terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from service.report.content import Wording


def say(text: str) -> None:
    print(_plain(text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text("" if cell is None else _plain(str(cell))) for cell in row))
    console = Console()
    # A pipe has no width to keep to.
    (console if console.is_terminal else Console(width=1000)).print(table)


def print_report(wording: "Wording") -> None:
    malignancy = wording.malignancy
    lines = (malignancy.alert, wording.headline, wording.tally, wording.coverage, malignancy.text)
    say("\n".join(filter(None, lines)) + "\n")
    if wording.lesions:
        rows = [
            (lesion.number, lesion.call.text, lesion.call.detail, lesion.advice.text)
            for lesion in wording.lesions
        ]
        print_table(("Lesion", "Call", "", "Diagnose-and-leave"), rows)
        say("")


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """On standard error, if that is a terminal. Gives a way to say how many are done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)


def _plain(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)
