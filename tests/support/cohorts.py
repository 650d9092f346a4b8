"""Seeded streams of patients, put through the gate's own code as their results come in."""

import random
from datetime import date, timedelta

from service.clinical.gate import DAY, Case, Outcome, judge, right_calls_needed, walk
from service.settings import GateRules

START, RULES = date(2030, 1, 1), GateRules()
A_DAY = 4
"""Patients with a candidate."""


def day(patient):
    return START + timedelta(days=patient // A_DAY)


def case(patient, outcome, number=1):
    return Case(day(patient).toordinal() * DAY + patient % A_DAY, patient, number, outcome)


def cohort(seed, *spells):
    """A case for each patient. Each spell is a number of patients and their true NPV."""
    draw = random.Random(seed).random
    npvs = (npv for patients, npv in spells for _ in range(patients))
    return [case(n, Outcome.RIGHT if draw() < npv else Outcome.MISS) for n, npv in enumerate(npvs)]


def is_open(cases, rules=RULES):
    return judge(cases, [], day(cases[-1].patient), rules).open


def first_opening(cases):
    """After how many patients the gate first opens, if it is judged after each.

    It can't be open while there are too few right calls for rule 1, which saves most judgements.
    """
    for count, step in enumerate(walk(cases, RULES), 1):
        enough = step.right >= right_calls_needed(step.missed, RULES.npv, RULES.evidence)
        if enough and is_open(cases[:count]):
            return count
    return None


def trials_to_close(seed, before=300):
    """After a fall from 0.97 to 0.80. None if the gate wasn't open when it came."""
    cases = cohort(seed, (before, 0.97), (600, 0.8))
    if not is_open(cases[:before]):
        return None
    return next(n for n in range(1, 601) if not is_open(cases[: before + n]))


def opens_with_slow_misses(seed, meanwhile, days, patients=600, npv=0.85, rules=RULES):
    """Whether it ever opens, if a right call is reported at once and a miss only after `days`.

    Until then the miss is `meanwhile`: awaited, or unsettled where its row sits unmatched.
    """
    cases = cohort(seed, (patients, npv))
    known = []
    for count, new in enumerate(cases):
        known.append(new._replace(outcome=meanwhile) if new.outcome is Outcome.MISS else new)
        if (reported := count - days * A_DAY) >= 0:
            known[reported] = cases[reported]
        if count % A_DAY == A_DAY - 1 and is_open(known, rules):
            return True
    return False
