"""Analyse a clip in short slices, between which stills get their turn.

First it is sampled and tracked in one pass, which keeps the key frames. Then CRCNet sees those.
"""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from sqlalchemy.orm import Session

from models.findings import FrameResult, Picture, Status, UnreadableError
from models.pipeline import Pipeline
from service.clinical.tracking import Tracker, sample_step
from service.media.frames import open_frames
from service.media.jpeg import encode_jpeg
from service.media.pictures import Frames, NoSuchFrameError
from service.media.stored import open_frame
from service.media.syntaxes import SLOWEST_CINE
from service.settings import Limits
from service.store import frames, jobs, key_frames, studies
from service.store.database import Store
from service.store.tables.findings import Frame, KeyFrame
from service.store.tables.studies import Capture, CaptureStatus
from service.store.tables.work import Job
from workers.steps.analyse import give_up, move_on

SLICE_SECONDS = 1.0
BATCH_PIXELS = 4 * 1920 * 1080
_CATCH_UP_FRAMES = 100


class Progress(BaseModel):
    source: tuple[str, str]
    """The file and the weights. If either changes, the clip starts again."""
    tracker: Tracker
    rate: float = 1
    next_frame: int | None = 1
    """None once the whole clip has been sampled."""
    skipped: Counter[str] = Counter()
    failure: tuple[int, str] | None = None
    """The first frame that couldn't be read, and why."""
    malignancy: dict[int, tuple[float | None, list[list[int]] | None]] = {}
    """CRCNet's probability and heat map, by key frame."""

    def fail(self, number: int, reason: str) -> None:
        self.failure = self.failure or (number, reason)


@dataclass
class _Reader:
    frames: Frames
    position: int = 0


@lru_cache(maxsize=2)
def _reader(path: Path, limits: Limits) -> _Reader:
    """Kept from slice to slice. Another process has to decode its way to the same place."""
    return _Reader(open_frames(path, limits))


def clip(store: Store, job: Job, pipeline: Pipeline) -> None:
    with store.read() as session:
        capture = session.get(Capture, int(job.subject))
    if capture is None or capture.status is not CaptureStatus.PENDING:
        with store.write() as session:
            jobs.finish(session, [job])
        return
    progress = _resume(job, capture, pipeline)
    deadline = time.monotonic() + SLICE_SECONDS
    kept: list[KeyFrame] = []
    if progress.next_frame is None:
        _score(store, capture, progress, pipeline, deadline)
    else:
        try:
            reader = _reader(store.spool.path(capture.path or ""), store.settings.limits)
        except UnreadableError as error:
            give_up(store, job, str(error))
            return
        # Findings are in the stream's pixels, whatever size the header claims.
        capture.width, capture.height = reader.frames.width, reader.frames.height
        kept = _sample(reader, capture, progress, pipeline, deadline)
    wanted = progress.tracker.wanted()
    with store.write() as session:
        study = studies.lock_study(session, capture.study_id)
        current = session.get(Capture, capture.id)
        if current is None or current.status is not CaptureStatus.PENDING:
            jobs.finish(session, [job])
            return
        current.width, current.height = capture.width, capture.height
        if progress.next_frame is None and wanted <= progress.malignancy.keys():
            jobs.finish(session, [job])
            key_frames.keep_only(session, capture.id, wanted)
            frames.settle(session, current, _frame_rows(session, current, progress, pipeline))
            move_on(store, session, study)
        else:
            # It keeps its place in the queue, so that clips finish one after another.
            jobs.again(session, job, job.due_at, progress.model_dump(mode="json"))
            key_frames.keep_only(session, capture.id, wanted - {frame.number for frame in kept})
            session.add_all(kept)


def _resume(job: Job, capture: Capture, pipeline: Pipeline) -> Progress:
    models = pipeline.model_set
    source = (capture.path or "", models.digest)
    if job.progress and tuple(job.progress["source"]) == source:
        return Progress.model_validate(job.progress)
    return Progress(source=source, tracker=Tracker(other_lesion=models.thresholds["other_lesion"]))


