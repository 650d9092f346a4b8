"""What each destination is still owed, and when to try again."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from service.settings import Destination, Settings
from service.store import jobs
from service.store.reports import REJECTION
from service.store.tables.base import now
from service.store.tables.reports import OPEN, Delivery, DeliveryState, Report, Result
from service.store.tables.work import JobKind


def first_due(session: Session, destination: str) -> Delivery | None:
    """The one that has waited longest. One that failed goes to the back, so it blocks no other."""
    due = select(Delivery).where(_open(destination), Delivery.due_at <= now())
    return session.scalar(due.order_by(Delivery.due_at, Delivery.id).limit(1))


def next_due_at(session: Session, destination: str) -> datetime | None:
    return session.scalar(select(func.min(Delivery.due_at)).where(_open(destination)))


def lock_delivery(session: Session, delivery_id: int) -> Delivery | None:
    """None if its patient has been erased."""
    return session.get(Delivery, delivery_id, with_for_update=True)


def owed_results(session: Session, delivery: Delivery, destination: Destination) -> list[Result]:
    """The results of the kinds that it wants, with a rejection note last."""
    kinds = {kind.value for kind in destination.results}
    if destination.reject_superseded and _holds_earlier_revision(session, delivery):
        kinds.add(REJECTION)
    owed = select(Result).where(Result.report_id == delivery.report_id, Result.kind.in_(kinds))
    return list(session.scalars(owed.order_by(Result.kind == REJECTION, Result.id)))


def retry_at(attempts: int, settings: Settings) -> datetime:
    """Half a second after the first attempt, then twice as long each time, up to the setting."""
    return now() + timedelta(seconds=min(settings.retry_seconds, 2 ** min(attempts - 2, 30)))


def close(delivery: Delivery, refusal: str | None) -> None:
    delivery.state = DeliveryState.REFUSED if refusal else DeliveryState.DELIVERED
    delivery.error, delivery.finished_at, delivery.transaction_uid = refusal, now(), None


def explain_wait(session: Session, destination: str, reason: str) -> None:
    """Tell all who wait for a destination why it is away."""
    waiting = (Delivery.destination == destination) & (Delivery.state == DeliveryState.PENDING)
    untold = select(Delivery.id).where(waiting, Delivery.error.is_distinct_from(reason))
    unlocked = Delivery.id.in_(untold.with_for_update(skip_locked=True))
    session.execute(update(Delivery).where(unlocked).values(error=reason))


def record_commitment(
    session: Session, transaction_uid: str, committed: Collection[str], settings: Settings
) -> None:
    """Whatever the destination didn't commit to is sent again."""
    asked = select(Delivery).filter_by(
        transaction_uid=transaction_uid, state=DeliveryState.AWAITING_COMMITMENT
    )
    if (delivery := session.scalar(asked.with_for_update())) is None:
        return
    kept = [uid for uid in delivery.stored if uid in committed]
    if lost := len(delivery.stored) - len(kept):
        delivery.state, delivery.stored = DeliveryState.PENDING, kept
        delivery.transaction_uid, delivery.due_at = None, retry_at(delivery.attempts, settings)
        delivery.error = f"{delivery.destination} didn't commit to {lost} of the results."
        jobs.request(session, JobKind.DELIVER, delivery.destination)
    else:
        close(delivery, delivery.error)


def _open(destination: str) -> ColumnElement[bool]:
    return (Delivery.destination == destination) & Delivery.state.in_(OPEN)


def _holds_earlier_revision(session: Session, delivery: Delivery) -> bool:
    earlier = (
        select(Delivery.stored)
        .join(Report)
        .where(Delivery.destination == delivery.destination)
        .where(Report.study_id == delivery.report.study_id)
        .where(Report.revision < delivery.report.revision)
    )
    return any(session.scalars(earlier))
