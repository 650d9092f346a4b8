"""Back up a running site to a folder, and make a site from one.

A backup is `backup.db`, a SQLite copy of the tables with a checksum for each file, and `files/`.
A spooled file never changes, so a later backup to the same folder copies only the new ones.
"""

import hashlib
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from sqlalchemy import func, select

from service.errors import UserError
from service.settings import Settings
from service.store import copying, files, pairing, site
from service.store.database import SQLITE_FILE, Store
from service.store.metrics import BACKED_UP
from service.store.tables.studies import Edit, Study

OpenStore = Callable[[Settings], Store]
"""Opens a store and brings its schema up to date."""

AFTER_BACKUP = "after-backup"
_DATABASE, _FILES, _SCRATCH, _LOCK = "backup.db", "files", "unfinished", "backup.lock"
_ATTEMPTS = 3


@dataclass(frozen=True)
class Backup:
    studies: int
    files: int
    missing: int
    """Files that the database names and the spool has lost."""


@dataclass(frozen=True)
class Restored:
    studies: int
    files: int
    set_aside: int
    """Files that the spool held and the backup doesn't know, now in `AFTER_BACKUP`."""


def back_up(store: Store, folder: Path, open_store: OpenStore, who: str) -> Backup:
    """If this is cut short, the folder's last backup still stands."""
    pairing.pair(store)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {path.name for path in folder.iterdir()} - {
        _DATABASE,
        _FILES,
        _SCRATCH,
        _LOCK,
        "lost+found",
    }:
        raise UserError(f"{folder} holds other things. Name an empty folder, or an earlier backup.")
    with FileLock(folder / _LOCK), closing(sqlite3.connect("")) as ledger:
        ledger.execute("CREATE TABLE backup_files (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL)")
        if (folder / _DATABASE).exists():
            _read_earlier(ledger, folder, pairing.database_mark(store))
        for attempt in range(1, _ATTEMPTS + 1):
            with _scratch_site(store.settings, folder, open_store) as copy:
                copying.copy_tables(store, copy)
                missing, overtaken = _gather(store, copy, folder / _FILES, ledger)
                # Retention or an erasure took a file since the snapshot, so take a newer one.
                if not overtaken or attempt == _ATTEMPTS:
                    done = Backup(_count_studies(copy), _seal(copy, folder, ledger), missing)
                    break
        for shard in files.SHARDS:
            for name in files.present(folder / _FILES, shard) - _sums(ledger, shard).keys():
                (folder / _FILES / name).unlink()
    with store.write() as session:
        site.put(session, BACKED_UP, str(time.time()))
        session.add(Edit(who=who, what="Backed up the site."))
    return done


def restore(folder: Path, store: Store, open_store: OpenStore, who: str) -> Restored:
    """Fill an empty database. The spool is new, or what is left of this same site's."""
    if not (folder / _DATABASE).is_file():
        raise UserError(f"{folder} holds no finished backup. Name one of `colosight backup`'s.")
    home = store.settings.data_dir
    with pairing.sole_use(store), _open_backup(folder) as ledger:
        copying.check_empty(store)
        mark = _mark(ledger)
        in_use = any(files.present(store.spool.root, shard) for shard in files.SHARDS)
        if in_use and pairing.spool_mark(store) != mark:
            raise UserError(f"{home} holds another site's files. Name an empty --data-dir.")
        pairing.mark_spool(store, mark)
        count = set_aside = 0
        for shard in files.SHARDS:
            sums = _sums(ledger, shard)
            for name, checksum in sums.items():
                _bring_back(folder / _FILES / name, store.spool.path(name), checksum)
            count += len(sums)
            set_aside += _set_aside(store, files.present(store.spool.root, shard) - sums.keys())
        os.sync()
        # On a copy, since a backup by an older version must be migrated first.
        with _scratch_site(store.settings, home, open_store, folder / _DATABASE) as copy:
            copying.copy_tables(copy, store)
    with store.write() as session:
        session.add(Edit(who=who, what="Restored the site from a backup."))
    return Restored(_count_studies(store), count, set_aside)


@contextmanager
def _scratch_site(
    settings: Settings, parent: Path, open_store: OpenStore, start_from: Path | None = None
) -> Iterator[Store]:
    folder = parent / _SCRATCH
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        if start_from:
            shutil.copyfile(start_from, folder / SQLITE_FILE)
        scratch = settings.model_copy(update={"data_dir": folder, "database_url": None})
        with closing(open_store(scratch)) as store:
            yield store
    finally:
        shutil.rmtree(folder)


