"""Whether a lesion may be left in place, criterion by criterion (ASGE PIVI, 2011)."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from service.clinical.lesions import Lesion
from service.clinical.terms import Exclusion, Site, State


class Criterion(NamedTuple):
    name: str
    state: State
    reason: str
    """One plain sentence. It holds no running count, so it changes only with the verdict."""


class Advice(StrEnum):
    LEAVE = "leave"
    """The diagnose-and-leave flag."""
    LEAVE_IF = "leave-if"
    """No flag, but it would follow from the site or size that is missing."""
    AUDIT = "audit"
    """A candidate in an examination that was drawn: resect for audit."""
    NONE = "none"


MAY_BE_LEFT = (Advice.LEAVE, Advice.LEAVE_IF)


@dataclass(frozen=True)
class Verdict:
    candidacy: tuple[Criterion, ...]
    """Site, Size, Call, Grouping, Malignancy, Patient."""
    permission: tuple[Criterion, ...]
    """Gate, Strategy, Audit, Pathology."""
    live: bool = False
    """Shown during the procedure: "may be left". Otherwise "met the criteria"."""

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        return self.candidacy + self.permission

    @property
    def obstacles(self) -> tuple[Criterion, ...]:
        """The criteria that are unknown or not met."""
        return tuple(c for c in self.criteria if c.state is not State.MET)

    @property
    def candidate(self) -> bool:
        return all(criterion.state is State.MET for criterion in self.candidacy)

    @property
    def missing(self) -> tuple[str, ...]:
        """The words `site` and `size`, where only those keep the lesion from being a candidate."""
        open_points = [c for c in self.candidacy if c.state is not State.MET]
        only = all(c.name in ("Site", "Size") and c.state is State.UNKNOWN for c in open_points)
        return tuple(c.name.lower() for c in open_points) if only else ()

    @property
    def advice(self) -> Advice:
        refusals = {c.name for c in self.permission if c.state is not State.MET}
        if not refusals and self.candidate:
            return Advice.LEAVE
        if not refusals and self.missing:
            return Advice.LEAVE_IF
        if self.candidate and "Audit" in refusals and "Pathology" not in refusals:
            return Advice.AUDIT
        return Advice.NONE

    @property
    def flag(self) -> bool:
        return self.advice is Advice.LEAVE


@dataclass(frozen=True)
class Exam:
    """What the criteria need to know of an examination."""

    malignancy_flag: bool = False
    incomplete: str | None = None
    """Why the absence of a malignancy flag can't be relied on."""
    exclusions: frozenset[Exclusion] = frozenset()
    unidentified: str | None = None
    """Why we can't be sure whose examination it is."""


class Offer(NamedTuple):
    """Where the site stands on one lesion."""

    gate_open: bool
    enabled: bool
    audit: bool = False
    shadow: bool = False
    too_late: bool = False
    """It was reported as a candidate before the strategy was on offer."""


def candidacy(
    lesion: Lesion, others: Mapping[int, Lesion], exam: Exam, largest_mm: float
) -> tuple[Criterion, ...]:
    return (
        Criterion("Site", *_site(lesion.site)),
        Criterion("Size", *_size(lesion.size_mm, largest_mm)),
        Criterion("Call", *_call(lesion)),
        Criterion("Grouping", *_grouping(lesion, [others[n] for n in lesion.may_be], largest_mm)),
        Criterion("Malignancy", *_malignancy(exam)),
        Criterion("Patient", *_patient(exam)),
    )


def permission(lesion: Lesion, offer: Offer) -> tuple[Criterion, ...]:
    return (
        Criterion("Gate", *_gate(lesion, offer)),
        Criterion("Strategy", *_strategy(offer)),
        Criterion("Audit", State.NOT_MET, "This examination was drawn for audit.")
        if offer.audit
        else Criterion("Audit", State.MET, "This examination was not drawn for audit."),
        Criterion("Pathology", State.NOT_MET, "The laboratory has reported on it.")
        if lesion.has_pathology
        else Criterion("Pathology", State.MET, "It has no pathology yet."),
    )


def is_test_case(
    lesion: Lesion, others: Mapping[int, Lesion], exam: Exam, largest_mm: float
) -> bool:
    """Whether the models made a call of high confidence here, for pathology to prove or refute."""
    call, twins = lesion.call, [others[number] for number in lesion.may_be]
    if not (call and call.high_confidence and lesion.stratum) or _malignancy(exam)[0] != State.MET:
        return False
    return call.neoplastic or _grouping(lesion, twins, largest_mm)[0] is State.MET


