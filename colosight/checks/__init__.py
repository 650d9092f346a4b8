"""What `colosight doctor` checks. No check sends a peer any object."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Note(NamedTuple):
    level: Level
    text: str
    """For a warning or a problem, the cause and the next step."""


Check = Callable[[], Iterator[Note]]
"""It may also raise UserError or ModelError, which is a problem."""
