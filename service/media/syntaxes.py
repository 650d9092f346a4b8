"""The transfer syntaxes that we decode, and which objects are moving pictures."""

import math

from pydicom import Dataset, uid

STILL_SYNTAXES = (
    # Lossless first: offered both, we mustn't make a sender throw detail away.
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
)
VIDEO_SYNTAXES = tuple(uid.MPEGTransferSyntaxes)
ACCEPTED_SYNTAXES = STILL_SYNTAXES + VIDEO_SYNTAXES

SHORTEST_CINE = 25
"""In frames. Fewer are too few to track, and cheap to analyse one by one."""
SLOWEST_CINE = 4
"""In frames a second. Slower is a slide show, where a polyp may stand in one frame alone."""


def is_clip(header: Dataset) -> bool:
    """Whether an object is sampled and tracked, rather than analysed frame by frame."""
    if header.file_meta.get("TransferSyntaxUID") in VIDEO_SYNTAXES:
        return True
    return frame_count(header) >= SHORTEST_CINE and (frame_rate(header) or 0) >= SLOWEST_CINE


def frame_count(header: Dataset) -> int:
    return int(_positive(header, "NumberOfFrames") or 1) or 1


def frame_rate(header: Dataset) -> float | None:
    """Frames a second, from whichever attribute of the Cine Module is usable."""
    if milliseconds := _positive(header, "FrameTime") or _positive(header, "FrameTimeVector"):
        return 1000 / milliseconds
    return _positive(header, "CineRate") or _positive(header, "RecommendedDisplayFrameRate")


def _positive(header: Dataset, keyword: str) -> float | None:
    """An attribute's value if it is a positive number. Of increments that start at 0, the mean."""
    try:
        element = header[keyword]
        value = sum(element.value) / (element.VM - 1) if element.VM > 1 else float(element.value)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return value if 0 < value < math.inf else None
