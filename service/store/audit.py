"""The audit log: who saw what, together with who changed what."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Select, literal, select, union_all

from service.store.database import Store
from service.store.tables.accounts import Access
from service.store.tables.base import now
from service.store.tables.studies import Edit, Study

REPEAT = timedelta(minutes=5)
"""Seeing the same thing again within this time adds no line."""


@dataclass(frozen=True)
class Entry:
    at: datetime
    who: str
    kind: Literal["access", "change"]
    what: str
    study_id: int | None
    study_uid: str | None
    address: str


def record_access(
    store: Store, who: str, address: str, what: str, study_id: int | None = None
) -> None:
    line = {"who": who, "address": address, "what": what, "study_id": study_id}
    with store.read() as session:
        if session.scalar(select(Access.id).filter_by(**line).where(Access.at > now() - REPEAT)):
            return
    with store.write() as session:
        session.add(Access(**line))


def entries(
    store: Store,
    who: str = "",
    study_id: int | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> Iterator[Entry]:
    """The newest first. Streamed, since the whole log may hold millions of lines."""

    def lines(table: type[Access | Edit], kind: str, address: Any) -> Select[*tuple[Any, ...]]:
        found = select(
            table.at.label("at"),
            table.who,
            literal(kind).label("kind"),
            table.what,
            table.study_id,
            select(Study.uid).where(Study.id == table.study_id).scalar_subquery(),
            address,
        )
        found = found.where(table.who == who) if who else found
        return found if study_id is None else found.where(table.study_id == study_id)

    both = union_all(lines(Access, "access", Access.address), lines(Edit, "change", literal("")))
    page = both.order_by(both.selected_columns.at.desc()).offset(offset).limit(limit)
    with store.read() as session:
        for row in session.execute(page, execution_options={"yield_per": 1000}):
            yield Entry(*row)
