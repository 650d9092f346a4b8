"""Run the service's steps over some files, with no service."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import func, select

from colosight.offline.inputs import Input, file_inputs
from models.pipeline import Pipeline
from service.report.content import Wording
from service.report.wording import word
from service.settings import Settings
from service.store import studies
from service.store.assessment import assess
from service.store.database import Store
from service.store.tables.studies import Capture, Study, StudyState
from service.store.tables.work import Job, Queue
from workers.steps import registry


@dataclass(frozen=True)
class Examined:
    uid: str | None
    inputs: list[Input]
    study: Study | None
    wording: Wording | None
    """None if it holds no colonoscopy. Captures that the service would hold are left out of it."""


@contextmanager
def temporary_site(settings: Settings) -> Iterator[Store]:
    """A site with the given models and limits, but none of the given site's data or routing."""
    with TemporaryDirectory(prefix="colosight-") as folder:
        own = Settings.model_construct(
            data_dir=Path(folder),
            quiet_seconds=0,
            # Nobody else could take a job over.
            lease_seconds=86_400,
            limits=settings.limits.model_copy(update={"free_disk_mb": 0}),
            gate=settings.gate,
            sr_3d=settings.sr_3d,
        )
        with closing(Store(own, durable=False)) as store:
            store.metadata.create_all(store.engine, checkfirst=False)
            yield store


def examine(
    store: Store,
    files: Sequence[Path],
    pipeline: "Future[Pipeline]",
    progress: Callable[[int], None],
) -> list[Examined]:
    """The models may still be loading while the headers are read."""
    by_study: dict[str | None, list[Input]] = {}
    for given in file_inputs(store, files):
        by_study.setdefault(given.study_uid, []).append(given)
    while waiting := _waiting(store):
        progress(len(files) - waiting)
        if not registry.work_once(store, Queue.ANALYSIS, "analyze", pipeline.result()):
            time.sleep(0.1)  # A job that failed is due again shortly.
    return [_conclude(store, uid, inputs) for uid, inputs in by_study.items()]


def _waiting(store: Store) -> int:
    with store.read() as session:
        return session.scalars(select(func.count()).where(Job.queue == Queue.ANALYSIS)).one()


def _conclude(store: Store, uid: str | None, inputs: list[Input]) -> Examined:
    capture_id = next((given.capture_id for given in inputs if given.capture_id), None)
    if capture_id is None:
        return Examined(uid, inputs, None, None)
    with store.write() as session:
        study = studies.load_study(session, session.get_one(Capture, capture_id).study_id)
        if study.state is StudyState.IGNORED:
            return Examined(uid, inputs, study, None)
        return Examined(uid, inputs, study, word(study, assess(session, study, store.settings)))
