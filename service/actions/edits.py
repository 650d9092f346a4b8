"""The changes that a clinician can make to a study. Lesions go by number, the rest by row id."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from service.clinical.notes import LARGEST_MM
from service.clinical.terms import Done, Exclusion, Histology, Site
from service.store.tables.findings import Mark

Id = Annotated[int, Field(ge=1, lt=2**31)]
Ids = Annotated[list[Id], Field(min_length=1, max_length=1000)]
Pixels = Annotated[int, Field(ge=0, le=65535)]


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SetSite(_Edit):
    """None takes a person's entry back, so that the header's applies."""

    kind: Literal["site"] = "site"
    lesions: Ids
    site: Site | None


class SetSize(_Edit):
    kind: Literal["size"] = "size"
    lesions: Ids
    size_mm: Annotated[float, Field(ge=1, le=LARGEST_MM, allow_inf_nan=False)] | None


class SetDone(_Edit):
    kind: Literal["done"] = "done"
    lesions: Ids
    done: Done | None


class SetExclusions(_Edit):
    """Replaces those that a person entered for this examination. The header's always stand."""

    kind: Literal["exclusions"] = "exclusions"
    exclusions: frozenset[Exclusion]


class Merge(_Edit):
    """They become the one with the lowest number."""

    kind: Literal["merge"] = "merge"
    lesions: Ids


class Split(_Edit):
    """These findings of one lesion become a new lesion."""

    kind: Literal["split"] = "split"
    findings: Ids


class Separate(_Edit):
    """Confirms that this lesion is none of the others."""

    kind: Literal["separate"] = "separate"
    lesion: Id


class Reject(_Edit):
    kind: Literal["reject"] = "reject"
    findings: Ids
    rejected: bool = True


class AddFinding(_Edit):
    """A missed finding, of a known lesion or a new one. It gets no call."""

    kind: Literal["add"] = "add"
    frame: Id
    box: tuple[Pixels, Pixels, Pixels, Pixels]
    """x, y, width and height in the source's pixels."""
    lesion: Id | None = None


class MarkFrame(_Edit):
    kind: Literal["mark"] = "mark"
    frame: Id
    mark: Mark | None


class EnterPathology(_Edit):
    """Corrects the lesion's own result if it has one."""

    kind: Literal["pathology"] = "pathology"
    lesion: Id
    histology: Histology


StudyEdit = Annotated[
    SetSite
    | SetSize
    | SetDone
    | SetExclusions
    | Merge
    | Split
    | Separate
    | Reject
    | AddFinding
    | MarkFrame
    | EnterPathology,
    Field(discriminator="kind"),
]
