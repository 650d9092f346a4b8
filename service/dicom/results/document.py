"""The Encapsulated PDF, for the patient's record."""

from pydicom.uid import EncapsulatedPDFStorage

from service.dicom.results import concepts, items
from service.dicom.results.encoding import attributes, sequence
from service.dicom.results.series import (
    ResultFile,
    Revision,
    Role,
    Series,
    predecessors,
    referenced,
)
from service.report.content import Wording
from service.settings import ResultKind


def document(wording: Wording, revision: Revision, pdf: bytes) -> ResultFile:
    sources = sequence("SourceInstanceSequence", map(referenced, wording.sources))
    return Series(wording, revision, Role.DOCUMENT, EncapsulatedPDFStorage).instance(
        attributes(
            DocumentTitle=f"Colosight report. {revision.stamp.text}",
            ConversionType="WSD",
            AcquisitionDateTime="",
            BurnedInAnnotation="YES",
            VerificationFlag="UNVERIFIED",
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocument=pdf,
            EncapsulatedDocumentLength=len(pdf),
        )
        | sequence("ConceptNameCodeSequence", [items.concept(concepts.IMAGING_REPORT)])
        | (sources if wording.sources else {})
        | predecessors(wording, revision, ResultKind.PDF)
    )