@contextmanager
def _open_backup(folder: Path) -> Iterator[sqlite3.Connection]:
    address = f"{(folder / _DATABASE).absolute().as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as backup:
        try:
            [verdict] = backup.execute("PRAGMA quick_check(1)").fetchone()
            backup.execute("SELECT 1 FROM backup_files LIMIT 1")
        except sqlite3.DatabaseError as error:
            verdict = error
        if verdict != "ok":
            raise UserError(f"{folder / _DATABASE} is damaged ({verdict}). Use another folder.")
        yield backup


def _read_earlier(ledger: sqlite3.Connection, folder: Path, mark: str | None) -> None:
    with _open_backup(folder) as earlier:
        if _mark(earlier) != mark:
            raise UserError(f"{folder} holds another site's backup. Name an empty folder.")
        _copy_ledger(earlier, ledger)


def _gather(store: Store, copy: Store, to: Path, ledger: sqlite3.Connection) -> tuple[int, bool]:
    """Copy the files that the snapshot names. How many are gone, and whether any went just now."""
    missing, overtaken = 0, False
    for shard in files.SHARDS:
        with copy.read() as session:
            wanted = files.named(session, shard)
        listed = _sums(ledger, shard).keys()
        have, gone = wanted & listed & files.present(to, shard), set()
        ledger.executemany("DELETE FROM backup_files WHERE name = ?", zip(listed - have))
        for name in wanted - have:
            if checksum := _copy(store.spool.path(name), to / name):
                ledger.execute("INSERT INTO backup_files VALUES (?, ?)", (name, checksum))
            else:
                gone.add(name)
        if gone:
            with store.read() as session:
                overtaken |= bool(gone - files.named(session, shard))
        missing += len(gone)
    return missing, overtaken


def _seal(copy: Store, folder: Path, ledger: sqlite3.Connection) -> int:
    """Put the snapshot in the last one's place, in one step. Returns the number of files."""
    copy.close()
    path = copy.settings.data_dir / SQLITE_FILE
    with closing(sqlite3.connect(path)) as backup:
        backup.execute("PRAGMA journal_mode=DELETE")
        backup.execute(ledger.execute("SELECT sql FROM sqlite_master").fetchone()[0])
        count = _copy_ledger(ledger, backup)
    os.sync()
    path.replace(folder / _DATABASE)
    os.sync()
    return count


def _bring_back(source: Path, target: Path, checksum: str) -> None:
    if _checksum(target) != checksum and _copy(source, target) != checksum:
        target.unlink(missing_ok=True)
        raise UserError(f"{source} is missing or damaged, so nothing was restored. Copy it again.")


def _set_aside(store: Store, names: set[str]) -> int:
    """They came after the backup, and may be the only copies. The sweep would remove them."""
    folder = store.settings.data_dir / AFTER_BACKUP
    for path in map(store.spool.path, names):
        folder.mkdir(exist_ok=True)
        shutil.move(path, folder / path.name)
    return len(names)


def _copy(source: Path, target: Path) -> str | None:
    """The copy's checksum, or None if there is no source."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copyfile(source, target)
    except FileNotFoundError:
        return None
    return _checksum(target)


def _checksum(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _copy_ledger(source: sqlite3.Connection, target: sqlite3.Connection) -> int:
    with target:
        rows = source.execute("SELECT name, sha256 FROM backup_files")
        return target.executemany("INSERT INTO backup_files VALUES (?, ?)", rows).rowcount


def _sums(ledger: sqlite3.Connection, shard: str) -> dict[str, str]:
    """The pattern also keeps a backup from naming a path outside the spool."""
    query = "SELECT name, sha256 FROM backup_files WHERE name GLOB ? AND name NOT GLOB '*/*/*'"
    return dict(ledger.execute(query, [f"{shard}[0-9a-f]/[0-9a-f]*"]))


def _mark(backup: sqlite3.Connection) -> str:
    query = "SELECT value FROM site_values WHERE name = ?"
    return str(backup.execute(query, [pairing.MARK_VALUE]).fetchone()[0])


def _count_studies(store: Store) -> int:
    with store.read() as session:
        return session.scalar(select(func.count(Study.id))) or 0
