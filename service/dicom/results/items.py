"""SR content items, built by highdicom and encoded. Those that recur are built once."""

from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
from highdicom import sr
from numpy.typing import NDArray
from pydicom.sr.coding import Code

from service.dicom.origin import MANUFACTURER, MODEL, VERSION, lasting_uid
from service.dicom.results import concepts
from service.dicom.results.encoding import Elements, attributes, encoded, sequence
from service.dicom.results.series import Reference, referenced
from service.report.content import Outline, Wording

CONTAINS, CONTEXT, MODIFIER = "CONTAINS", "HAS OBS CONTEXT", "HAS CONCEPT MOD"
# Graphic Data has a 16-bit length.
_MOST_POINTS = 2000


def container(
    name: Code, children: Iterable[Elements], template: str | None = None, root: bool = False
) -> Elements:
    return _container(name, template, root) | sequence("ContentSequence", children)


def text(name: Code, value: str, relationship: str = CONTAINS) -> Elements:
    return _text(name, relationship) | attributes(TextValue=value)


@cache
def code(name: Code, value: Code, relationship: str = CONTAINS) -> Elements:
    return encoded(sr.CodeContentItem(name, value, relationship))


@lru_cache(maxsize=1024)
def number(name: Code, value: float, unit: Code) -> Elements:
    return encoded(sr.NumContentItem(name, value, unit, relationship_type=CONTAINS))


@cache
def concept(value: Code) -> Elements:
    return encoded(sr.CodedConcept.from_code(value))


def tracking(wording: Wording, outline: Outline) -> tuple[str, str]:
    """An outline's name and UID. OHIF draws only one outline for each UID, so each has its own."""
    name = f"{wording.identity.study_uid} finding {outline.finding_id}"
    return f"Lesion {outline.lesion}", lasting_uid(name)


def tracking_items(wording: Wording, outline: Outline) -> list[Elements]:
    name, uid = tracking(wording, outline)
    return [text(concepts.TRACKING_IDENTIFIER, name, CONTEXT), _uid() | attributes(UID=uid)]


def polyline(outline: Outline, width: int, height: int) -> NDArray[np.float32]:
    """A closed line inside the image. DICOM puts a pixel's centre at a half."""
    points = outline.points[:: len(outline.points) // _MOST_POINTS + 1]
    centres = np.array([*points, points[0]], np.float32) + 0.5
    return np.asarray(centres.clip(0, (width, height)), np.float32)


def region(line: NDArray[np.float32], image: Reference) -> Elements:
    scoord, source = _region()
    source = source | _instance(image)
    points = attributes(GraphicData=line.ravel().tolist())
    return scoord | points | sequence("ContentSequence", [source])


def key_object(target: Reference, is_image: bool) -> Elements:
    """TID 2010 gives these items no name."""
    kind = attributes(RelationshipType=CONTAINS, ValueType="IMAGE" if is_image else "COMPOSITE")
    return kind | _instance(target)


@cache
def context() -> tuple[Elements, ...]:
    """The language, and the device that made the observations (TID 1204 and 1002)."""
    device = sr.DeviceObserverIdentifyingAttributes(
        lasting_uid("device"), MANUFACTURER, MANUFACTURER, MODEL
    )
    language = sr.LanguageOfContentItemAndDescendants(sr.CodedConcept("en", "RFC5646", "English"))
    observer = sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
    return tuple(encoded(item) for item in (*language, *observer))


@cache
def algorithm() -> tuple[Elements, ...]:
    return tuple(map(encoded, sr.AlgorithmIdentification(MANUFACTURER, VERSION)))


def _instance(target: Reference) -> Elements:
    return sequence("ReferencedSOPSequence", [referenced(target, target.frame)])


@cache
def _container(name: Code, template: str | None, root: bool) -> Elements:
    return encoded(sr.ContainerContentItem(name, False, template, None if root else CONTAINS))


@cache
def _text(name: Code, relationship: str) -> Elements:
    return encoded(sr.TextContentItem(name, "", relationship))


@cache
def _uid() -> Elements:
    return encoded(sr.UIDRefContentItem(concepts.TRACKING_UID, "0", CONTEXT))


@cache
def _region() -> tuple[Elements, Elements]:
    line = np.zeros((2, 2))
    scoord = sr.ScoordContentItem(concepts.IMAGE_REGION, "POLYLINE", line, None, None, CONTAINS)
    source = sr.ImageContentItem(concepts.ORIGINAL_SOURCE, "0", "0", None, None, "SELECTED FROM")
    return encoded(scoord), encoded(source)
