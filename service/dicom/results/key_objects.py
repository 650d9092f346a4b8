"""Key Object Selections (TID 2010): the images worth a look, and the rejection note."""

from collections.abc import Sequence

from pydicom.sr.coding import Code
from pydicom.uid import KeyObjectSelectionDocumentStorage

from service.dicom.results import concepts, items
from service.dicom.results.captures import KeyFrames, image_of
from service.dicom.results.encoding import Elements, attributes
from service.dicom.results.series import (
    Instance,
    Reference,
    ResultFile,
    Revision,
    Role,
    Series,
    Stored,
    in_study,
)
from service.report.content import DISCLAIMER, Wording
from service.settings import ResultKind


def key_images(
    wording: Wording, revision: Revision, stills: KeyFrames, summary: ResultFile | None
) -> ResultFile | None:
    """The frames with a finding or a flag. With none, the summary page; without that, nothing."""
    targets = [image_of(frame, stills) for frame in wording.frames]
    if not targets and summary:
        targets = [Reference.to(summary)]
    if not targets:
        return None
    # No verdict on leaving stands here, since a rejection note can't withdraw a selection.
    lines = (
        wording.malignancy.alert_sentence,
        f"{wording.headline}. {wording.coverage}.",
        *(lesion.sentence for lesion in wording.lesions),
        f"{revision.stamp.text}. {DISCLAIMER}",
    )
    selected = [items.key_object(each, is_image=True) for each in targets]
    body = _selection(
        wording, concepts.OF_INTEREST, "\r\n".join(filter(None, lines)), selected, targets
    )
    series = Series(wording, revision, Role.KEY_IMAGES, KeyObjectSelectionDocumentStorage)
    return series.instance(body)


def build_rejection_note(
    wording: Wording, revision: Revision, superseded: Sequence[Stored]
) -> ResultFile:
    """Asks an archive to hide the results of earlier revisions (IHE IOCM)."""
    # TID 2010 lets no selection name another, but an archive can only hide what the note names.
    selected = [
        items.key_object(Reference.to(result), is_image=result.kind == ResultKind.SECONDARY_CAPTURE)
        for result in superseded
    ]
    reason = f"Superseded by revision {revision.number} of the Colosight report."
    series = Series(wording, revision, Role.REJECTION_NOTE, KeyObjectSelectionDocumentStorage)
    return series.instance(_selection(wording, concepts.REJECTED, reason, selected, superseded))


def _selection(
    wording: Wording,
    title: Code,
    description: str,
    selected: Sequence[Elements],
    targets: Sequence[Instance],
) -> Elements:
    content = [
        *items.context(),
        items.text(concepts.KEY_OBJECT_DESCRIPTION, description),
        *selected,
    ]
    return (
        items.container(title, content, "2010", root=True)
        | attributes(ReferencedPerformedProcedureStepSequence=[])
        | in_study("CurrentRequestedProcedureEvidenceSequence", wording, targets)
    )
