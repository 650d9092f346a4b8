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
"""The kind of result that withdraws earlier revisions. No destination lists it as a kind."""


def revisions(session: Session, study_id: int, most: int | None = None) -> Sequence[Report]:
    """A study's reports, the latest first."""
    latest_first = select(Report).filter_by(study_id=study_id).order_by(Report.revision.desc())
    return session.scalars(latest_first.limit(most)).all()


def destinations(study: Study, settings: Settings) -> Sequence[Destination]:
    return () if study.shadow or settings.shadow else settings.destinations


def to_reject(session: Session, study_id: int, to: Sequence[Destination]) -> list[Result]:
    """The results that destinations which want rejection notes may hold, and had no note for."""
    results = []
    for destination in (destination for destination in to if destination.reject_superseded):
        for report in revisions(session, study_id):
            held = _may_hold(destination, report)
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
    """The studies with a report that waits for a destination which no longer gets any of it."""
    waiting = select(Report.study_id).join(Delivery).where(Delivery.state.in_(OPEN))
    for destination in () if settings.shadow else settings.destinations:
        wanted = Report.results.any(Result.kind.in_([kind.value for kind in destination.results]))
        waiting = waiting.where(~((Delivery.destination == destination.name) & wanted))
    return list(session.scalars(waiting.distinct()))


def _may_hold(destination: Destination, report: Report) -> list[Result]:
    """What it took, and all of a delivery that was begun: that may be on the wire right now."""
    delivery = next((d for d in report.deliveries if d.destination == destination.name), None)
    if delivery is None:
        return []
    unsettled = delivery.state in (DeliveryState.PENDING, DeliveryState.SUPERSEDED)
    kinds = destination.results if unsettled and delivery.attempts else frozenset()
    return [r for r in report.results if r.uid in delivery.stored or r.kind in kinds]
