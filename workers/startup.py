"""What `serve` and `worker` settle before any work begins."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from service.errors import UserError
from service.settings import Settings
from service.store import jobs, pairing, reports, site, studies, workers
from service.store.database import Store
from service.store.tables.work import Job, JobKind, Queue, Worker


@contextmanager
def take_charge(store: Store, weights_digest: str) -> Iterator[None]:
    """Be the site's one `serve`, declare its weights, and pick up where the last one stopped."""
    with pairing.sole_use(store):
        pairing.pair(store)
        with store.write() as session:
            site.put(session, site.WEIGHTS, weights_digest)
            if not store.settings.broker_url:
                workers.bury(session)
            # The last `serve`'s own have ended with it. Their jobs needn't wait for the silence.
            for worker in session.scalars(select(Worker)).all():
                if Queue.REPORTS in worker.queues:
                    workers.bury(session, worker.name)
            _follow_destinations(session, store.settings)
            jobs.request(session, JobKind.SWEEP, "site", priority=jobs.Priority.BACKGROUND)
        yield


def check_spool(store: Store) -> None:
    """A worker that looked in the wrong folder would fail every capture that it took."""
    if pairing.database_mark(store) is None:
        raise UserError("This database has no site yet. Start `colosight serve` on it first.")
    pairing.check_paired(store)


def _follow_destinations(session: Session, settings: Settings) -> None:
    """Leave a job for each destination and no other, and send what waited to those there are now.

    A mistyped port, once put right, makes a destination of another name.
    """
    for study in studies.lock_studies(session, reports.stranded(session, settings)):
        reports.supersede(session, study.id)
        studies.request_report(session, study)
    session.execute(delete(Job).filter_by(kind=JobKind.DELIVER))
    for destination in settings.destinations:
        jobs.request(session, JobKind.DELIVER, destination.name)
