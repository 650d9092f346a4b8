"""File an arriving capture under its study and patient, once."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update
from sqlalchemy.orm import Session, joinedload
from sqlalchemy.orm.attributes import set_committed_value

from service.settings import Settings
from service.store import holds, pulls, studies
from service.store.database import upsert
from service.store.tables.base import now
from service.store.tables.studies import (
    Capture,
    CaptureStatus,
    Origin,
    Patient,
    Rejection,
    Study,
    StudyState,
)
from service.store.tables.work import SiteValue

# Receiving is the hottest path through SQLAlchemy. So its statements are built once, and its usual
# writes go past the unit of work, whose flush took a quarter of each C-STORE.
_STUDY = (
    select(Study)
    .where(Study.uid == bindparam("uid"))
    .options(joinedload(Study.patient, innerjoin=True))
    .with_for_update(of=Study, key_share=True)
)
_NAMESAKES = select(Capture).where(Capture.uid == bindparam("uid")).order_by(Capture.id)
_ANY_NAMESAKE = select(Capture.id).where(Capture.uid == bindparam("uid")).limit(1)
_TAKE_REJECTION = (
    delete(Rejection)
    .filter_by(study_uid=bindparam("study"), uid=bindparam("capture"))
    .returning(Rejection.reason)
)
_ADD_CAPTURE = insert(Capture).returning(Capture.id)
_CHANGE_STUDY = update(Study).where(Study.id == bindparam("study"))
_CAPTURE_COLUMNS = frozenset(Capture.__table__.columns.keys())
_UNDER_WAY = (StudyState.ANALYSING, None)


@dataclass(frozen=True)
class Arrival:
    """What a capture says of its study and patient, and how it came."""

    study_uid: str
    issuer: str
    identifier: str | None
    identity: dict[str, Any]
    examined_at: datetime
    age_years: int | None
    history: list[str]
    sender: str
    station: str
    origin: Origin


def namesakes(session: Session, uid: str) -> list[Capture]:
    """Every capture that has had this UID."""
    known = session.connection().scalar(_ANY_NAMESAKE, {"uid": uid})
    return list(session.scalars(_NAMESAKES, {"uid": uid})) if known else []


def open_study(session: Session, arrival: Arrival, settings: Settings) -> Study:
    """The arrival's study, locked, and made if it is new."""
    if study := session.scalar(_STUDY, {"uid": arrival.study_uid}):
        return study
    pulled = delete(SiteValue).where(SiteValue.name == pulls.awaited(arrival.study_uid))
    moved_here = session.scalar(pulled.returning(SiteValue.name))
    origin = Origin.BACKFILL if moved_here else arrival.origin
    study = Study(
        uid=arrival.study_uid,
        patient=_patient(session, arrival),
        examined_at=arrival.examined_at,
        history="",
        sender=arrival.sender,
        station=arrival.station,
        origin=origin,
        shadow=settings.shadow or origin is Origin.BACKFILL,
        state=StudyState.IGNORED,
        **arrival.identity,
    )
    session.add(study)
    session.flush()
    return study


def names_patient(arrival: Arrival, patient: Patient) -> bool:
    return (patient.issuer, patient.identifier) == (arrival.issuer, arrival.identifier)


def add_capture(
    session: Session,
    study: Study,
    arrival: Arrival,
    capture: Capture,
    known: list[Capture],
    settings: Settings,
) -> None:
    """File a capture that is no repeat, given its `known` namesakes.

    It gets its id, and stays outside the session.
    """
    connection = session.connection()
    others = [other for other in known if other.status is not CaptureStatus.WITHDRAWN]
    rejected = connection.scalar(_TAKE_REJECTION, {"study": study.uid, "capture": capture.uid})
    own = names_patient(arrival, study.patient)
    capture.study_id = study.id
    capture.patient_id = study.patient_id if own else _patient(session, arrival).id
    if own:
        learn(study, arrival)
    doubt = None
    if rejected is not None:
        capture.status, capture.reason = CaptureStatus.WITHDRAWN, rejected
    elif capture.colonoscopy and (doubt := holds.doubt(study, capture, others)):
        capture.status, capture.reason = CaptureStatus.HELD, doubt
    values = {name: value for name, value in vars(capture).items() if name in _CAPTURE_COLUMNS}
    capture.id = connection.execute(_ADD_CAPTURE, values).scalar_one()

    if rejected is not None or not capture.colonoscopy:
        if study.state is StudyState.IGNORED:
            study.reason = rejected or f"Not analysed: {capture.reason}."
        return
    _restart_quiet_time(session, study, settings)
    if doubt:
        _hold(session, study, others, doubt)
    elif capture.status is CaptureStatus.PENDING:
        studies.request_analysis(session, study, capture)
    else:
        studies.request_report(session, study)


