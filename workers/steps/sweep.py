"""Every hour, remove what crashes left in the spool, and what retention lets go of."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import func, select

from service.store import files, jobs, pairing, retention
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.studies import Study
from service.store.tables.work import Job
from workers.steps.leases import renewing

log = logging.getLogger(__name__)

INTERVAL = timedelta(hours=1)
GRACE = timedelta(hours=1)
"""No transfer stands still for this long, and no transaction lasts as long."""
_STUDIES_AT_ONCE = 50


def sweep(store: Store, job: Job) -> None:
    pairing.check_paired(store)
    removed, progress = 0, renewing(store, [job], store.settings.lease_seconds)
    for count in _rounds(store):
        removed += count
        progress()
    if removed:
        log.info("Removed %d files from the spool", removed)
    with store.write() as session:
        jobs.again(session, job, now() + INTERVAL)


def _rounds(store: Store) -> Iterator[int]:
    """Short stretches of work, each giving how many files it removed."""
    yield _remove_stale(store.spool.incoming.iterdir())
    for shard in files.SHARDS:
        yield _remove_stale(files.unnamed(store, shard))
    if store.settings.retention_days:
        yield from _retire(store, timedelta(days=store.settings.retention_days))


def _remove_stale(paths: Iterable[Path]) -> int:
    before, count = (now() - GRACE).timestamp(), 0
    for path in paths:
        with suppress(FileNotFoundError):
            # Unlike the modification time, this is new after a rename or a copy.
            if path.lstat().st_ctime < before:
                (shutil.rmtree if path.is_dir() else Path.unlink)(path)
                count += 1
    return count


def _retire(store: Store, age: timedelta) -> Iterator[int]:
    cutoff = now() - age
    with store.read() as session:
        last = session.scalar(select(func.max(Study.id)).where(Study.last_capture_at < cutoff))
    for first in range(1, (last or 0) + 1, _STUDIES_AT_ONCE):
        with store.read() as session:
            expired = retention.expired(session, range(first, first + _STUDIES_AT_ONCE), cutoff)
        names = []
        if expired:
            with store.write() as session:
                names = retention.release(session, expired, cutoff)
        store.spool.remove(*names)
        yield len(names)
