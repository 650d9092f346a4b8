"""The gate: a pure function of one stratum's evidence, in examination order, and of the date."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from service.clinical.leave import Criterion
from service.clinical.terms import State
from service.settings import GateRules

DAY = 86_400
RECENT_DAYS = 365
AUDITS, AUDIT_DAYS = 20, 30
# The log-likelihood ratios of an NPV of 0.85 against 0.95.
_AFTER_MISS, _AFTER_RIGHT = math.log(0.15 / 0.05), math.log(0.85 / 0.95)
_OVERWHELMING = 1e12


class Outcome(StrEnum):
    """How a call turned out."""

    NONE = "none"
    """It is no evidence."""
    AWAITED = "awaited"
    NOT_RESECTED = "not-resected"
    INADEQUATE = "inadequate"
    RIGHT = "right"
    MISS = "miss"
    UNSETTLED = "unsettled"
    """A row that waits for a person could be its miss."""
    CAUGHT = "caught"
    """Called neoplastic, and so it was."""
    FALSE_ALARM = "false-alarm"


MISSES = (Outcome.MISS, Outcome.UNSETTLED)
RESULTS = (Outcome.RIGHT, *MISSES)


class Case(NamedTuple):
    """A candidate. Cases sort into examination order."""

    at: int
    patient: int
    number: int
    outcome: Outcome


class Step(NamedTuple):
    """Where the proof stood after one trial."""

    at: int
    outcome: Outcome
    right: int
    missed: int
    cusum: float
    drift_began: int | None
    """When the CUSUM last left 0, unless it has come back or the proof has been made anew."""
    drifted: bool
    """The CUSUM has discarded trials, and rule 1 hasn't been met since."""


@dataclass(frozen=True)
class Point:
    """One point in the plot of a gate's history."""

    day: date
    patients: int
    evidence: float
    cusum: float
    miss: bool
    """There was one since the point before."""


@dataclass(frozen=True)
class Gate:
    rules: tuple[Criterion, ...]
    patients: int
    """The trials that count."""
    misses: int
    """Among those trials, with the unsettled rows that could be misses."""
    discarded: int
    """Trials from before a drift."""
    lesions: int
    """All candidates whose result counts."""
    lesion_misses: int
    held_back: int
    """Right calls that wait for an earlier candidate's result."""
    evidence: float
    cusum: float
    drifted: bool
    drift_began: date | None
    patients_needed: int
    """Further patients, if every call is right."""

    @property
    def open(self) -> bool:
        return all(rule.state is State.MET for rule in self.rules)

    @property
    def npv(self) -> float | None:
        return 1 - self.lesion_misses / self.lesions if self.lesions else None

    @property
    def why(self) -> str:
        unmet = (rule.reason for rule in self.rules if rule.state is not State.MET)
        return " ".join(unmet) or "All five rules hold."

    def summary(self) -> dict[str, object]:
        """As JSON. A report keeps this as the evidence that it relied on."""
        figures = {name: value for name, value in vars(self).items() if name != "rules"}
        began = self.drift_began and self.drift_began.isoformat()
        return {
            "open": self.open,
            "why": self.why,
            "npv": self.npv,
            **figures,
            "drift_began": began,
        }


def seconds(time: datetime) -> int:
    return time.toordinal() * DAY + time.hour * 3600 + time.minute * 60 + time.second


