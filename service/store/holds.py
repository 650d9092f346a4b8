"""Keep a study from being reported while it is in doubt whose captures it has."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.store import frames, studies
from service.store.tables.studies import Capture, CaptureStatus, Study, StudyState


def twins(session: Session, capture: Capture) -> list[Capture]:
    """The other captures that claim its UID."""
    others = select(Capture).where(
        Capture.uid == capture.uid,
        Capture.id != capture.id,
        Capture.status != CaptureStatus.WITHDRAWN,
    )
    return list(session.scalars(others.order_by(Capture.id)))


def set_aside(session: Session, capture: Capture, status: CaptureStatus, reason: str) -> None:
    """Hold or withdraw a capture. Its file and findings stay, and no longer count."""
    capture.status, capture.reason = status, reason
    studies.cancel_analysis(session, capture)


def withdraw(session: Session, capture: Capture, reason: str) -> None:
    set_aside(session, capture, CaptureStatus.WITHDRAWN, reason)
    review_around(session, capture)


def review_around(session: Session, capture: Capture) -> None:
    """Review a capture's study, and any other that its UID has turned up in."""
    named = select(Capture.study_id).where(Capture.uid == capture.uid)
    for study_id in sorted(set(session.scalars(named))):
        review(session, studies.lock_study(session, study_id))


def review(session: Session, study: Study) -> None:
    """Release the held captures that are no longer in doubt, then hold or report the study."""
    held = select(Capture).filter_by(study_id=study.id, status=CaptureStatus.HELD)
    reasons = []
    for capture in session.scalars(held.order_by(Capture.id)).all():
        capture.reason = doubt(study, capture, twins(session, capture))
        if capture.reason:
            reasons.append(capture.reason)
        else:
            reinstate(session, study, capture)
    if reasons:
        study.state, study.reason = StudyState.HELD, reasons[0]
    elif study.state is StudyState.HELD:
        study.state = StudyState.ANALYSING
    studies.request_report(session, study)


def doubt(study: Study, capture: Capture, others: list[Capture]) -> str | None:
    """Why a capture must wait for a person, given the others that claim its UID."""
    if capture.patient_id != study.patient_id:
        return "A capture names another patient than the study's."
    if any(other.study_id != study.id for other in others):
        return "A capture was also sent as part of another study."
    if others:
        return "Two different captures have the same UID."
    return None


def reinstate(session: Session, study: Study, capture: Capture) -> None:
    """Let a capture count again, with the outcome that it had, or else have it analysed."""
    if capture.frames and not capture.clip:
        frames.settle(session, capture, capture.frames)
    elif not capture.colonoscopy:
        capture.status, capture.reason = CaptureStatus.SKIPPED, "not part of the colonoscopy"
    elif capture.path is None:
        capture.status, capture.reason = CaptureStatus.FAILED, "its pixels weren't kept"
    else:
        studies.analyse_afresh(session, study, capture)
