"""Secondary Captures: the burned-in pages, and plain key frames for viewers to draw on."""

from collections.abc import Mapping, Sequence

from pydicom.encaps import encapsulate
from pydicom.uid import (
    JPEGBaseline8Bit,
    SecondaryCaptureImageStorage,
    VLEndoscopicImageStorage,
    VLPhotographicImageStorage,
)

from models.findings import UnreadableError
from service.dicom.results import concepts, items
from service.dicom.results.encoding import Elements, attributes, pixel_data, sequence
from service.dicom.results.series import Reference, ResultFile, Revision, Role, Series, referenced
from service.report import page
from service.report.content import FrameWording, Source, Wording
from service.report.pages import OpenFrame, Page, to_jpeg

KeyFrames = Mapping[tuple[int, int], ResultFile]
"""By capture id and frame number."""

_SINGLE_FRAME = (SecondaryCaptureImageStorage, VLEndoscopicImageStorage, VLPhotographicImageStorage)
_IMAGE = attributes(
    ImageType=["DERIVED", "SECONDARY"],
    ConversionType="WSD",
    BodyPartExamined="COLON",
    PatientOrientation="",
    BurnedInAnnotation="YES",
    LossyImageCompression="01",
    LossyImageCompressionMethod="ISO_10918_1",
    SamplesPerPixel=3,
    PhotometricInterpretation="YBR_FULL_422",
    PlanarConfiguration=0,
    BitsAllocated=8,
    BitsStored=8,
    HighBit=7,
    PixelRepresentation=0,
)


def page_captures(wording: Wording, revision: Revision, pages: Sequence[Page]) -> list[ResultFile]:
    series = Series(wording, revision, Role.PAGES, SecondaryCaptureImageStorage)
    size = (page.WIDTH, page.HEIGHT)
    return [
        series.instance(_image(each.jpeg, size, each.title, each.frame), JPEGBaseline8Bit)
        for each in pages
    ]


def key_frames(wording: Wording, revision: Revision, open_frame: OpenFrame) -> KeyFrames:
    """Viewers can't draw on compressed video, so a clip's outlines go on stills of its frames."""
    frames = [frame for frame in wording.frames if frame.source.clip or _misdeclared(frame.source)]
    if not frames:
        return {}
    series = Series(wording, revision, Role.KEY_FRAMES, SecondaryCaptureImageStorage)
    stills = {}
    for frame in frames:
        try:
            pixels = open_frame(frame.source.capture_id, frame.number).rgb()
        except (UnreadableError, OSError):
            continue
        image = _image(to_jpeg(pixels), (pixels.shape[1], pixels.shape[0]), frame.label, frame)
        stills[frame.source.capture_id, frame.number] = series.instance(image, JPEGBaseline8Bit)
    return stills


def image_of(frame: FrameWording, stills: KeyFrames) -> Reference:
    """The image that a frame's outlines belong on: its key frame if it has one, else itself."""
    source = frame.source
    if still := stills.get((source.capture_id, frame.number)):
        return Reference.to(still)
    return Reference.to(source, frame.number if source.frame_count > 1 else None)


def _misdeclared(source: Source) -> bool:
    """Several frames under a class that has one. No valid reference can name one of them."""
    return source.frame_count > 1 and source.sop_class in _SINGLE_FRAME


def _image(jpeg: bytes, size: tuple[int, int], title: str, frame: FrameWording | None) -> Elements:
    image = _IMAGE | pixel_data(encapsulate([jpeg]))
    image |= attributes(Columns=size[0], Rows=size[1], ImageComments=title)
    if frame:
        origin = image_of(frame, {})
        source = referenced(origin, None if _misdeclared(frame.source) else origin.frame)
        purpose = sequence("PurposeOfReferenceCodeSequence", [items.concept(concepts.SOURCE_IMAGE)])
        image |= sequence("SourceImageSequence", [source | purpose])
    return image
