"""What a procedure room's screen shows. A room is a tower's AE title or station name."""

import asyncio
import time
import zlib
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from service.store import rooms
from service.store.database import Store
from service.store.studies import load_study
from service.store.tables.base import now
from service.store.tables.studies import Capture, CaptureStatus, Origin, Study, StudyState
from service.web.views.findings import Findings, findings_of
from service.web.views.worklist import Person

_WAIT_SECONDS = 2
"""An answer comes at least this often, so a screen knows within seconds that it is cut off."""
_LOOK_EVERY_SECONDS = 0.025
_ANALYSIS_SECONDS = 0.3
"""A new capture gets this long. Drawing "Analysing" first would only hold up its result."""
_SLOW = timedelta(seconds=5)


class Procedure(BaseModel):
    study_id: int
    version: int = Field(description="Send it back with an edit.")
    patient: Person
    accession: str
    held: str | None = Field(description="Why it is held. It then shows no findings.")
    delayed: bool = Field(description="A capture has waited too long for analysis.")
    findings: Findings | None


class RoomView(BaseModel):
    room: str
    stamp: str = Field(description="Send it back as `after` to wait for the next change.")
    known: bool = Field(True, description="False if no caller or study has this name.")
    procedure: Procedure | None = Field(description="Null once it has ended or the room is idle.")


class Room(BaseModel):
    name: str
    last_capture_at: datetime | None


def known_rooms(store: Store) -> list[Room]:
    """The live senders, then the senders and stations of recent studies."""
    found: dict[str, datetime | None] = {c.ae_title: None for c in store.settings.callers if c.live}
    recent = (
        select(Study.sender, Study.station, Study.last_capture_at, Study.origin)
        .order_by(Study.last_capture_at.desc())
        .limit(500)
    )
    with store.read() as session:
        for sender, station, at, origin in session.execute(recent):
            for name in filter(None, (sender, station)) if origin is not Origin.BACKFILL else ():
                found[name] = found.get(name) or at
    return [Room(name=name, last_capture_at=at) for name, at in found.items()]


async def next_view(store: Store, room: str, after: str) -> RoomView:
    """The room as soon as it differs from the stamp `after`, or else in two seconds."""

    def stamp() -> str:
        with store.read() as session:
            return _look(session, store, room)[1]

    deadline = time.monotonic() + _WAIT_SECONDS
    study = after.partition("-")[0]
    while after and time.monotonic() < deadline:
        if (latest := await run_in_threadpool(stamp)) != after:
            if not latest.startswith(f"{study}-pending-"):
                break
            deadline = min(deadline, time.monotonic() + _ANALYSIS_SECONDS)
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
    return await run_in_threadpool(_view, store, room)


def _view(store: Store, room: str) -> RoomView:
    rooms.watch(store, room)
    with store.read() as session:
        # The stamp is taken first, so that a change during the rest is seen at the next look.
        study_id, stamp = _look(session, store, room)
        if study_id is None:
            sent = select(Study.id).where((Study.sender == room) | (Study.station == room))
            known = bool(store.settings.caller(room) or session.scalar(sent.limit(1)))
            return RoomView(room=room, stamp=stamp, known=known, procedure=None)
        study = load_study(session, study_id)
        held = study.state is StudyState.HELD
        waiting = (c for c in study.captures if c.status is CaptureStatus.PENDING and not c.clip)
        procedure = Procedure(
            study_id=study.id,
            version=study.version,
            patient=Person.of(study),
            accession=study.accession,
            held=study.reason if held else None,
            delayed=any(capture.received_at < now() - _SLOW for capture in waiting),
            findings=None if held else findings_of(session, study, store.settings),
        )
        return RoomView(room=room, stamp=stamp, procedure=procedure)


_since = Study.last_capture_at > bindparam("since")
_RECENT = (
    select(Study.id, Study.origin, Study.last_capture_at, Study.ended_at)
    .add_columns(Study.version, Study.state, Study.lesion_count)
    .where(
        (Study.sender == bindparam("room")) & _since
        | (Study.station == bindparam("room")) & _since,
        Study.origin != Origin.BACKFILL,
    )
    .order_by(Study.last_capture_at.desc())
)
_PROGRESS = (
    select(Capture.status, func.count())
    .where(Capture.study_id == bindparam("study"))
    .group_by(Capture.status)
    .order_by(Capture.status)
)


def _look(session: Session, store: Store, room: str) -> tuple[int | None, str]:
    """The study on the room's screen, and a stamp that moves with all that is shown of it."""
    since = now() - timedelta(seconds=store.settings.web.live_idle_seconds)
    recent = session.execute(_RECENT, {"room": room, "since": since}).all()
    # A PACS that forwards an earlier study of this station mustn't take the screen from the tower.
    study = max(recent, key=lambda study: study.origin is Origin.LIVE, default=None)
    if study is None or (study.ended_at and study.ended_at >= study.last_capture_at):
        return None, "idle"
    progress = session.execute(_PROGRESS, {"study": study.id}).all()
    phase = "pending" if any(row.status is CaptureStatus.PENDING for row in progress) else "done"
    return study.id, f"{study.id}-{phase}-{zlib.crc32(repr((study, progress)).encode()):x}"
