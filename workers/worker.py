"""A worker process: Celery, a dispatcher and, for analysis, the models."""

import gc
import logging
import threading
import time
from datetime import datetime
from typing import TYPE_CHECKING

from celery.signals import setup_logging, worker_ready
from celery.worker import state
from kombu.exceptions import OperationalError

from service import logs
from service.errors import UserError
from service.store import site, workers
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.work import JobKind, Queue
from workers.app import TASK, broker_queue, make_app
from workers.dispatcher import Dispatcher
from workers.steps import registry

if TYPE_CHECKING:
    from models.pipeline import Pipeline

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 5


def run_analysis(store: Store, name: str) -> None:
    """One slot, in the main thread: the models use every core, and CUDA can't be forked."""
    from models.pipeline import Pipeline

    settings = store.settings
    # First, since the decoders change the environment, which the runtime's threads read.
    registry.step(JobKind.ANALYSE)
    pipeline = Pipeline(settings.weights, settings.device, settings.cache_dir, settings.threads)
    log.info("Models %s are ready on %s", pipeline.model_set.digest, pipeline.model_set.runtime)
    _Worker(store, name, {Queue.ANALYSIS: 1}, pipeline).run("solo")


def run_results(store: Store, name: str) -> None:
    """A slot for each destination, so that a dead one holds up nothing else."""
    from service.dicom.results import warm_up

    deliveries = len(store.settings.destinations) + 1
    slots = {Queue.REPORTS: 2, Queue.DELIVERIES: deliveries, Queue.UPKEEP: 3}
    for kind in (JobKind.REPORT, JobKind.DELIVER):
        registry.step(kind)
    warm_up()
    _Worker(store, name, slots, None).run("threads")


class _Worker:
    def __init__(
        self, store: Store, name: str, slots: dict[Queue, int], pipeline: "Pipeline | None"
    ) -> None:
        self._store = store
        self._name = name
        self._slots = slots
        self._pipeline = pipeline
        self._app = make_app(store.settings, self._work)
        self._dispatcher = Dispatcher(store, slots, self._publish, self._heartbeat)
        self._beat_at = 0.0
        self._worked_at: datetime | None = None
        self._refusal: UserError | None = None

    def run(self, pool: str) -> None:
        self._check_weights()
        dispatch = threading.Thread(target=self._dispatcher.run, daemon=True)
        setup_logging.connect(lambda **_: None, weak=False)  # Keeps Celery's hands off ours.
        worker_ready.connect(lambda **_: dispatch.start(), weak=False)
        gc.freeze()  # What is loaded by now stays, so no collection need walk it.
        self._app.Worker(
            hostname=self._name,
            pool=pool,
            concurrency=sum(self._slots.values()),
            queues=[broker_queue(queue) for queue in self._slots],
            quiet=True,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        ).start()
        if self._refusal:
            raise self._refusal

    def _work(self, queue: Queue) -> None:
        with self._dispatcher.slot(queue) as free:
            try:
                while free and state.should_stop is None:
                    self._check_weights()
                    if not registry.work_once(self._store, queue, self._name, self._pipeline):
                        break
                    self._worked_at = now()
                    self._dispatcher.nudge()
            except UserError as error:
                self._refusal, state.should_stop = error, 0
            except Exception as error:
                log.error("Work on the %s queue must wait: %s", queue, logs.cause(error))

    def _check_weights(self) -> None:
        if self._pipeline:
            with self._store.read() as session:
                site.check_weights(session, self._pipeline.model_set.digest)

    def _publish(self, queue: Queue) -> None:
        try:
            self._app.send_task(TASK, [queue.value], queue=broker_queue(queue), ignore_result=True)
        except OperationalError as error:
            # Logs give only the type of an error that they don't know.
            raise ConnectionError(f"Redis: {error}") from error

    def _heartbeat(self) -> None:
        if time.monotonic() - self._beat_at > _HEARTBEAT_SECONDS:
            models = self._pipeline.model_set if self._pipeline else None
            with self._store.write() as session:
                workers.beat(session, self._name, list(self._slots), models, self._worked_at)
            self._beat_at = time.monotonic()
