"""Each stratum's gate, judged from the stored evidence, and the site's own switch."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import chain, repeat
from operator import add
from typing import Any, TypeVar

from sqlalchemy import Select, case, func, select
from sqlalchemy.orm import Session

from service.clinical.gate import (
    AUDIT_DAYS,
    AUDITS,
    MISSES,
    Case,
    Gate,
    Outcome,
    Point,
    days_ago,
    history,
    judge,
)
from service.settings import GateRules
from service.store import site
from service.store.tables.evidence import Call, StratumRow

ENABLED_BY = "leave-enabled-by"
"""The site value that names who enabled the strategy. It is empty while that is suspended."""
AUDIT_KEY = "audit-key"

_gates: dict[int, tuple[object, Gate]] = {}
_histories: dict[int, tuple[object, list[Point]]] = {}
T = TypeVar("T")


def enabled_by(session: Session) -> str | None:
    return site.get(session, ENABLED_BY) or None


def gate_of(session: Session, stratum: StratumRow, rules: GateRules) -> Gate:
    today = date.today()
    audits = _audits(session, stratum, today)
    return _remembered(_gates, session, stratum, rules, today, judge, audits)


def history_of(session: Session, stratum: StratumRow, rules: GateRules) -> list[Point]:
    return _remembered(_histories, session, stratum, rules, date.today(), history)


def _remembered(
    memory: dict[int, tuple[object, T]],
    session: Session,
    stratum: StratumRow,
    rules: GateRules,
    today: date,
    function: Callable[..., T],
    *arguments: object,
) -> T:
    """A pure function of all the stratum's cases, run again only when one of its inputs moves."""
    stamp = session.scalar(select(StratumRow.stamp).where(StratumRow.id == stratum.id))
    waiting = _first_awaited(session, stratum, days_ago(rules.wait_days, today))
    inputs, known = (stamp, waiting, arguments, today, rules), memory.get(stratum.id)
    if known is None or known[0] != inputs:
        cases = _results(session, stratum) + waiting
        known = memory[stratum.id] = (inputs, function(cases, *arguments, today, rules))
    return known[1]


def _results(session: Session, stratum: StratumRow) -> list[Case]:
    places = select(Call.at, Call.patient, Call.number).where(Call.stratum_id == stratum.id)
    right = plain_rows(session, places.where(Call.outcome == Outcome.RIGHT))
    # Last, and in one query: PostgreSQL shows each query what has been committed since the one
    # before, and a call that changes its outcome meanwhile mustn't slip between two of them.
    missed = session.execute(places.add_columns(Call.outcome).where(Call.outcome.in_(MISSES)))
    return list(map(Case._make, chain(map(add, right, repeat((Outcome.RIGHT,))), missed)))


def plain_rows(session: Session, query: Select[*tuple[Any, ...]]) -> Sequence[tuple[Any, ...]]:
    """Numbers straight from the driver, in a third of the time that 100,000 wrapped rows take."""
    with session.connection().execute(query) as result:
        return result.cursor.fetchall()


def _first_awaited(session: Session, stratum: StratumRow, since: int) -> list[Case]:
    """Of the candidates without a result, only this one decides which results count yet."""
    order = (Call.at, Call.patient, Call.number)
    awaited = select(*order, Call.outcome).where(
        Call.stratum_id == stratum.id,
        Call.outcome == Outcome.AWAITED,
        Call.at >= since,
    )
    return [Case(*row) for row in session.execute(awaited.order_by(*order).limit(1))]


def _audits(session: Session, stratum: StratumRow, today: date) -> list[bool]:
    came_back = Call.outcome.in_((Outcome.RIGHT, Outcome.MISS, Outcome.INADEQUATE))
    latest = (
        select(func.max(case((came_back, 1), else_=0)))
        .where(Call.stratum_id == stratum.id, Call.audit, Call.at < days_ago(AUDIT_DAYS, today))
        .where(Call.outcome != Outcome.NONE)
        .group_by(Call.at, Call.patient)
        .order_by(Call.at.desc(), Call.patient.desc())
        .limit(AUDITS)
    )
    return [bool(has_result) for has_result in session.scalars(latest)][::-1]
