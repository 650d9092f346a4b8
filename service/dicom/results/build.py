"""Builds one revision's results, of the kinds that its destinations want."""

from collections.abc import Collection

import highdicom as hd
from pydicom import uid

from service.dicom.origin import lasting_uid
from service.dicom.results import items
from service.dicom.results.captures import key_frames, page_captures
from service.dicom.results.document import document
from service.dicom.results.key_objects import key_images
from service.dicom.results.presentation_state import presentation_states
from service.dicom.results.series import ResultFile, Revision
from service.dicom.results.structured_report import sr_class, structured_report
from service.report import lettering
from service.report.content import Wording
from service.report.pages import OpenFrame, report_pages
from service.report.pdf import render_pdf
from service.settings import ResultKind


def build_results(
    wording: Wording,
    revision: Revision,
    kinds: Collection[ResultKind],
    open_frame: OpenFrame,
    *,
    sr_3d: bool = False,
) -> list[ResultFile]:
    """In the order to send them: the summary page first, and an image before what refers to it."""
    pictured = ResultKind.SECONDARY_CAPTURE in kinds
    pages = report_pages(wording, revision.stamp, open_frame) if pictured else []
    captures = page_captures(wording, revision, pages) if pictured else []
    stills = key_frames(wording, revision, open_frame) if pictured else {}
    results = [*captures, *stills.values()]
    if ResultKind.STRUCTURED_REPORT in kinds:
        results.append(structured_report(wording, revision, stills, sr_3d))
    if ResultKind.PRESENTATION_STATE in kinds:
        results += presentation_states(wording, revision, stills)
    if ResultKind.PDF in kinds:
        results.append(document(wording, revision, render_pdf(wording, revision.stamp, open_frame)))
    if ResultKind.KEY_OBJECTS in kinds:
        selection = key_images(wording, revision, stills, next(iter(captures), None))
        results += [selection] if selection else []
    return results


def sop_classes(kind: ResultKind, sr_3d: bool = False) -> tuple[str, ...]:
    """The classes that a destination must accept to get this kind of result."""
    return (
        {
            ResultKind.SECONDARY_CAPTURE: uid.SecondaryCaptureImageStorage,
            ResultKind.STRUCTURED_REPORT: sr_class(sr_3d),
            ResultKind.PRESENTATION_STATE: uid.ColorSoftcopyPresentationStateStorage,
            ResultKind.PDF: uid.EncapsulatedPDFStorage,
            ResultKind.KEY_OBJECTS: uid.KeyObjectSelectionDocumentStorage,
        }[kind],
    )


def warm_up() -> None:
    """Load the fonts and highdicom's tables, so that the first report doesn't wait for them."""
    for bold in (False, True):
        lettering.font_file(bold)
    root = lasting_uid("warm-up")
    hd.SOPClass(root, root, 1, root, uid.SecondaryCaptureImageStorage, 1, "OT")
    items.context()
