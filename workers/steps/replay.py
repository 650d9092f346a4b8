"""Replay past examinations through new weights, a batch of frames at a time."""

from typing import TYPE_CHECKING, Any

from models.findings import FrameResult, Picture, Status, UnreadableError
from service.media.stored import open_frame
from service.store import frames, jobs, replays, studies
from service.store.database import Store
from service.store.tables.findings import Frame, Provenance
from service.store.tables.work import Job

if TYPE_CHECKING:
    from models.pipeline import Pipeline


def replay(store: Store, job: Job, pipeline: "Pipeline") -> None:
    """The job's subject names the weights. Its progress holds the last study that is done, and
    the notes on the next one's frames so far."""
    after, notes = 0, dict[str, Any]()
    if job.progress:
        after, notes = job.progress["after"], dict(job.progress["notes"])
    with store.read() as session:
        study_id = session.scalar(replays.studies_to_replay(job.subject, after).limit(1))
        study = studies.load_study(session, study_id) if study_id else None
        fair = bool(study and replays.is_fair_test(session, study, store.settings.gate.size_mm))
    if study is None or job.subject != pipeline.model_set.digest:
        with store.write() as session:
            jobs.finish(session, [job])
        return

    fair = fair and study.uid not in pipeline.model_set.trained_on
    kept = [frame for capture in study.current_captures if capture.path for frame in capture.frames]
    # A frame that has killed the worker twice mustn't end the replay of all the rest.
    fair = fair and job.starts <= 2
    waiting = [frame for frame in kept if str(frame.id) not in notes] if fair else []
    batch = waiting[: pipeline.batch_size]
    for frame, result in zip(batch, _analyse(store, batch, pipeline), strict=True):
        notes[str(frame.id)] = replays.note(frame, result)

    with store.write() as session:
        locked = studies.lock_studies(session, {study.id})
        if len(waiting) > len(batch):
            jobs.again(session, job, progress={"after": after, "notes": notes})
            return
        jobs.again(session, job, progress={"after": study.id, "notes": {}})
        if fair and locked:
            provenance = session.get_one(
                Provenance, frames.provenance_id(session, pipeline.model_set)
            )
            replays.keep_replay(
                session, studies.load_study(session, study.id), provenance, notes, store.settings
            )


def _analyse(store: Store, batch: list[Frame], pipeline: "Pipeline") -> list[FrameResult]:
    pictures: dict[int, Picture] = {}
    for frame in batch:
        try:
            pictures[frame.id] = open_frame(store, frame.capture_id, frame.number)
        except UnreadableError:
            continue
    results = dict(zip(pictures, pipeline.analyse([*pictures.values()]), strict=True))
    return [results.get(frame.id, FrameResult(Status.FAILED)) for frame in batch]