def repeat(
    session: Session,
    study: Study,
    arrival: Arrival,
    earlier: Capture,
    again: Capture,
    settings: Settings,
) -> str | None:
    """Take note of a capture that came again, and return whichever of the two files is spare.

    It changes nothing, unless it brings a corrected header or another try at one that failed.
    """
    spare = again.path
    revived = earlier.status is CaptureStatus.FAILED or (
        earlier.status is CaptureStatus.SKIPPED and not earlier.colonoscopy
    )
    if earlier.patient_id != study.patient_id:
        return spare
    changed = learn(study, arrival, correct=True)
    if again.path and revived:
        spare = earlier.path
        for name in ("path", "size", "width", "height", "frame_count", "clip", "colonoscopy"):
            setattr(earlier, name, getattr(again, name))
        studies.analyse_afresh(session, study, earlier)
        changed = True
    for name in ("comments", "regions", "body_part"):
        if getattr(again, name) and getattr(again, name) != getattr(earlier, name):
            setattr(earlier, name, getattr(again, name))
            changed = True
    if changed and earlier.colonoscopy:
        _restart_quiet_time(session, study, settings)
        studies.request_report(session, study)
    return spare


def learn(study: Study, arrival: Arrival, *, correct: bool = False) -> bool:
    """Take from a capture what the study lacks, or with `correct`, whatever it says otherwise."""
    news = {
        name: value
        for name, value in arrival.identity.items()
        if value and value != getattr(study, name) and (correct or not getattr(study, name))
    }
    if "study_date" in news or "study_time" in news:
        news["examined_at"] = arrival.examined_at
    age = arrival.age_years
    if age not in (None, study.age_years) and (correct or (age or 0) < (study.age_years or 999)):
        news["age_years"] = age
    known = study.history.splitlines()
    if added := [line for line in arrival.history if line not in known]:
        news["history"] = "\n".join(known + added)
    for name, value in news.items():
        setattr(study, name, value)
    return bool(news)


def _restart_quiet_time(session: Session, study: Study, settings: Settings) -> None:
    if study.state is StudyState.REPORTED:
        study.late_rounds = min(study.late_rounds + 1, 20)
    if study.state is not StudyState.HELD and (study.state, study.reason) != _UNDER_WAY:
        study.state, study.reason = _UNDER_WAY
    longest = max(settings.live_quiet_seconds, settings.quiet_seconds)
    live = study.origin is Origin.LIVE and not study.ended_at
    wait = longest if live else min(settings.quiet_seconds * 2**study.late_rounds, longest)
    at = now()
    times = {"last_capture_at": at, "report_due_at": at + timedelta(seconds=wait)}
    session.connection().execute(_CHANGE_STUDY, {"study": study.id, **times})
    for name, value in times.items():
        set_committed_value(study, name, value)


def reject(session: Session, study_uid: str, uid: str, reason: str) -> None:
    """Withdraw an instance that a rejection note names: now, or when it arrives."""
    study = session.scalar(_STUDY, {"uid": study_uid})
    named = [c for c in namesakes(session, uid) if study and c.study_id == study.id]
    if not named:
        waiting = upsert(session, Rejection).values(study_uid=study_uid, uid=uid, reason=reason)
        session.execute(waiting.on_conflict_do_nothing())
    elif named[0].status is not CaptureStatus.WITHDRAWN:
        # A later one with this UID is the corrected copy, which may overtake the note.
        holds.withdraw(session, named[0], reason)


def _hold(session: Session, study: Study, others: list[Capture], reason: str) -> None:
    study.state, study.reason = StudyState.HELD, reason
    studies.request_report(session, study)
    for other in others:
        # Either study may be the wrong one, so both wait.
        if other.study_id != study.id:
            elsewhere = studies.lock_study(session, other.study_id)
            holds.set_aside(session, other, CaptureStatus.HELD, reason)
            holds.review(session, elsewhere)


def _patient(session: Session, arrival: Arrival) -> Patient:
    key = {"issuer": arrival.issuer, "identifier": arrival.identifier}
    if arrival.identifier is None:
        return session.scalars(upsert(session, Patient).values(key).returning(Patient)).one()
    session.execute(upsert(session, Patient).values(key).on_conflict_do_nothing())
    return session.scalars(select(Patient).filter_by(**key)).one()
