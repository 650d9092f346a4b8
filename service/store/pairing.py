"""Keep a data folder with its own database, and with one `serve`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from sqlalchemy import select

from service.errors import UserError
from service.store import site
from service.store.database import Store
from service.store.tables.studies import Capture

_MARK_FILE = "site"
MARK_VALUE = "spool"


@contextmanager
def sole_use(store: Store) -> Iterator[None]:
    lock = FileLock(store.settings.data_dir / "serve.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(
            f"Another `colosight serve` is using {store.settings.data_dir}. "
            "Stop it, or give this command its own --data-dir."
        ) from error
    try:
        yield
    finally:
        lock.release()


def pair(store: Store) -> None:
    """Mark a new site's spool as its database's own, or check that it is."""
    if spool_mark(store) is None:
        with store.write() as session:
            # With no mark and yet captures, the folder is likely a volume that isn't mounted.
            latest = select(Capture.path).where(Capture.path.is_not(None))
            kept = session.scalar(latest.order_by(Capture.id.desc()).limit(1))
            mark = site.secret(session, MARK_VALUE)
        if kept is None or store.spool.has(kept):
            mark_spool(store, mark)
    check_paired(store)


def check_paired(store: Store) -> None:
    """With another's database, every capture would fail and every file would seem left over."""
    folder, ours, its = store.settings.data_dir, database_mark(store), spool_mark(store)
    if ours is None and its is not None:
        raise UserError(
            f"{folder} belongs to a site that this database doesn't hold. Set that site's "
            "database_url, or bring its data over with `colosight move` or `colosight restore`."
        )
    if ours != its:
        raise UserError(
            f"{folder} is not the data folder of this database's site. "
            "Mount that site's folder and name it with --data-dir, or check database_url."
        )


def database_mark(store: Store) -> str | None:
    with store.read() as session:
        return site.get(session, MARK_VALUE)


def spool_mark(store: Store) -> str | None:
    with suppress(FileNotFoundError):
        return store.spool.path(_MARK_FILE).read_text()
    return None


def mark_spool(store: Store, mark: str) -> None:
    [name] = store.spool.write([mark.encode()])
    store.spool.path(name).replace(store.spool.path(_MARK_FILE))
