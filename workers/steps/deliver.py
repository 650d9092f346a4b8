"""Sends a destination the results that it is owed, for as long as that takes."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from pydicom.errors import InvalidDicomError
from pydicom.uid import generate_uid

from service.dicom.commitment import request_commitment
from service.dicom.outgoing import Fate, Outcome, Outgoing
from service.dicom.send import send
from service.errors import UserError
from service.settings import Destination
from service.store import deliveries, jobs
from service.store.database import Store
from service.store.tables.base import now
from service.store.tables.reports import OPEN, Delivery, DeliveryState, Result
from service.store.tables.work import Job
from workers.steps.leases import renewing
from workers.steps.recheck import still_stands

log = logging.getLogger(__name__)

PATIENCE = 5
"""Attempts, before an error that may be lasting counts as a refusal."""
COMMITMENT_WAIT = 10
"""In units of `retry_seconds`. With no answer by then, commitment is asked for again."""
_GONE = Outcome(Fate.REFUSED, "A result is no longer in the spool. Retry the study to rebuild it.")


def deliver(store: Store, job: Job) -> None:
    """Make one attempt at one delivery, and come back when the next is due."""
    name, not_before = job.subject, now()
    [destination] = (d for d in store.settings.destinations if d.name == name)
    with store.read() as session:
        delivery = deliveries.first_due(session, name)
    if delivery:
        not_before = _attempt(store, job, destination, delivery)
    with store.write() as session:
        if due_at := deliveries.next_due_at(session, name):
            jobs.again(session, job, max(due_at, not_before))
        else:
            jobs.finish(session, [job])


def _attempt(store: Store, job: Job, destination: Destination, due: Delivery) -> datetime:
    """Returns the earliest time at which to call this destination again."""
    with store.write() as session:
        delivery = deliveries.lock_delivery(session, due.id)
        if delivery is None or delivery.state is not due.state:
            return now()
        # Counted and put back first, so that one that kills its worker doesn't block the rest.
        delivery.attempts += 1
        delivery.due_at = deliveries.retry_at(delivery.attempts, store.settings)
        owed = deliveries.owed_results(session, delivery, destination)
        jobs.renew(session, job, _lease_seconds(store))
    # Only now: a newer revision either finds this one begun, or is found here.
    if not still_stands(store, due.report_id):
        return now()
    try:
        progress = renewing(store, [job], _lease_seconds(store))
        unsent = [result for result in owed if result.uid not in delivery.stored]
        outcomes = _send(store, destination, unsent, progress)
        if transaction := _record(store, job, destination, delivery, outcomes):
            taken = {r.uid: r.sop_class for r in owed if r.uid in transaction.stored}
            _ask_commitment(store, destination, transaction, taken)
    except UserError as away:
        log.warning("Delivery %d waits: %s", delivery.id, away)
        with store.write() as session:
            if waiting := deliveries.lock_delivery(session, delivery.id):
                _postpone(store, waiting, str(away))
            deliveries.explain_wait(session, destination.name, str(away))
        return deliveries.retry_at(delivery.attempts, store.settings)
    return now()


def _send(
    store: Store, destination: Destination, results: Sequence[Result], progress: Callable[[], None]
) -> dict[str, Outcome]:
    files, outcomes = [], {}
    for result in results:
        try:
            files.append(Outgoing.read(store.spool.path(result.path or "gone")))
        except (FileNotFoundError, InvalidDicomError):
            outcomes[result.uid] = _GONE
    return outcomes | (send(destination, files, store.settings, progress) if files else {})


def _record(
    store: Store, job: Job, destination: Destination, begun: Delivery, outcomes: dict[str, Outcome]
) -> Delivery | None:
    """Store what became of the files. Returns the delivery if commitment is to be asked for."""
    with store.write() as session:
        delivery = deliveries.lock_delivery(session, begun.id)
        jobs.renew(session, job, _lease_seconds(store))
        if delivery is None:
            return None
        stored = [uid for uid, outcome in outcomes.items() if outcome.fate is Fate.STORED]
        delivery.stored = [*delivery.stored, *stored]
        # Meanwhile it may have been superseded, or a late answer may have told of a loss.
        if delivery.state is not begun.state:
            return None
        problems = " ".join(dict.fromkeys(o.message for o in outcomes.values() if o.message))
        fates = {outcome.fate for outcome in outcomes.values()}
        lasting = delivery.attempts >= PATIENCE and problems == delivery.error
        log.log(
            logging.WARNING if problems else logging.INFO,
            "Delivery %d: %s stored %d of %d results. %s",
            *(delivery.id, destination.name, len(stored), len(outcomes), problems),
        )
        if Fate.LATER in fates or (Fate.FAILED in fates and not lasting):
            _postpone(store, delivery, problems)
        elif destination.commitment and delivery.stored:
            # Stored before it is asked, since the answer may come to our port at once.
            delivery.state, delivery.error = DeliveryState.AWAITING_COMMITMENT, problems or None
            delivery.transaction_uid = delivery.transaction_uid or generate_uid(None)
            wait = COMMITMENT_WAIT * store.settings.retry_seconds
            delivery.due_at = now() + timedelta(seconds=wait)
            return delivery
        else:
            deliveries.close(delivery, problems or None)
    return None


def _ask_commitment(
    store: Store, destination: Destination, asked: Delivery, classes: dict[str, str]
) -> None:
    problem = request_commitment(store, destination, asked.transaction_uid or "", classes)
    if problem is None:
        return
    log.warning("Delivery %d: %s", asked.id, problem.message)
    with store.write() as session:
        delivery = deliveries.lock_delivery(session, asked.id)
        if delivery and delivery.state is DeliveryState.AWAITING_COMMITMENT:
            if problem.fate is Fate.REFUSED:
                deliveries.close(delivery, " ".join(filter(None, (asked.error, problem.message))))
            else:
                _postpone(store, delivery, problem.message)


def _postpone(store: Store, delivery: Delivery, reason: str | None) -> None:
    if delivery.state in OPEN:
        delivery.state, delivery.error = DeliveryState.PENDING, reason
        delivery.due_at = deliveries.retry_at(delivery.attempts, store.settings)


def _lease_seconds(store: Store) -> float:
    """Waiting on a silent peer is no fault of the worker's: to connect, associate and send."""
    return store.settings.lease_seconds + 4 * store.settings.peer_timeout_seconds
