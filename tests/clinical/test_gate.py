from datetime import timedelta
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from service.clinical.gate import Outcome, evidence_ratio, history, judge
from service.clinical.terms import State
from service.settings import GateRules
from tests.support import cohorts
from tests.support.cohorts import RULES, case, day

RIGHT, MISS, AWAITED, UNSETTLED = Outcome.RIGHT, Outcome.MISS, Outcome.AWAITED, Outcome.UNSETTLED


def cases(*runs):
    outcomes = [outcome for count, outcome in runs for _ in range(count)]
    return [case(patient, outcome) for patient, outcome in enumerate(outcomes)]


def gate(found, days_later=0, audits=(), rules=RULES):
    return judge(found, audits, day(max(c.patient for c in found)) + timedelta(days_later), rules)


def unmet(found):
    return [rule.name for rule in found.rules if rule.state is not State.MET]


@pytest.mark.parametrize(
    ("misses", "patients"), [(0, 43), (1, 66), (2, 85), (3, 103), (5, 137), (10, 212)]
)
def test_gate_opens_at_the_known_patient_counts(misses, patients):
    short = gate(cases((misses, MISS), (patients - misses - 1, RIGHT)))
    assert (unmet(short), short.patients_needed) == (["Proof"], 1)
    assert gate(cases((misses, MISS), (patients - misses, RIGHT))).open


def test_papers_31_of_34_leaves_it_closed():
    found = gate(cases((31, RIGHT), (3, MISS)))
    assert found.npv == pytest.approx(0.912, abs=5e-4)
    assert (found.open, found.patients_needed) == (False, 103 - 34)


@given(st.integers(0, 200), st.integers(0, 30), st.sampled_from([0.9, 0.95]))
def test_evidence_equals_its_integral(right, missed, npv):
    area, _ = quad(lambda p: (p / npv) ** right * ((1 - p) / (1 - npv)) ** missed, npv, 1)
    assert evidence_ratio(right, missed, npv) == pytest.approx(area / (1 - npv), rel=1e-6)


def test_a_patient_is_one_trial_but_all_their_misses_count_in_the_npv():
    many = [case(0, RIGHT, number) for number in range(1, 60)]
    assert (gate(many).patients, gate(many).open) == (1, False)
    second_polyps = [case(patient, MISS, 2) for patient in range(6)]
    assert unmet(gate(cases((53, RIGHT)) + second_polyps)) == ["NPV"]
    assert gate(cases((54, RIGHT)) + second_polyps).open


def test_right_calls_wait_30_days_for_an_earlier_result_and_misses_dont():
    found = cases((1, AWAITED), (70, RIGHT), (1, MISS))
    waited = (day(71) - day(0)).days
    held = gate(found, 30 - waited)
    assert (held.patients, held.misses, held.held_back) == (1, 1, 70)
    assert gate(found, 31 - waited).patients == 71
    for outcome in (Outcome.NOT_RESECTED, Outcome.INADEQUATE):
        assert gate(cases((1, outcome), (43, RIGHT))).patients == 43


def test_unsettled_rows_count_against_the_proof_and_not_as_drift():
    assert unmet(gate(cases((43, RIGHT), (1, UNSETTLED)))) == ["Proof"]
    assert gate(cases((400, RIGHT), (4, UNSETTLED))).open


def test_drift_discards_the_old_trials_and_keeps_its_misses():
    assert gate(cases((400, RIGHT), (3, MISS))).open
    drifted = gate(cases((400, RIGHT), (4, MISS)))
    assert (drifted.patients, drifted.misses, drifted.discarded) == (4, 4, 400)
    assert (drifted.drift_began, "No drift" in unmet(drifted)) == (day(400), True)
    needed = drifted.patients_needed
    assert not gate(cases((400, RIGHT), (4, MISS), (needed - 1, RIGHT))).open
    assert gate(cases((400, RIGHT), (4, MISS), (needed, RIGHT))).open


def test_evidence_goes_stale_and_audits_must_come_back():
    proof = cases((44, RIGHT))
    assert gate(proof, 363).open
    assert unmet(gate(proof, 364)) == ["Recent"]
    assert gate(proof, audits=[False] * 3 + [True] * 18).open
    assert unmet(gate(proof, audits=[False] * 3 + [True] * 17)) == ["Audits"]


def test_site_may_tighten_a_number_but_not_loosen_it():
    assert not gate(cases((43, RIGHT)), rules=GateRules(npv=0.95)).open
    for looser in (
        {"npv": 0.89},
        {"evidence": 19},
        {"drift": 5},
        {"size_mm": 6},
        {"wait_days": 29},
    ):
        with pytest.raises(ValueError, match="validation error"):
            GateRules(**looser)


def test_history_is_thinned_and_ends_where_the_gate_stands():
    found = cohorts.cohort(1, (1000, 0.93))
    points = history(found, day(1000), RULES)
    assert 300 < len(points) <= 400
    assert points[-1].evidence == gate(found).evidence


# benchmarks.gate_simulation runs these with more cohorts.


def test_simulated_gate_rarely_opens_just_under_the_standard():
    opened = [cohorts.first_opening(cohorts.cohort(seed, (1000, 0.899))) for seed in range(600)]
    assert 0 < sum(map(bool, opened)) <= 0.05 * 600


def test_simulated_gate_closes_soon_after_a_fall():
    closed = [n for seed in range(120) if (n := cohorts.trials_to_close(seed))]
    assert len(closed) > 100
    assert median(closed) <= 30


@pytest.mark.parametrize(("meanwhile", "days"), [(AWAITED, 28), (UNSETTLED, 10_000)])
def test_simulated_gate_stays_closed_when_misses_are_slow(meanwhile, days):
    assert not any(cohorts.opens_with_slow_misses(seed, meanwhile, days, 300) for seed in range(30))


@pytest.mark.parametrize(("wait_days", "opened"), [(30, 10), (60, 0)])
def test_only_a_longer_wait_keeps_the_gate_closed_when_misses_take_45_days(wait_days, opened):
    rules = GateRules(wait_days=wait_days)
    runs = [cohorts.opens_with_slow_misses(seed, AWAITED, 45, rules=rules) for seed in range(10)]
    assert sum(runs) == opened
