"""Tell a colonoscopy's captures from whatever else a PACS forwards."""

import re

from pydicom import uid

from service.dicom.header import Header
from service.settings import Settings

CAPTURE_CLASSES = (
    uid.VLEndoscopicImageStorage,
    uid.VLPhotographicImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.VideoEndoscopicImageStorage,
    uid.VideoPhotographicImageStorage,
)

# Scanners and viewers save screens as Secondary Captures under their own modality.
RADIOLOGY = frozenset("CR CT DOC DX ECG KO MG MR NM PR PT RF SEG SM SR US XA".split())

_COLON = re.compile(
    r"[ck]olo(?:no?)?s[ck]op|\b(?:ileo|recto|rekto)?(?:[ck]olo(?:n|re[ck]t|\b)|côlon|sigm)"
    r"|\bre[ck]t(?:um|al|os)|\bca?ec(?:um|al)|\blower ?(?:gi|endos)|\blarge ?(?:bowel|intestine)"
    r"|\bflexi? ?sig|\bprocto|\bbi-?directional",
    re.IGNORECASE,
)
_ELSEWHERE = re.compile(
    r"o?esophag|\bstomach|duoden|\bgastr(?:ic|os[ck]op)|\b(?:o?egd|ogd|ögd|ercp)\b"
    r"|\bupper ?(?:gi|gastro|endos)|(?:broncho|cysto|laryngo|laparo|arthro|hystero)s[ck]op",
    re.IGNORECASE,
)
_UPPER_GI_CODES = frozenset({"110861005", "32849002", "69695003", "38848004", "62834003"})


def is_capture(header: Header) -> bool:
    """Whether this is a picture that an endoscopy tower could have made."""
    if header.sop_class not in CAPTURE_CLASSES:
        return False
    from_screen = header.sop_class.startswith(uid.SecondaryCaptureImageStorage)
    return not (from_screen and header.text("Modality").upper() in RADIOLOGY)


def why_not_colonoscopy(header: Header, sender: str, settings: Settings) -> str | None:
    """The reason to leave a capture out, if there is one."""
    caller, routing = settings.caller(sender), settings.routing
    body_part = header.text("BodyPartExamined")
    descriptions = (header.text("SeriesDescription"), header.text("StudyDescription"))

    def described_by(patterns: tuple[re.Pattern[str], ...]) -> bool:
        return any(re.search(p.pattern, text, re.I) for p in patterns for text in descriptions)

    if caller and not caller.analyse:
        return "this site doesn't analyse what its sender sends"
    if routing.only_body_parts and body_part.upper() not in map(str.upper, routing.only_body_parts):
        return "its body part is not one that this site analyses"
    if described_by(routing.skip_descriptions) or (
        routing.only_descriptions and not described_by(routing.only_descriptions)
    ):
        return "its description is not one that this site analyses"

    # One study can hold both procedures, so what is said of the capture outranks the study.
    regions = ("stomach" if code[1] in _UPPER_GI_CODES else code[2] for code in header.regions)
    for said in (" ".join((body_part, *regions)), *descriptions):
        if (colon := names_colon(said)) is not None:
            elsewhere = "its header names upper GI or another examination than colonoscopy"
            return None if colon else elsewhere
    return None


def names_colon(text: str) -> bool | None:
    """False if it names only another examination, and None if it names neither."""
    text = text.replace("_", " ")
    return True if _COLON.search(text) else False if _ELSEWHERE.search(text) else None
