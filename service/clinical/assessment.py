"""All that is concluded about one examination."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from models.findings import Malignancy
from service.clinical.leave import MAY_BE_LEFT, Verdict
from service.clinical.lesions import Lesion
from service.clinical.terms import Exclusion


@dataclass(frozen=True, kw_only=True)
class AssessedLesion(Lesion):
    verdict: Verdict


@dataclass(frozen=True)
class Assessment:
    malignancy: Malignancy | None
    no_score_reason: str | None
    """One sentence, where `malignancy` is None."""
    demonstration: bool
    """CRCNet wasn't trained on pathology."""
    malignant_frames: frozenset[int]
    """The ids of the frames that are flagged as malignant-appearing."""
    lesions: tuple[AssessedLesion, ...]
    """By number. One that was merged away or lost all its views leaves a gap."""
    exclusions: frozenset[Exclusion] = frozenset()
    """From the header, a person or an earlier examination."""
    entered_exclusions: frozenset[Exclusion] = frozenset()
    """Those that a person entered for this examination, and so can take back."""
    largest_mm: float = 5
    """The largest polyp that this site may leave."""
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """What the verdicts relied on, as JSON: `enabled`, and `strata` as `gate status` gives them."""

    @property
    def relies_on_gate(self) -> bool:
        """It says that a lesion may be left, so it is checked again before it is sent."""
        return any(lesion.verdict.advice in MAY_BE_LEFT for lesion in self.lesions)
