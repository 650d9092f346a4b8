"""The words for one lesion: its optical diagnosis, and its diagnose-and-leave verdict."""

from collections.abc import Mapping
from typing import Any

from service.clinical import leave
from service.clinical.assessment import AssessedLesion, Assessment
from service.clinical.lesions import View
from service.clinical.terms import State
from service.report.content import DEMONSTRATION, Advice, Call, CriterionWording, Tone

MALIGNANT = "Malignant-appearing: review"
_PROVISO = (
    "if you agree with high confidence and the patient is an adult with no IBD, Lynch syndrome, "
    "polyposis or earlier colorectal cancer"
)

# Beside a tick or a cross a bare name misleads: "Malignancy" with a tick is the good news.
_LABELS = {
    "Site": "Rectosigmoid",
    "Size": "{:g} mm or less",
    "Call": "Confident type 1",
    "Grouping": "No conflicting view",
    "Malignancy": "No flag for review",
    "Patient": "No patient exclusion",
    "Gate": "Local NPV proved",
    "Strategy": "Strategy enabled",
    "Audit": "Not drawn for audit",
    "Pathology": "No pathology yet",
}


def call(view: View, untyped_because: str, demonstration: bool) -> Call:
    if view.malignant:
        detail = f"Not typed. Flag from a {DEMONSTRATION}" if demonstration else "Not typed"
        return Call(tone=Tone.MALIGNANT, text=MALIGNANT, detail=detail)
    if (typing := view.typing) is None:
        why = "Added by a person" if view.score is None else untyped_because
        return Call(tone=Tone.UNSURE, text="Not typed", detail=why)
    sure = typing.high_confidence and not view.too_small
    detail = f"NICE-style type {typing.nice_type}, {'high' if sure else 'low'} confidence"
    # A doubtful neoplastic call keeps its warning. A doubtful reassurance loses its own.
    reassuring = Tone.NON_NEOPLASTIC if sure else Tone.UNSURE
    return Call(
        tone=Tone.NEOPLASTIC if typing.neoplastic else reassuring,
        text="Neoplastic appearance" if typing.neoplastic else "Non-neoplastic appearance",
        detail=f"{detail}. Small in view: move closer" if view.too_small else detail,
        p_neoplastic=round(typing.p_neoplastic, 3),
        neoplastic=typing.neoplastic,
        nice_type=typing.nice_type,
        high_confidence=sure,
    )


def place(lesion: AssessedLesion) -> str:
    if not (lesion.site or lesion.size_mm):
        return "Site and size not recorded"
    site = lesion.site.capitalize() if lesion.site else "Site not recorded"
    return f"{site}, {lesion.size_mm:g} mm" if lesion.size_mm else f"{site}, size not recorded"


def advice(lesion: AssessedLesion, assessment: Assessment) -> Advice:
    verdict = lesion.verdict
    criteria = tuple(
        CriterionWording(
            name=c.name,
            label=_LABELS.get(c.name, c.name).format(assessment.largest_mm),
            state=c.state.value,
            reason=_reason(c, assessment),
        )
        for c in verdict.criteria
    )
    tone, text, reason = _verdict(verdict, criteria, assessment.largest_mm)
    return Advice(
        flag=verdict.flag,
        tone=tone,
        text=text,
        reason=reason,
        criteria=criteria,
        evidence=_evidence(lesion, assessment.evidence),
    )


def _verdict(
    verdict: leave.Verdict, criteria: tuple[CriterionWording, ...], largest_mm: float
) -> tuple[Tone, str, str]:
    needs = {"site": "rectosigmoid", "size": f"{largest_mm:g} mm or less"}
    condition = " and ".join(needs[name] for name in verdict.missing)
    missing = f"{' and '.join(verdict.missing).capitalize()} not recorded"
    unmet = {c.name: c.reason for c in criteria if c.state != State.MET}
    match verdict.advice:
        case leave.Advice.LEAVE if verdict.live:
            return Tone.LEAVE, "Diagnose-and-leave: may be left", f"It may be left, {_PROVISO}."
        case leave.Advice.LEAVE:
            return Tone.LEAVE, "Met the criteria for diagnose-and-leave", f"This holds {_PROVISO}."
        case leave.Advice.LEAVE_IF:
            follows = f"{missing}: may be left if {condition}, {_PROVISO}."
            return Tone.UNSURE, "No diagnose-and-leave flag yet", follows
        case leave.Advice.AUDIT:
            why = "A candidate for diagnose-and-leave, in an examination that was drawn for audit."
            return Tone.UNSURE, "Resect for audit", why
    if verdict.candidate or verdict.missing:
        refusal = next(unmet[c.name] for c in verdict.permission if c.name in unmet)
        if "Gate" in unmet:
            refusal = "Local pathology has not proved the strategy safe."
        standing = f"{missing}: a candidate if {condition}." if condition else "A candidate."
        return Tone.NEUTRAL, "No diagnose-and-leave flag", f"{standing} {refusal}"
    # The reader wants the reason that no further entry would remove.
    obstacles = [c for c in verdict.candidacy if c.name in unmet]
    first = min(obstacles, key=lambda c: (c.state is State.UNKNOWN, c.name in ("Site", "Size")))
    return Tone.NEUTRAL, "No diagnose-and-leave flag", unmet[first.name]


def _reason(criterion: leave.Criterion, assessment: Assessment) -> str:
    if assessment.demonstration and "malignan" in criterion.reason:
        return f"{criterion.reason.removesuffix('.')} ({DEMONSTRATION})."
    return criterion.reason


def _evidence(lesion: AssessedLesion, evidence: Mapping[str, Any]) -> str:
    if lesion.stratum is None:
        return ""
    own = lesion.stratum._asdict()
    subject = f"Local evidence in {lesion.stratum.light} light"
    for stratum in evidence.get("strata", ()):
        if stratum["patients"] and all(stratum[key] == value for key, value in own.items()):
            right = stratum["patients"] - stratum["misses"]
            return f"{subject}: right calls in {right} of {stratum['patients']} patients."
    return f"{subject}: none yet."
