"""One labelled image, whatever layout it came from."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from models.findings import Box, Light

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"})


class Split(StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"


class Label(StrEnum):
    NORMAL = "normal"
    POLYP = "polyp"
    """A lesion of unknown type."""
    NON_NEOPLASTIC = "non-neoplastic"
    NEOPLASTIC = "neoplastic"
    NICE_2 = "nice2"
    NICE_3 = "nice3"
    CANCER = "cancer"

    @property
    def neoplastic(self) -> bool | None:
        return None if self in (Label.NORMAL, Label.POLYP) else self != Label.NON_NEOPLASTIC


_SPELLINGS = {
    # The last four are GastroVision's folders of colon without a lesion.
    Label.NORMAL: "normal, negative, cecum, ileocecal valve, retroflex rectum, "
    "normal mucosa and vascular pattern in the large bowel",
    Label.POLYP: "polyp, polyps, colon polyps, lesion, benign",
    Label.NON_NEOPLASTIC: "non neoplastic, hyperplastic, inflammatory, nice 1, type 1",
    # A serrated lesion must not be left, so it counts as neoplastic.
    Label.NEOPLASTIC: "neoplastic, adenoma, adenomas, adenomatous, serrated",
    Label.NICE_2: "nice 2, type 2",
    Label.NICE_3: "nice 3, type 3",
    Label.CANCER: "cancer, colorectal cancer, malignant, carcinoma, adenocarcinoma",
}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


_LABELS = {_letters(word): label for label, all_ in _SPELLINGS.items() for word in all_.split(",")}


def parse_label(text: str) -> Label | None:
    """Whatever the case, spaces and hyphens. None for a word that names no label."""
    return _LABELS.get(_letters(text))


@dataclass(frozen=True)
class Lesion:
    label: Label
    box: Box | None = None
    identity: str = ""
    """Shared by all views of this lesion, if known."""
    origin: str = ""
    """Who or what gave the label."""


@dataclass(frozen=True)
class Sample:
    image: Path
    group: str
    """A patient, or else an examination or a video. No split divides one."""
    mask: Path | None = None
    lesions: tuple[Lesion, ...] = ()
    normal: bool = False
    """Known to show no lesion. An image that is neither normal nor has lesions is unlabelled."""
    close_up: bool = False
    """Cut tightly around its lesion, and so of use only for typing and light."""
    malignant: bool | None = None
    malignancy_origin: str = ""
    light: Light | None = None
    split: Split | None = None
    source: str = ""
    study_uid: str = ""

    @property
    def whole_frame(self) -> bool:
        """A full field of view in which it is known whether there is a lesion."""
        return not self.close_up and (self.normal or bool(self.lesions))

    @property
    def located(self) -> bool:
        """It is known where its lesions are, if it has any."""
        return self.normal or self.mask is not None or all(each.box for each in self.lesions)
