"""Read a rejection note, by which a PACS withdraws images (IHE IOCM)."""

from pydicom.uid import KeyObjectSelectionDocumentStorage

from service.dicom.header import Header, items, text

# "Data Retention Policy Expired" is left out: it says nothing against the images.
_REASONS = {
    "113001": "Withdrawn by the PACS for quality reasons.",
    "113037": "Withdrawn by the PACS for patient safety reasons.",
    "113038": "Withdrawn by the PACS: it was filed under the wrong worklist entry.",
}


def rejected_instances(header: Header) -> list[tuple[str, str, str]]:
    """The study UID, instance UID and reason of each that it rejects, if it is such a note."""
    if header.sop_class != KeyObjectSelectionDocumentStorage:
        return []
    return [
        (
            text(study, "StudyInstanceUID"),
            text(instance, "ReferencedSOPInstanceUID"),
            _REASONS[code],
        )
        for scheme, code, _ in header.codes("ConceptNameCodeSequence")
        if scheme == "DCM" and code in _REASONS
        for study in items(header.dataset, "CurrentRequestedProcedureEvidenceSequence")
        for series in items(study, "ReferencedSeriesSequence")
        for instance in items(series, "ReferencedSOPSequence")
    ]
