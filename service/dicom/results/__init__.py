"""The DICOM objects that a report goes out as."""

from service.dicom.results.build import build_results, sop_classes, warm_up
from service.dicom.results.key_objects import build_rejection_note
from service.dicom.results.series import ResultFile, Revision

__all__ = [
    "ResultFile",
    "Revision",
    "build_rejection_note",
    "build_results",
    "sop_classes",
    "warm_up",
]
