"""The DICOM objects that a report goes out as."""

from service.dicom.origin import is_our_result
from service.dicom.results.build import build_results, sop_classes, warm_up
from service.dicom.results.key_objects import build_rejection_note
from service.dicom.results.series import ResultFile, Revision, Stored

__all__ = [
    "ResultFile",
    "Revision",
    "Stored",
    "build_rejection_note",
    "build_results",
    "is_our_result",
    "sop_classes",
    "warm_up",
]
