"""Say in plain sentences how far a study has got, and what it waits for."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from service.settings import Settings
from service.store import reports
from service.store.tables.base import now
from service.store.tables.reports import Delivery, DeliveryState
from service.store.tables.studies import Capture, CaptureStatus, Study, StudyState
from service.store.tables.work import Queue, Worker
from service.store.workers import SILENCE

_DELIVERY = {
    DeliveryState.PENDING: "is waiting to go to",
    DeliveryState.AWAITING_COMMITMENT: "awaits storage commitment from",
    DeliveryState.DELIVERED: "was delivered to",
    DeliveryState.REFUSED: "was refused, in part or whole, by",
    DeliveryState.SUPERSEDED: "was held back from",
}


def standing(session: Session, study: Study, settings: Settings) -> list[str]:
    """The study's state first, then what became of its latest revision."""
    sentences = [_state(session, study)]
    for latest in reports.revisions(session, study.id, 1):
        sentences += [_delivery(latest.revision, delivery) for delivery in latest.deliveries]
        if study.shadow or settings.shadow:
            sentences.append("It is backfilled or in shadow, so nothing of it is sent.")
        elif not latest.deliveries:
            sentences.append("No destination was set. Set one, then run `colosight study retry`.")
    return sentences


def _state(session: Session, study: Study) -> str:
    match study.state:
        case StudyState.HELD:
            return f"Held. {study.reason} Settle it with `study withdraw`, `keep` or `reassign`."
        case StudyState.FAILED:
            return f"{study.reason} See the log for study {study.id}, then run `study retry`."
        case StudyState.IGNORED:
            return study.reason or "It holds no colonoscopy."
        case StudyState.REPORTED:
            return "Reported."
    pending = session.scalar(
        select(func.count()).where(
            Capture.study_id == study.id, Capture.status == CaptureStatus.PENDING
        )
    )
    alive = session.scalars(select(Worker.queues).where(Worker.seen_at > now() - SILENCE))
    served = {queue for queues in alive for queue in queues}
    if pending:
        idle = " No analysis worker is running." if Queue.ANALYSIS not in served else ""
        return f"Captures waiting for analysis: {pending}.{idle}"
    if Queue.REPORTS not in served:
        return "Its report will be made when `colosight serve` is running."
    if study.report_due_at > now():
        return f"Waiting for more captures until {study.report_due_at.astimezone():%H:%M:%S}."
    return "Its report is being made."


def _delivery(revision: int, delivery: Delivery) -> str:
    sentence = f"Revision {revision} {_DELIVERY[delivery.state]} {delivery.destination}."
    return f"{sentence} {delivery.error or ''}".strip()
