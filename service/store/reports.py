"""Keep a study's revisions, and queue them for their destinations."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from service.settings import Destination, Settings
from service.store import jobs
from service.store.tables.base import now
from service.store.tables.reports import OPEN, Delivery, DeliveryState, Report, Result
from service.store.tables.studies import Study
from service.store.tables.work import JobKind

REJECTION = "rejection"


def revisions(session: Session, study_id: int, most: int | None = None) -> Sequence[Report]:
    """A study's reports, the latest first."""
    latest_first = select(Report).filter_by(study_id=study_id).order_by(Report.revision.desc())
    return session.scalars(latest_first.limit(most)).all()


def destinations(study: Study, settings: Settings) -> Sequence[Destination]:
    return () if study.shadow or settings.shadow else settings.destinations


def to_reject(session: Session, study_id: int, to: Sequence[Destination]) -> list[Result]:
    """The results that destinations which want rejection notes hold, and have had no note for."""
    results = []
    for name in (destination.name for destination in to if destination.reject_superseded):
        for report in revisions(session, study_id):
            uids = {uid for d in report.deliveries if d.destination == name for uid in d.stored}
            held = [result for result in report.results if result.uid in uids]
            results += [result for result in held if result.kind != REJECTION]
            if any(result.kind == REJECTION for result in held):
                break
    return list(dict.fromkeys(results))


def supersede(session: Session, study_id: int, up_to: int | None = None) -> None:
    """Send none of what is still waiting to go out for a study, or for its earlier revisions."""
    stale = select(Report.id).filter_by(study_id=study_id)
    if up_to is not None:
        stale = stale.where(Report.revision <= up_to)
    session.execute(
        update(Delivery)
        .where(Delivery.report_id.in_(stale), Delivery.state.in_(OPEN))
        .values(state=DeliveryState.SUPERSEDED, finished_at=now())
    )


def queue(session: Session, report: Report, to: Sequence[Destination]) -> None:
    """Have a study's latest report sent wherever it hasn't gone yet."""
    known = {delivery.destination: delivery for delivery in report.deliveries}
    for destination in sorted(to, key=lambda destination: destination.name):
        delivery = known.get(destination.name)
        if delivery is None:
            report.deliveries.append(Delivery(destination=destination.name))
        elif delivery.state is DeliveryState.SUPERSEDED:
            delivery.state, delivery.attempts = DeliveryState.PENDING, 0
            delivery.due_at, delivery.finished_at = now(), None
        else:
            continue
        jobs.request(session, JobKind.DELIVER, destination.name)


def stranded(session: Session, settings: Settings) -> list[int]:
    """The studies with a report that waits for a destination which the settings no longer name."""
    waiting = (
        select(Report.study_id)
        .join(Delivery)
        .where(Delivery.state.in_(OPEN))
        .where(Delivery.destination.not_in([d.name for d in settings.destinations]))
    )
    return list(session.scalars(waiting.distinct()))