def day_of(at: int) -> date:
    return date.fromordinal(at // DAY)


def days_ago(days: int, today: date) -> int:
    """An examination before this time is over so many days old."""
    return (today.toordinal() - days) * DAY


def evidence_ratio(right: int, missed: int, npv: float) -> float:
    """The likelihood averaged over every NPV above `npv`, against that at `npv`. Capped at 1e12.

    Integrating by parts turns the integral into a sum of `right + 1` positive terms.
    """
    total = term = 1 / (missed + 1)
    for step in range(right):
        term *= (right - step) / (missed + 2 + step) * (1 - npv) / npv
        total += term
        if total >= _OVERWHELMING or term < total * 1e-15:
            break
    return min(total, _OVERWHELMING)


@lru_cache(maxsize=4096)
def right_calls_needed(missed: int, npv: float, evidence: float) -> int:
    def proved(right: int) -> bool:
        return evidence_ratio(right, missed, npv) >= min(evidence, _OVERWHELMING)

    enough = 64
    while not proved(enough):
        enough *= 2
    return bisect_left(range(enough), True, key=proved)


def usable(cases: Iterable[Case], today: date, rules: GateRules) -> tuple[list[Case], int]:
    """The results that count, in order, and the number of right calls held back.

    Hard cases are reported late, so a right call waits for the results before it. A miss doesn't.
    """
    counted, held_back, waiting, overdue = [], 0, False, days_ago(rules.wait_days, today)
    for case in sorted(cases):
        if case.outcome is Outcome.RIGHT and waiting:
            held_back += 1
        elif case.outcome in RESULTS:
            counted.append(case)
        elif case.outcome is Outcome.AWAITED and case.at >= overdue:
            waiting = True
    return counted, held_back


def trials(results: Iterable[Case]) -> list[Case]:
    """Each patient's first result, since one patient's polyps aren't independent."""
    first: dict[int, Case] = {}
    for case in results:
        first.setdefault(case.patient, case)
    return list(first.values())


def walk(cases: Iterable[Case], rules: GateRules) -> Iterator[Step]:
    """Rules 1 and 3, trial by trial."""
    right = missed = kept_right = kept_missed = needed = 0
    cusum, watching, drifted = 0.0, False, False
    began: int | None = None
    for at, _, _, outcome in cases:
        hit = outcome is Outcome.RIGHT
        right, missed = right + hit, missed + (not hit)
        if watching:
            if not cusum:
                kept_right, kept_missed, began = 0, 0, at
            kept_right, kept_missed = kept_right + hit, kept_missed + (not hit)
            if outcome is not Outcome.UNSETTLED:
                cusum = max(0.0, cusum + (_AFTER_RIGHT if hit else _AFTER_MISS))
            if not cusum:
                began = None
            elif cusum >= rules.drift:
                # The misses stay. Dropping them too would hand out fresh tries.
                right, missed, needed = kept_right, kept_missed, 0
                cusum, watching, drifted = 0.0, False, True
        # More misses only raise the bar, so it needn't be worked out until the old one is reached.
        elif right >= needed:
            needed = right_calls_needed(missed, rules.npv, rules.evidence)
            if right >= needed:
                watching, drifted, began = True, False, None
        yield Step(at, outcome, right, missed, cusum, began, drifted)


def judge(cases: Iterable[Case], audits: Sequence[bool], today: date, rules: GateRules) -> Gate:
    """`audits` says of each audit over 30 days old, oldest first, whether it has a result."""
    results, held_back = usable(cases, today, rules)
    patients = trials(results)
    [last] = deque(walk(patients, rules), 1) or [Step(0, Outcome.NONE, 0, 0, 0.0, None, False)]
    discarded = len(patients) - last.right - last.missed
    lesion_misses = sum(case.outcome is not Outcome.RIGHT for case in results)
    year_ago = days_ago(RECENT_DAYS, today)
    recent = len(patients) - bisect_left(patients, year_ago, discarded, key=lambda case: case.at)
    lacking = sum(not has_result for has_result in audits[-AUDITS:])

    evidence = evidence_ratio(last.right, last.missed, rules.npv)
    for_proof = right_calls_needed(last.missed, rules.npv, rules.evidence) - last.right
    # Rounded, so that 9 of 10 is 0.9 in binary arithmetic too.
    for_npv = math.ceil(round(lesion_misses / (1 - rules.npv), 6)) - len(results)
    for_recency = rules.recent_trials - recent
    shown = "over 1,000" if evidence > 1000 else f"{math.floor(evidence * 10) / 10:g}"
    began = None if last.drift_began is None else day_of(last.drift_began)
    return Gate(
        rules=(
            _rule(
                "Proof",
                for_proof <= 0,
                f"{last.right} of {last.right + last.missed} patients had a right call. The proof "
                f"of an NPV over {rules.npv * 100:g}% has a strength of {shown}, "
                f"and needs {rules.evidence:g}.",
            ),
            _rule(
                "NPV",
                bool(results) and for_npv <= 0,
                f"{len(results) - lesion_misses} of {len(results)} polyps with pathology were "
                f"called right, where {rules.npv * 100:g}% are needed.",
            ),
            _rule(
                "No drift",
                not last.drifted,
                f"Misses have been too frequent since {began}, so earlier trials no longer count."
                if last.drifted
                else f"The CUSUM of misses is {last.cusum:.1f}. The limit is {rules.drift:g}.",
            ),
            _rule(
                "Recent",
                for_recency <= 0,
                f"Patients in the last year: {recent}, where {rules.recent_trials} are needed.",
            ),
            _rule(
                "Audits",
                lacking <= rules.audits_missing,
                f"Audits without a result: {lacking} of the last {len(audits[-AUDITS:])} due, "
                f"where the limit is {rules.audits_missing}.",
            ),
        ),
        patients=last.right + last.missed,
        misses=last.missed,
        discarded=discarded,
        lesions=len(results),
        lesion_misses=lesion_misses,
        held_back=held_back,
        evidence=evidence,
        cusum=last.cusum,
        drifted=last.drifted,
        drift_began=began,
        patients_needed=max(0, for_proof, for_npv, for_recency),
    )


def history(cases: Iterable[Case], today: date, rules: GateRules, most: int = 400) -> list[Point]:
    steps = list(walk(trials(usable(cases, today, rules)[0]), rules))
    stride, points = 1 + len(steps) // most, []
    for start in range(0, len(steps), stride):
        *_, last = span = steps[start : start + stride]
        evidence = evidence_ratio(last.right, last.missed, rules.npv)
        miss = any(step.outcome is not Outcome.RIGHT for step in span)
        points.append(Point(day_of(last.at), start + len(span), evidence, last.cusum, miss))
    return points


def _rule(name: str, holds: bool, reason: str) -> Criterion:
    return Criterion(name, State.MET if holds else State.NOT_MET, reason)