def _sample(
    reader: _Reader, capture: Capture, progress: Progress, pipeline: Pipeline, deadline: float
) -> list[KeyFrame]:
    """Go on until the deadline. Returns the new frames that are worth keeping."""
    video, tracker = reader.frames, progress.tracker
    progress.rate = video.rate or 1
    if progress.rate < SLOWEST_CINE:
        tracker.needed = 1
    batch_size = max(1, min(pipeline.batch_size, BATCH_PIXELS // (video.width * video.height)))
    held: dict[int, tuple[Picture, FrameResult, list[int]]] = {}
    while True:
        batch = _next_batch(reader, progress, batch_size)
        results = pipeline.analyse(list(batch.values()), malignancy=False) if batch else []
        for (number, picture), result in zip(batch.items(), results, strict=True):
            held[number] = (
                picture,
                result,
                tracker.see(result, number, (number - 1) / progress.rate),
            )
            if result.status is Status.FAILED:
                progress.fail(number, result.reason or "")
            elif result.status is Status.SKIPPED:
                progress.skipped[result.reason or ""] += 1
        if progress.next_frame is None:
            tracker.end()
            _reader.cache_clear()
        held = {number: held[number] for number in tracker.wanted() & held.keys()}
        if progress.next_frame is None or time.monotonic() >= deadline:
            return [
                key_frames.key_frame(capture.id, number, encode_jpeg(picture.rgb()), result, tracks)
                for number, (picture, result, tracks) in held.items()
            ]


def _next_batch(reader: _Reader, progress: Progress, size: int) -> dict[int, Picture]:
    """The next sampled frames. None while the reader is catching up, and fewer at the end."""
    video, batch = reader.frames, dict[int, Picture]()
    step = sample_step(video.count, progress.rate)
    for _ in range(size):
        if (sample := progress.next_frame) is None:
            break
        start = reader.position if reader.position < sample else 0
        reader.position = number = min(sample, start + step + _CATCH_UP_FRAMES)
        try:
            picture = video.picture(number)
            if number == sample:
                batch[number] = picture
        except NoSuchFrameError as end:
            _finish_sampling(progress, end.count, video.count, step)
        except UnreadableError as error:
            progress.fail(number, str(error))
            # A cine's other frames may be sound. Where no length is stated, there is no telling.
            progress.next_frame = progress.next_frame if number < video.count else None
        if number == sample and progress.next_frame:
            progress.next_frame += step
    return batch


def _finish_sampling(progress: Progress, found: int, claimed: int, step: int) -> None:
    progress.next_frame = None
    # A clip of one or two frames can't show whether a finding lasts.
    progress.tracker.needed = min(progress.tracker.needed, len(range(0, found, step)))
    # Cutting a recording without coding it again leaves some frames at its ends undecodable.
    if not found or claimed - found > max(0.02 * claimed, min(progress.rate, claimed / 4)):
        of_claimed = f" of its {claimed:,}" if claimed else ""
        reason = f"The clip is damaged or cut short: only {found:,}{of_claimed} frames can be read"
        progress.fail(found + 1, reason)


def _score(
    store: Store, capture: Capture, progress: Progress, pipeline: Pipeline, deadline: float
) -> None:
    waiting = sorted(progress.tracker.wanted() - progress.malignancy.keys())
    for start in range(0, len(waiting), pipeline.batch_size):
        numbers = waiting[start : start + pipeline.batch_size]
        results = pipeline.analyse([open_frame(store, capture.id, number) for number in numbers])
        for number, result in zip(numbers, results, strict=True):
            heat_map = None if result.heat_map is None else result.heat_map.tolist()
            progress.malignancy[number] = result.malignancy_probability, heat_map
        if time.monotonic() >= deadline:
            return


def _frame_rows(
    session: Session, capture: Capture, progress: Progress, pipeline: Pipeline
) -> list[Frame]:
    provenance = frames.provenance_id(session, pipeline.model_set)
    rows: dict[int, Frame] = {}
    for number, result, tracks in key_frames.results(session, capture.id, progress.tracker.closed):
        probability, grid = progress.malignancy[number]
        heat_map = None if grid is None else np.array(grid, np.uint8)
        scored = replace(result, malignancy_probability=probability, heat_map=heat_map)
        rows[number] = frames.frame_row(scored, number, provenance)
        for finding, track in zip(rows[number].findings, tracks, strict=True):
            finding.track = track
    if progress.failure:
        number, reason = progress.failure
        rows[number] = frames.frame_row(FrameResult(Status.FAILED, reason), number, provenance)
    elif not rows:
        [(reason, _)] = progress.skipped.most_common(1)
        rows[1] = frames.frame_row(FrameResult(Status.SKIPPED, reason), 1, provenance)
    for number, row in rows.items():
        row.seconds = (number - 1) / progress.rate
    return list(rows.values())
