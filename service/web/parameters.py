"""What requests may hold, and how long lists are paged. Each bound is above what a person sends."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

# Both databases hold these. PostgreSQL refuses a larger integer, and a NUL in text.
Id = Annotated[int, Field(ge=0, lt=2**31)]
Text = Annotated[str, Field(max_length=256, pattern=r"^[^\x00]*$")]
# JSON Schema's own date-time demands a zone, which a DICOM header doesn't give.
ClinicTime = Annotated[
    datetime, WithJsonSchema({"type": "string", "description": "ISO 8601, by the clinic's clock."})
]

Item = TypeVar("Item")


def _blank_is_none(value: Any) -> Any:
    return None if value == "" else value


Blankable = Annotated[Item | None, BeforeValidator(_blank_is_none)]
"""A form sends an empty field as an empty string."""


class Paging(BaseModel):
    offset: Id = Field(0, description="How many items to skip.")
    limit: int = Field(50, ge=1, le=500, description="The most items to give.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_offset: int | None = Field(description="The next page's offset, or null on the last.")

    @classmethod
    def of(cls, paging: Paging, rest: Iterable[Item]) -> Self:
        """`rest` starts at the offset, and holds more than the limit if another page follows."""
        items = list(rest)
        following = paging.offset + paging.limit if len(items) > paging.limit else None
        return cls(items=items[: paging.limit], next_offset=following)
