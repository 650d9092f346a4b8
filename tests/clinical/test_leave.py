from hypothesis import example, given, settings
from hypothesis import strategies as st

from models.findings import Light, Typing
from service.clinical.leave import (
    Advice,
    Exam,
    Offer,
    Verdict,
    candidacy,
    drawn_for_audit,
    permission,
)
from service.clinical.lesions import Lesion, View
from service.clinical.terms import Exclusion, Site, State

HARMLESS = View(1, 1, 1, 1, Light.WHITE, Typing(0.01, False, 1, True), False, False, 0.9, "w", "p")
NEOPLASTIC = HARMLESS._replace(typing=Typing(0.6, True, 2, False))
UNSURE = HARMLESS._replace(typing=Typing(0.4, False, 1, False))
UNTYPED, TINY = HARMLESS._replace(typing=None), HARMLESS._replace(too_small=True)
MALIGNANT = UNTYPED._replace(malignant=True)
OTHERS = {2: Lesion(2, [NEOPLASTIC]), 3: Lesion(3, [UNSURE]), 4: Lesion(4, [HARMLESS], size_mm=9)}

SOUND = {
    "views": [HARMLESS, UNTYPED],
    "site": Site.SIGMOID,
    "size_mm": 5,
    "has_pathology": False,
    "may_be": (),
    "malignancy_flag": False,
    "incomplete": None,
    "exclusions": frozenset(),
    "unidentified": None,
    "gate_open": True,
    "enabled": True,
    "audit": False,
    "shadow": False,
    "too_late": False,
}
FAULTS = [
    *(("views", [view]) for view in (NEOPLASTIC, UNSURE, UNTYPED, TINY)),
    *(("views", [HARMLESS, v]) for v in (NEOPLASTIC, MALIGNANT, HARMLESS._replace(weights="x"))),
    *(("site", site) for site in (None, *Site) if not (site and site.is_rectosigmoid)),
    *(("size_mm", size) for size in (None, 5.01, 6, 40)),
    *(("may_be", (number,)) for number in OTHERS),
    *(("exclusions", frozenset({exclusion})) for exclusion in Exclusion),
    *((name, not value) for name, value in SOUND.items() if isinstance(value, bool)),
    ("incomplete", "A capture failed."),
    ("unidentified", "No ID."),
]


def judged(faults):
    given = SOUND | dict(faults)

    def pick(kind):
        return {name: given[name] for name in kind.__annotations__ if name in given}

    lesion = Lesion(1, **pick(Lesion))
    offer = permission(lesion, Offer(**pick(Offer)))
    return Verdict(candidacy(lesion, OTHERS, Exam(**pick(Exam)), 5), offer)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FAULTS), max_size=3))
@example([])
def test_flag_appears_only_with_every_criterion_known_and_met(faults):
    verdict = judged(faults)
    assert verdict.flag == (not faults) == all(c.state is State.MET for c in verdict.criteria)
    only_missing = bool(faults) and all(value is None for value in dict(faults).values())
    assert (verdict.advice is Advice.LEAVE_IF) == only_missing


def test_every_single_fault_withholds_the_flag():
    assert [fault for fault in FAULTS if judged([fault]).flag] == []


def test_call_is_the_most_neoplastic_reliable_view():
    assert Lesion(1, [HARMLESS, NEOPLASTIC, UNSURE]).call.neoplastic
    assert not Lesion(1, [HARMLESS, NEOPLASTIC._replace(too_small=True)]).call.neoplastic
    enhanced = HARMLESS._replace(light=Light.ENHANCED)
    assert Lesion(1, [HARMLESS, enhanced]).stratum.light is Light.ENHANCED
    assert Lesion(1, [HARMLESS, enhanced._replace(too_small=True)]).stratum.light is Light.WHITE


def test_audit_draws_one_in_five_and_depends_on_the_key():
    one, another = ({n for n in range(5000) if drawn_for_audit(k, f"1.{n}", 5)} for k in "ab")
    assert 900 < len(one) < 1100
    assert 150 < len(one & another) < 250
