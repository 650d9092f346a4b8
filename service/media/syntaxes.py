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
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
)
VIDEO_SYNTAXES = tuple(uid.MPEGTransferSyntaxes)
ACCEPTED_SYNTAXES = STILL_SYNTAXES + VIDEO_SYNTAXES

SHORTEST_CINE = 25
"""In frames. Fewer are too few to track, and cheap to analyse one by one."""
SLOWEST_CINE = 4
"""In frames a second. Slower is a slide show, where a polyp may stand in one frame alone."""
FASTEST_RATE = 250
"""More is a mistake, such as a frame time in seconds. Believed, it would thin out the samples."""


def is_clip(header: Dataset) -> bool:
    """Whether an object is sampled and tracked, rather than analysed frame by frame."""
    if header.file_meta.get("TransferSyntaxUID") in VIDEO_SYNTAXES:
        return True
    return frame_count(header) >= SHORTEST_CINE and (frame_rate(header) or 0) >= SLOWEST_CINE


def frame_count(header: Dataset) -> int:
    return int(_positive(header, "NumberOfFrames") or 1) or 1


def frame_rate(header: Dataset) -> float | None:
    """Frames a second, from whichever attribute of the Cine Module is usable."""
    times = (_positive(header, keyword) for keyword in ("FrameTime", "FrameTimeVector"))
    stated = (_positive(header, keyword) for keyword in ("CineRate", "RecommendedDisplayFrameRate"))
    rates = (*(1000 / milliseconds for milliseconds in times if milliseconds), *stated)
    return next((rate for rate in rates if rate and rate <= FASTEST_RATE), None)


def _positive(header: Dataset, keyword: str) -> float | None:
    """An attribute's value if it is a positive number. Of increments that start at 0, the mean."""
    try:
        element = header[keyword]
        value = sum(element.value) / (element.VM - 1) if element.VM > 1 else float(element.value)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    return value if 0 < value < math.inf else None
