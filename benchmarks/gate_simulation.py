"""How the gate behaves at a known NPV: `python -m benchmarks.gate_simulation`.

Seeded cohorts of four patients a day go through the gate's own code, all rules together.
"""

from statistics import median

from service.clinical.gate import Outcome
from service.settings import GateRules
from tests.support.cohorts import (
    RULES,
    cohort,
    first_opening,
    opens_with_slow_misses,
    trials_to_close,
)


def main() -> None:
    for npv, runs in ((0.85, 4000), (0.88, 4000), (0.899, 4000)):
        opened = sum(bool(first_opening(cohort(seed, (1000, npv)))) for seed in range(runs))
        print(f"NPV {npv}: ever opens within 1,000 patients in {opened} of {runs} cohorts")
    for npv in (0.93, 0.95, 0.97):
        after = [first_opening(cohort(seed, (2000, npv))) or 2001 for seed in range(400)]
        print(f"NPV {npv}: opens after a median of {median(after):g} patients, of 400 cohorts")
    closed = [trials for seed in range(1000) if (trials := trials_to_close(seed))]
    print(f"Fall to 0.80: closes after a median of {median(closed):g}, of {len(closed)} cohorts")
    for name, meanwhile, days, rules in (
        ("are 28 days late", Outcome.AWAITED, 28, RULES),
        ("sit unmatched", Outcome.UNSETTLED, 10_000, RULES),
        ("are 45 days late", Outcome.AWAITED, 45, RULES),
        ("are 45 days late, with a wait of 60", Outcome.AWAITED, 45, GateRules(wait_days=60)),
    ):
        opened = sum(opens_with_slow_misses(n, meanwhile, days, rules=rules) for n in range(300))
        print(f"NPV 0.85, misses {name}: opens within 600 patients in {opened} of 300 cohorts")


if __name__ == "__main__":
    main()