def is_small_rectosigmoid(site: Site | None, size_mm: float | None, largest_mm: float) -> bool:
    return bool(site and site.is_rectosigmoid and size_mm and size_mm <= largest_mm)


def drawn_for_audit(key: str, study_uid: str, one_in: int) -> bool:
    """A draw that nobody without the site's key can foresee, and that asking again can't change."""
    digest = hmac.digest(key.encode(), study_uid.encode(), "sha256")
    return int.from_bytes(digest) * one_in < 1 << 256


def _site(site: Site | None) -> tuple[State, str]:
    if site is None:
        return State.UNKNOWN, "Its site is not recorded, or the record is unclear."
    if site.is_rectosigmoid:
        return State.MET, f"It is in the {site}."
    return State.NOT_MET, f"It is in the {site}, not the rectum or sigmoid colon."


def _size(size_mm: float | None, largest_mm: float) -> tuple[State, str]:
    if size_mm is None:
        return State.UNKNOWN, "Its size is not recorded, or the record is unclear."
    if size_mm <= largest_mm:
        return State.MET, f"It measures {size_mm:g} mm."
    return State.NOT_MET, f"It measures {size_mm:g} mm, which is over {largest_mm:g} mm."


def _call(lesion: Lesion) -> tuple[State, str]:
    if lesion.malignant:
        return State.NOT_MET, "A view of it appears malignant."
    if lesion.call is None:
        return State.UNKNOWN, "No view of it could be typed."
    if lesion.call.neoplastic:
        return State.NOT_MET, "It has a neoplastic appearance."
    if not lesion.best_view.reliable:
        return State.NOT_MET, "It is too small in the picture to type reliably: move closer."
    if not lesion.call.high_confidence:
        return State.NOT_MET, "Its non-neoplastic appearance is of low confidence."
    if lesion.stratum is None:
        return State.UNKNOWN, "Its views come from different model versions or processors."
    return State.MET, "It has a non-neoplastic appearance, with high confidence."


def _grouping(lesion: Lesion, twins: Sequence[Lesion], largest_mm: float) -> tuple[State, str]:
    """A doubt matters unless the verdict would be the same for one polyp as for two."""
    for twin in twins:
        if (
            _call(twin)[0] is not State.MET
            or twin.stratum != lesion.stratum
            or _site(twin.site)[0] is State.NOT_MET
            or _size(twin.size_mm, largest_mm)[0] is State.NOT_MET
        ):
            advice = "merge them, or confirm that they are separate"
            return State.UNKNOWN, f"It may be the same polyp as lesion {twin.number}: {advice}."
    return State.MET, "No view that may be of this polyp speaks against it."


def _malignancy(exam: Exam) -> tuple[State, str]:
    if exam.malignancy_flag:
        return State.NOT_MET, "The examination is flagged as malignant-appearing."
    if exam.incomplete:
        return State.UNKNOWN, exam.incomplete
    return State.MET, "The examination has no malignancy flag."


def _patient(exam: Exam) -> tuple[State, str]:
    if exam.exclusions:
        return State.NOT_MET, f"The patient is excluded: {', '.join(sorted(exam.exclusions))}."
    if exam.unidentified:
        return State.UNKNOWN, exam.unidentified
    return State.MET, "No exclusion is recorded for the patient."


def _gate(lesion: Lesion, offer: Offer) -> tuple[State, str]:
    if lesion.stratum is None:
        return State.UNKNOWN, "Without one reliable call, no local evidence applies to it."
    claim = f"the calls safe in {lesion.stratum.light} light on this processor"
    if not offer.gate_open:
        return State.NOT_MET, f"Local pathology has not proved {claim}."
    return State.MET, f"Local pathology has proved {claim}."


def _strategy(offer: Offer) -> tuple[State, str]:
    if offer.shadow:
        return State.NOT_MET, "This examination only gathers evidence."
    if not offer.enabled:
        return State.NOT_MET, "This unit has not enabled diagnose-and-leave."
    if offer.too_late and offer.gate_open:
        return State.NOT_MET, "Diagnose-and-leave was not on offer when it was first reported."
    return State.MET, "This unit has enabled diagnose-and-leave."
