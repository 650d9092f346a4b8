"""Which of the spool's files the database names, and which are left over."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.store.database import Store
from service.store.tables.findings import Frame
from service.store.tables.reports import Result
from service.store.tables.studies import Capture

SHARDS = "0123456789abcdef"
"""A name's first character. A large site's names are too many to hold at once."""


def named(session: Session, shard: str) -> set[str]:
    return {
        name
        for column in (Capture.path, Result.path, Frame.explanation)
        for name in session.scalars(select(column).where(column.startswith(shard)))
        if name
    }


def present(root: Path, shard: str) -> set[str]:
    folders = root.glob(f"{shard}[{SHARDS}]")
    return {f"{folder.name}/{file.name}" for folder in folders for file in folder.iterdir()}


def unnamed(store: Store, shard: str) -> Iterator[Path]:
    """A young one may yet be named, by a transaction that hasn't committed."""
    if names := present(store.spool.root, shard):
        with store.read() as session:
            names -= named(session, shard)
    return map(store.spool.path, names)
