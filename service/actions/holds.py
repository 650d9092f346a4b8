"""Settle a held study: say whose it is, and which of its captures belong in it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.dicom.header import Header, HeaderError, read_header
from service.dicom.intake import same_picture
from service.errors import NotFoundError, UserError
from service.store import holds, studies
from service.store.database import Store
from service.store.tables.studies import Capture, CaptureStatus, Study


@dataclass(frozen=True)
class HeldCapture:
    """A held capture, with the patient that its own header names."""

    id: int
    uid: str
    number: int | None
    reason: str
    patient_name: str
    patient_id: str | None
    issuer: str
    birth_date: date | None
    other_patient: bool


def held_captures(store: Store, study_id: int) -> list[HeldCapture]:
    with store.read() as session:
        found = []
        for capture in _captures(session, study_id, CaptureStatus.HELD):
            header = _header(store, capture)
            identity = header.identity() if header else {}
            found.append(
                HeldCapture(
                    id=capture.id,
                    uid=capture.uid,
                    number=capture.number,
                    reason=capture.reason or "",
                    patient_name=identity.get("patient_name", ""),
                    patient_id=capture.patient.identifier,
                    issuer=capture.patient.issuer,
                    birth_date=identity.get("birth_date"),
                    other_patient=capture.patient_id != capture.study.patient_id,
                )
            )
        return found


def withdraw_captures(store: Store, study_id: int, capture_ids: Collection[int], who: str) -> None:
    """These captures don't belong in the study. They are kept, and count nowhere."""
    with store.write() as session:
        study = studies.lock_study(session, study_id)
        for capture in _named(session, study, capture_ids):
            holds.withdraw(session, capture, f"Withdrawn by {who}.")
        studies.record_edit(session, study, who, f"Withdrew captures {_list(capture_ids)}.")


def keep_captures(store: Store, study_id: int, capture_ids: Collection[int], who: str) -> None:
    """These captures do belong to the study and its patient. Others of their UIDs are withdrawn."""
    with store.write() as session:
        study = studies.lock_study(session, study_id)
        named = _named(session, study, capture_ids)
        if len({capture.uid for capture in named}) < len(named):
            raise UserError("Two of these captures have one UID. Keep only one of them.")
        for capture in named:
            if capture.status is CaptureStatus.WITHDRAWN:
                capture.status = CaptureStatus.HELD
            capture.patient_id = study.patient_id
            for twin in holds.twins(session, capture):
                holds.set_aside(session, twin, CaptureStatus.WITHDRAWN, f"Replaced by {who}.")
            holds.review_around(session, capture)
        studies.record_edit(session, study, who, f"Kept captures {_list(capture_ids)}.")


def reassign_study(store: Store, study_id: int, capture_id: int, who: str) -> None:
    """The study is of the patient that this held capture names, as after a PACS's correction.

    A capture that came again under that patient keeps its findings. One that names only the former
    patient is held in its turn, to be kept or withdrawn.
    """
    with store.read() as session:
        [model] = _named(session, session.get(Study, study_id), [capture_id])
        header = _header(store, model)
        if model.status is not CaptureStatus.HELD or header is None:
            raise UserError(f"Capture {capture_id} must be held, and its file kept, to go by it.")
        corrections = {
            twin.id: copy.id
            for copy in _captures(session, study_id, CaptureStatus.HELD)
            if copy.patient_id == model.patient_id
            for twin in holds.twins(session, copy)
            if twin.study_id == study_id
            and twin.patient_id != model.patient_id
            and same_picture(store, twin, copy)
        }

    with store.write() as session:
        study = studies.lock_study(session, study_id)
        study.patient_id = model.patient_id
        for name, value in header.identity().items():
            setattr(study, name, value)
        study.examined_at, study.age_years = header.examined_at, header.age_years
        study.history = "\n".join(header.history)
        for first_id, copy_id in corrections.items():
            first, copy = session.get_one(Capture, first_id), session.get_one(Capture, copy_id)
            first.patient_id, copy.patient_id = copy.patient_id, first.patient_id
            first.path, copy.path = copy.path, first.path
            holds.set_aside(session, copy, CaptureStatus.WITHDRAWN, "Replaced by a corrected copy.")
        for capture in session.scalars(select(Capture).filter_by(study_id=study_id)).all():
            if capture.patient_id != study.patient_id and capture.status != CaptureStatus.WITHDRAWN:
                holds.set_aside(session, capture, CaptureStatus.HELD, "")
        holds.review(session, study)
        studies.record_edit(session, study, who, "Reassigned the study to another patient.")


def _captures(session: Session, study_id: int, status: CaptureStatus) -> list[Capture]:
    found = select(Capture).filter_by(study_id=study_id, status=status).order_by(Capture.id)
    return list(session.scalars(found))


def _named(session: Session, study: Study | None, ids: Collection[int]) -> list[Capture]:
    own = {capture.id: capture for capture in study.captures} if study else {}
    if not ids:
        raise UserError("No capture was named.")
    if unknown := set(ids) - set(own):
        raise NotFoundError(f"This study has no capture {_list(unknown)}.")
    return [own[capture_id] for capture_id in sorted(set(ids))]


def _header(store: Store, capture: Capture) -> Header | None:
    try:
        return read_header(store.spool.path(capture.path)) if capture.path else None
    except HeaderError:
        return None


def _list(ids: Collection[int]) -> str:
    return ", ".join(map(str, sorted(ids)))
