"""Watch the job table, and wake a worker through the broker when something is due."""

import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, exists, select

from service import logs
from service.store import jobs
from service.store.database import Store
from service.store.tables.base import UtcTime, now
from service.store.tables.work import Job, Queue

log = logging.getLogger(__name__)

POLL_SECONDS = 0.025
_REPEAT_SECONDS = 0.5
"""A message may be lost, or go to a busy worker, so an unanswered one is sent again."""
_DEAF_SECONDS = 15
"""After Redis restarts, a Celery worker can stay up and take nothing. Then it must start anew."""


class Dispatcher:
    """Publishes only while its own worker has a free slot, so messages never pile up."""

    def __init__(
        self,
        store: Store,
        slots: Mapping[Queue, int],
        publish: Callable[[Queue], None],
        heartbeat: Callable[[], None],
    ) -> None:
        self._store = store
        self._slots = slots
        self._publish = publish
        self._heartbeat = heartbeat
        self._busy = Counter(dict.fromkeys(slots, 0))
        self._unanswered: dict[Queue, tuple[float, float]] = {}
        """When each was first and last published."""
        self._lock = threading.Lock()
        self._nudged = threading.Event()
        at = bindparam("at", type_=UtcTime)
        self._due = select(*(exists().where(Job.queue == q, jobs.is_due(at)) for q in slots))

    @contextmanager
    def slot(self, queue: Queue) -> Iterator[bool]:
        """Answer a message. Gives whether a slot was free, and holds it meanwhile."""
        with self._lock:
            self._unanswered.pop(queue, None)
            free = self._busy[queue] < self._slots[queue]
            self._busy[queue] += free
        try:
            yield free
        finally:
            with self._lock:
                self._busy[queue] -= free

    def nudge(self) -> None:
        """Look at once: a job has just ended, and may have caused another."""
        self._nudged.set()

    def run(self) -> None:
        trouble = None
        while True:
            try:
                # One connection, and no transaction: a poll is then one round trip, not four.
                with self._store.engine.connect() as connection:
                    if self._store.settings.database_url:
                        connection.execution_options(isolation_level="AUTOCOMMIT")
                    while True:
                        self._heartbeat()
                        self._dispatch(connection)
                        trouble = None
                        self._nudged.wait(POLL_SECONDS)
                        self._nudged.clear()
            except Exception as error:
                if (cause := logs.cause(error)) != trouble:
                    log.error(
                        "Can't reach the database or the broker, and will go on trying: %s", cause
                    )
                trouble = cause
                time.sleep(1)

    def _dispatch(self, connection: Connection) -> None:
        if self._busy == Counter(self._slots):
            return
        with connection.begin():
            due = connection.execute(self._due, {"at": now()}).one()
        for queue, is_due in zip(self._slots, due, strict=True):
            clock = time.monotonic()
            with self._lock:
                if not is_due or self._busy[queue] >= self._slots[queue]:
                    self._unanswered.pop(queue, None)
                    continue
                first, last = self._unanswered.get(queue, (clock, 0))
                if clock - last < _REPEAT_SECONDS:
                    continue
                self._unanswered[queue] = first, clock
            if clock - first > _DEAF_SECONDS and not self._busy.total():
                log.error("Work is due and no message arrives, so this worker starts anew")
                os._exit(1)
            try:
                self._publish(queue)
            except Exception:
                self._unanswered.pop(queue, None)
                raise
