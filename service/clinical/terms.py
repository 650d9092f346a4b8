"""The clinic's fixed vocabularies. Each value reads as plain words."""

from enum import StrEnum


class Site(StrEnum):
    RECTUM = "rectum"
    RECTOSIGMOID = "rectosigmoid"
    SIGMOID = "sigmoid colon"
    DESCENDING = "descending colon"
    SPLENIC_FLEXURE = "splenic flexure"
    TRANSVERSE = "transverse colon"
    HEPATIC_FLEXURE = "hepatic flexure"
    ASCENDING = "ascending colon"
    CAECUM = "caecum"
    ILEUM = "terminal ileum"
    ANAL_CANAL = "anal canal"

    @property
    def is_rectosigmoid(self) -> bool:
        return self in (Site.RECTUM, Site.RECTOSIGMOID, Site.SIGMOID)

    def agrees_with(self, other: "Site | None") -> bool:
        """Whether both could name one place."""
        if other is None or other is self:
            return True
        return Site.RECTOSIGMOID in (self, other) and self.is_rectosigmoid and other.is_rectosigmoid


class Exclusion(StrEnum):
    UNDER_18 = "under 18"
    IBD = "inflammatory bowel disease"
    LYNCH = "Lynch syndrome"
    POLYPOSIS = "polyposis"
    EARLIER_CANCER = "earlier colorectal cancer"


class Done(StrEnum):
    """What the endoscopist did with a lesion."""

    RESECTED = "resected"
    NOT_RESECTED = "not resected"


class Histology(StrEnum):
    """From the least grave to the most."""

    INADEQUATE = "lost or inadequate"
    NORMAL = "normal"
    INFLAMMATORY = "inflammatory"
    HYPERPLASTIC = "hyperplastic"
    SERRATED = "serrated"
    ADENOMA = "adenoma"
    OTHER_NEOPLASM = "other neoplasm"
    CANCER = "cancer"

    @property
    def gravity(self) -> int:
        return _GRAVITY[self]

    @property
    def is_neoplastic(self) -> bool:
        """Serrated lesions count, since they must not be left."""
        return self.gravity >= Histology.SERRATED.gravity


_GRAVITY = {histology: rank for rank, histology in enumerate(Histology)}


class State(StrEnum):
    MET = "met"
    NOT_MET = "not met"
    UNKNOWN = "unknown"
