"""Keep hold of jobs that may outlast their lease."""

import time
from collections.abc import Callable, Sequence

from service.store import jobs
from service.store.database import Store
from service.store.tables.work import Job


def renewing(store: Store, claimed: Sequence[Job], seconds: float) -> Callable[[], None]:
    """A function to call on each bit of progress. It writes seldom, and raises LeaseLostError."""
    renewed = time.monotonic()

    def progress() -> None:
        nonlocal renewed
        if time.monotonic() - renewed > store.settings.lease_seconds / 4:
            with store.write() as session:
                for job in claimed:
                    jobs.renew(session, job, seconds)
            renewed = time.monotonic()

    return progress
