"""See where each gate stands, and enable or suspend the strategy. Nothing here opens a gate."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from models.findings import Light
from service.clinical.figures import Share, share
from service.clinical.gate import Gate, Outcome, Point
from service.errors import NotFoundError, UserError
from service.store import gates, site
from service.store.cases import (
    CaseSummary,
    FlaggedLesion,
    count_outcomes,
    count_overdue,
    flagged_lesions,
    is_overdue,
    list_cases,
)
from service.store.database import Store
from service.store.jars import count_waiting
from service.store.scores import ScoreFigures, score_figures
from service.store.tables.base import now
from service.store.tables.evidence import Call, StratumRow
from service.store.tables.studies import Edit

_SWITCHED_AT = "leave-switched-at"
EVIDENCE = tuple(outcome for outcome in Outcome if outcome is not Outcome.NONE)


@dataclass(frozen=True)
class StratumStatus:
    id: int
    weights: str
    current: bool
    """These are the weights in force."""
    processor: str
    light: Light
    gate: Gate
    outcomes: dict[Outcome, int]
    overdue: int
    """Candidates that owe a result, and that the gate no longer waits for."""
    npv: Share | None
    sensitivity: Share | None
    specificity: Share | None
    completeness: Share | None
    """The candidates that have pathology."""


@dataclass(frozen=True)
class Status:
    enabled: bool
    enabled_by: str | None
    since: datetime | None
    """When it was last enabled or suspended."""
    strata: list[StratumStatus]
    waiting_rows: int
    """Of pathology, for a person or for their examination."""


def status(store: Store) -> Status:
    with store.read() as session:
        by, since = gates.enabled_by(session), site.get(session, _SWITCHED_AT)
        weights = site.get(session, site.WEIGHTS)
        strata = [
            _status(session, store, stratum, weights in (None, stratum.weights))
            for stratum in session.scalars(select(StratumRow).order_by(StratumRow.id))
        ]
        waiting = count_waiting(session)
    strata.sort(key=lambda stratum: not stratum.current)
    return Status(bool(by), by, datetime.fromisoformat(since) if since else None, strata, waiting)


def malignancy_figures(store: Store) -> list[ScoreFigures]:
    with store.read() as session:
        return score_figures(session)


def history(store: Store, stratum_id: int) -> list[Point]:
    """The evidence as it grew, in at most 400 points."""
    with store.read() as session:
        return gates.history_of(session, _stratum(session, stratum_id), store.settings.gate)


def cases(
    store: Store,
    stratum_id: int,
    outcomes: Collection[Outcome] = EVIDENCE,
    offset: int = 0,
    limit: int | None = None,
    *,
    overdue: bool = False,
) -> list[CaseSummary]:
    """The newest first. `StratumStatus` has the totals."""
    which: ColumnElement[bool] = Call.outcome.in_(outcomes)
    if overdue:
        which &= is_overdue(store.settings.gate.wait_days)
    with store.read() as session:
        return list_cases(session, _stratum(session, stratum_id).id, which, offset, limit)


def to_recall(store: Store, stratum_id: int) -> tuple[date | None, list[FlaggedLesion]]:
    """For a closed gate: when its drift began, and the lesions that it has flagged since.

    A gate that closed with no drift, as after a corrected result, lists all that it flagged.
    """
    with store.read() as session:
        gate = gates.gate_of(session, _stratum(session, stratum_id), store.settings.gate)
        since = gate.drift_began if gate.drifted else None
        return since, [] if gate.open else flagged_lesions(session, stratum_id, since)


def enable(store: Store, who: str) -> None:
    """From now on audits are drawn, and candidates get the flag wherever a gate is open."""
    if not who.strip():
        raise UserError("Enabling diagnose-and-leave needs the name of the person who decides it.")
    _switch(store, who.strip(), who, "Enabled diagnose-and-leave.")


def suspend(store: Store, who: str) -> None:
    _switch(store, "", who, "Suspended diagnose-and-leave.")


def _switch(store: Store, enabled_by: str, who: str, what: str) -> None:
    with store.write() as session:
        site.secret(session, gates.AUDIT_KEY)
        site.put(session, gates.ENABLED_BY, enabled_by)
        site.put(session, _SWITCHED_AT, now().isoformat())
        session.add(Edit(who=who, what=what))


def _stratum(session: Session, stratum_id: int) -> StratumRow:
    if not (0 < stratum_id < 2**31 and (stratum := session.get(StratumRow, stratum_id))):
        raise NotFoundError(f"There is no stratum {stratum_id}.")
    return stratum


def _status(session: Session, store: Store, stratum: StratumRow, current: bool) -> StratumStatus:
    gate = gates.gate_of(session, stratum, store.settings.gate)
    n = count_outcomes(session, stratum.id)
    reported = n[Outcome.RIGHT] + n[Outcome.MISS] + n[Outcome.INADEQUATE]
    lacking = n[Outcome.AWAITED] + n[Outcome.NOT_RESECTED] + n[Outcome.UNSETTLED]
    return StratumStatus(
        stratum.id,
        stratum.weights,
        current,
        stratum.processor,
        stratum.light,
        gate,
        n,
        count_overdue(session, stratum.id, store.settings.gate.wait_days),
        npv=share(gate.lesions - gate.lesion_misses, gate.lesions),
        sensitivity=share(n[Outcome.CAUGHT], n[Outcome.CAUGHT] + n[Outcome.MISS]),
        specificity=share(n[Outcome.RIGHT], n[Outcome.RIGHT] + n[Outcome.FALSE_ALARM]),
        completeness=share(reported, reported + lacking),
    )
