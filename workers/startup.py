"""What `serve` and `worker` settle before any work begins."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from service.errors import UserError
from service.store import jobs, reports, site, studies, workers
from service.store.database import Store
from service.store.tables.work import JobKind

_SPOOL_MARK = "site"


@contextmanager
def take_charge(store: Store, weights_digest: str) -> Iterator[None]:
    """Be the site's one `serve`, declare its weights, and pick up where the last one stopped."""
    lock = FileLock(store.settings.data_dir / "serve.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(
            f"Another `colosight serve` is using {store.settings.data_dir}. "
            "Stop it, or give this one its own --data-dir."
        ) from error
    with store.write() as session:
        site.put(session, site.WEIGHTS, weights_digest)
        mark = site.secret(session, "spool")
        if not store.settings.database_url:
            workers.bury(session)
        # A mistyped port, once put right, makes a destination of another name.
        for study in studies.lock_studies(session, reports.stranded(session, store.settings)):
            reports.supersede(session, study.id)
            studies.request_report(session, study)
        for destination in store.settings.destinations:
            jobs.request(session, JobKind.DELIVER, destination.name)
        jobs.request(session, JobKind.SWEEP, "site", priority=jobs.Priority.BACKGROUND)
    if _spool_mark(store) != mark:
        store.spool.path(_SPOOL_MARK).write_text(mark)
    try:
        yield
    finally:
        lock.release()


def check_spool(store: Store) -> None:
    """A worker that looked in the wrong folder would fail every capture that it took."""
    with store.read() as session:
        mark = site.get(session, "spool")
    if mark is None:
        raise UserError("This database has no site yet. Start `colosight serve` on it first.")
    if _spool_mark(store) != mark:
        raise UserError(
            f"{store.settings.data_dir} is not the data folder of this database's site. "
            "Mount the one that `colosight serve` uses, and name it with --data-dir."
        )


def _spool_mark(store: Store) -> str | None:
    with suppress(FileNotFoundError):
        return store.spool.path(_SPOOL_MARK).read_text()
    return None
