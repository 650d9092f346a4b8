"""Color Softcopy Presentation States: the outlines, as a layer over the original captures."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import highdicom as hd
from PIL import ImageCms
from pydicom.uid import ColorSoftcopyPresentationStateStorage

from service.dicom.results import items
from service.dicom.results.captures import KeyFrames, image_of
from service.dicom.results.encoding import Elements, attributes, encoded, sequence
from service.dicom.results.series import (
    Reference,
    ResultFile,
    Revision,
    Role,
    Series,
    by_series,
    referenced,
)
from service.report.canvas import COLOURS
from service.report.content import DISCLAIMER, FrameWording, Tone, Wording


class _Image(NamedTuple):
    reference: Reference
    width: int
    height: int
    frame: FrameWording | None


def presentation_states(
    wording: Wording, revision: Revision, stills: KeyFrames
) -> list[ResultFile]:
    """One for each SOP class among the images, as PS3.3 C.11.11 demands."""
    images = [
        _Image(image_of(frame, stills), frame.source.width, frame.source.height, frame)
        for frame in wording.frames
    ] or [
        _Image(Reference.to(each), each.width, each.height, None)
        for each in wording.sources
        if each.analysed
    ]
    classes = defaultdict(list)
    for image in images:
        classes[image.reference.sop_class].append(image)
    series = Series(wording, revision, Role.OUTLINES, ColorSoftcopyPresentationStateStorage)
    calls = {lesion.number: lesion.call for lesion in wording.lesions}
    time = revision.stamp.local_time
    identification = attributes(
        ContentLabel="COLOSIGHT",
        ContentDescription=f"{wording.headline} ({revision.stamp.text.lower()})",
        ContentCreatorName="",
        BodyPartExamined="COLON",
        PresentationCreationDate=f"{time:%Y%m%d}",
        PresentationCreationTime=f"{time:%H%M%S}",
    )

    def annotations(image: _Image) -> list[Elements]:
        layers = []
        for outline in image.frame.outlines if image.frame else ():
            call, (name, uid) = calls[outline.lesion], items.tracking(wording, outline)
            line = items.polyline(outline, image.width, image.height)
            graphic = hd.pr.GraphicObject("POLYLINE", line, "PIXEL", False, name, uid)
            label = _label(f"{name}: {call.sentence}", outline.box, image)
            objects = sequence("GraphicObjectSequence", [encoded(graphic)]) | label
            layers.append(_on([image]) | _layer_name(call.tone) | objects)
        return layers

    return [
        series.instance(
            identification
            | _constant()
            | by_series("ReferencedImageSequence", [image.reference for image in group])
            | _displayed_areas(group)
            | sequence(
                "GraphicAnnotationSequence",
                [_caption(wording), *(layer for image in group for layer in annotations(image))],
            )
        )
        for group in classes.values()
    ]


def _on(images: Sequence[_Image]) -> Elements:
    references = (referenced(image.reference, image.reference.frame) for image in images)
    return sequence("ReferencedImageSequence", references)


def _displayed_areas(images: Sequence[_Image]) -> Elements:
    """The whole of each image. An item that names no image applies to all."""
    sizes: dict[tuple[int, int], dict[str, _Image]] = defaultdict(dict)
    for image in images:
        whole = image._replace(reference=image.reference._replace(frame=None))
        sizes[image.width, image.height][image.reference.uid] = whole
    areas = (
        attributes(
            DisplayedAreaTopLeftHandCorner=[1, 1],
            DisplayedAreaBottomRightHandCorner=list(size),
            PresentationSizeMode="SCALE TO FIT",
            PresentationPixelAspectRatio=[1, 1],
        )
        | (_on(list(members.values())) if len(sizes) > 1 else {})
        for size, members in sizes.items()
    )
    return sequence("DisplayedAreaSelectionSequence", areas)


def _label(text: str, box: tuple[int, int, int, int], image: _Image) -> Elements:
    """Above the finding, or below it where there is more room."""
    x, y, _, height = box
    tall = max(image.height / 16, 1)
    top = (
        max(y - tall, 0) if y > image.height - y - height else min(y + height, image.height - tall)
    )
    left = max(min(x, image.width / 2), 0)
    place = (left, max(top, 0), left + image.width / 2, max(top, 0) + tall)
    label = hd.pr.TextObject(text, "PIXEL", place, text_justification="LEFT")
    return sequence("TextObjectSequence", [encoded(label)])


def _caption(wording: Wording) -> Elements:
    malignancy = wording.malignancy
    alert = f"{malignancy.alert_sentence} " if malignancy.alert else ""
    # Short Text holds 1,024 characters, which a long list of flagged captures could pass.
    alert = alert if len(alert) < 400 else f"{malignancy.alert}. {malignancy.text} "
    text = f"Colosight, whole study: {alert}{wording.headline}. {DISCLAIMER}"
    caption = hd.pr.TextObject(text, "DISPLAY", (0.01, 0.94, 0.99, 1), text_justification="LEFT")
    return _layer_name(Tone.NEUTRAL) | sequence("TextObjectSequence", [encoded(caption)])


@cache
def _layer_name(tone: Tone) -> Elements:
    return attributes(GraphicLayer=tone.name)


@cache
def _constant() -> Elements:
    """A layer for each tone, and the sRGB profile."""
    layers = (
        hd.pr.GraphicLayer(tone.name, order, None, hd.color.CIELabColor.from_rgb(*COLOURS[tone]))
        for order, tone in enumerate(Tone, 1)
    )
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # DICOM wants the class of an input device (C.11.15.1.1), whose tags are those of a display.
    profile = profile[:12] + b"scnr" + profile[16:]
    return sequence("GraphicLayerSequence", map(encoded, layers)) | attributes(
        ICCProfile=profile, ColorSpace="SRGB"
    )
