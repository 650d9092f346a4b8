"""A lesion, its views, and the call that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from models.findings import Light, Typing
from service.clinical.terms import Done, Histology, Site


class Stratum(NamedTuple):
    """What evidence is pooled over, and a gate opens for."""

    weights: str
    """The digest of the weights and their thresholds."""
    processor: str
    """Its make and model. Unknown, the empty string, is a value of its own."""
    light: Light


class View(NamedTuple):
    """A finding, as one look at a lesion."""

    finding_id: int
    capture_id: int
    frame_id: int
    frame_number: int
    light: Light | None
    typing: Typing | None
    """None on a frame that is marked, shows an intervention or appears malignant."""
    too_small: bool
    malignant: bool
    """Its frame is flagged as malignant-appearing."""
    score: float | None
    """The detector's. None where a person added the finding."""
    weights: str
    processor: str

    @property
    def reliable(self) -> bool:
        return self.typing is not None and not self.too_small


@dataclass(frozen=True)
class Lesion:
    number: int
    views: Sequence[View]
    """In the order in which they were taken. Never empty."""
    site: Site | None = None
    size_mm: float | None = None
    done: Done | None = None
    histology: Histology | None = None
    """Its settled result."""
    has_pathology: bool = False
    """A laboratory result is, or may be, this lesion's."""
    may_be: tuple[int, ...] = ()
    """The numbers of other lesions that may be this same polyp."""

    @cached_property
    def best_view(self) -> View:
        """The view that gives the call: the most neoplastic of the reliable ones."""
        return max(self.views, key=_weight)

    @property
    def malignant(self) -> bool:
        return self.best_view.malignant

    @property
    def call(self) -> Typing | None:
        """None if no view was typed, or one appears malignant."""
        return self.best_view.typing

    @cached_property
    def stratum(self) -> Stratum | None:
        """None without a reliable view, or if those came from several weights or processors."""
        reliable = [view for view in self.views if view.reliable]
        sources = {(view.weights, view.processor) for view in reliable}
        if len(sources) != 1:
            return None
        enhanced = any(view.light is Light.ENHANCED for view in reliable)
        return Stratum(*sources.pop(), Light.ENHANCED if enhanced else Light.WHITE)


def _weight(view: View) -> tuple[float, ...]:
    if (typing := view.typing) is None:
        return view.malignant, False, False, False, False, view.score or 0
    return (
        view.malignant,
        view.reliable,
        True,
        typing.neoplastic,
        typing.high_confidence,
        typing.p_neoplastic,
    )
