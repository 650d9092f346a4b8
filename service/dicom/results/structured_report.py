"""The SR: a TID 1500 Measurement Report, with one TID 1410 group for each outline."""

from collections.abc import Iterator

import highdicom as hd
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage

from service.dicom.origin import MANUFACTURER
from service.dicom.results import concepts, items
from service.dicom.results.captures import KeyFrames, image_of
from service.dicom.results.encoding import Elements, attributes, encoded, sequence
from service.dicom.results.items import MODIFIER, code, container, number, text
from service.dicom.results.series import (
    Instance,
    ResultFile,
    Revision,
    Role,
    Series,
    in_study,
    predecessors,
)
from service.report.content import DISCLAIMER, FrameWording, LesionWording, Outline, Tone, Wording
from service.settings import ResultKind


def sr_class(three_d: bool) -> str:
    return Comprehensive3DSRStorage if three_d else ComprehensiveSRStorage


def structured_report(
    wording: Wording, revision: Revision, stills: KeyFrames, three_d: bool
) -> ResultFile:
    content = [
        *items.context(),
        # CID 100 has no colonoscopy, so the header names that.
        code(concepts.PROCEDURE_REPORTED, concepts.IMAGING_PROCEDURE, MODIFIER),
    ]
    groups = [
        container(concepts.MEASUREMENT_GROUP, _group(wording, lesion, *view, stills), "1410")
        for lesion, views in wording.views()
        for view in views
    ]
    if groups:
        content.append(container(concepts.IMAGING_MEASUREMENTS, [*items.algorithm(), *groups]))
    content.append(container(concepts.QUALITATIVE_EVALUATIONS, _summary(wording, revision)))
    # OHIF fails on a Measurement Report with nothing to draw. Under another title it shows text.
    title = concepts.MEASUREMENT_REPORT if groups else concepts.IMAGING_REPORT
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        concepts.PRIVATE, "Colosight concepts", responsible_organization=MANUFACTURER
    )
    evidence: list[Instance] = [*wording.sources, *stills.values()]
    return Series(wording, revision, Role.REPORT, sr_class(three_d)).instance(
        container(title, content, "1500", root=True)
        | attributes(
            CompletionFlag="COMPLETE",
            VerificationFlag="UNVERIFIED",
            PreliminaryFlag="PRELIMINARY",
            ReferencedPerformedProcedureStepSequence=[],
        )
        | sequence("PerformedProcedureCodeSequence", [items.concept(concepts.COLONOSCOPY)])
        | sequence("CodingSchemeIdentificationSequence", [encoded(scheme)])
        | in_study("CurrentRequestedProcedureEvidenceSequence", wording, evidence)
        | predecessors(wording, revision, ResultKind.STRUCTURED_REPORT)
    )


def _summary(wording: Wording, revision: Revision) -> Iterator[Elements]:
    """The whole report as text, for viewers that draw nothing."""
    malignancy = wording.malignancy
    if malignancy.alert_sentence:
        yield text(concepts.IMPRESSION, malignancy.alert_sentence)
    yield text(concepts.IMPRESSION, f"{wording.headline}. {wording.tally}")
    for lesion in wording.lesions:
        yield text(concepts.LESION, f"{lesion.sentence} {lesion.advice.sentence}")
    yield text(concepts.COVERAGE, wording.coverage)
    for gap in wording.gaps:
        yield text(concepts.GAP, gap)
    yield text(concepts.MALIGNANCY, malignancy.text)
    if malignancy.flagged:
        # There is no "No": a score acts upward only.
        yield code(concepts.MALIGNANCY_FLAG[malignancy.demonstration], concepts.YES_OR_NO[True])
    if malignancy.score is not None:
        name = concepts.MALIGNANCY_SCORE[malignancy.demonstration]
        yield number(name, malignancy.score, concepts.SCORE_UNIT)
    for note in (*wording.notes, DISCLAIMER):
        yield text(concepts.COMMENT, note)
    for digest in wording.weights:
        yield text(concepts.WEIGHTS, digest)
    yield text(concepts.REVISION, revision.stamp.text)


def _group(
    wording: Wording,
    lesion: LesionWording,
    frame: FrameWording,
    outline: Outline,
    stills: KeyFrames,
) -> Iterator[Elements]:
    """Every view carries its lesion's call and flag, since a viewer may show any one alone."""
    call, source = lesion.call, frame.source
    yield from items.tracking_items(wording, outline)
    tumour = call.tone is Tone.MALIGNANT and not wording.malignancy.demonstration
    yield code(concepts.FINDING, concepts.TUMOUR if tumour else concepts.POLYP)
    line = items.polyline(outline, source.width, source.height)
    yield items.region(line, image_of(frame, stills))
    if lesion.site:
        yield code(concepts.FINDING_SITE, concepts.SITES[lesion.site], MODIFIER)
    # OHIF labels an outline with its numbers and nothing else.
    yield number(concepts.LESION_NUMBER, lesion.number, concepts.LESION_UNIT)
    if lesion.size_mm:
        yield number(concepts.POLYP_SIZE, lesion.size_mm, concepts.MILLIMETRE)
    if outline.score is not None:
        yield number(concepts.CERTAINTY, round(100 * outline.score), concepts.PERCENT)
    if call.p_neoplastic is not None:
        yield number(concepts.P_NEOPLASTIC, round(100 * call.p_neoplastic), concepts.PERCENT)
    yield code(concepts.APPEARANCE, concepts.APPEARANCES[call.neoplastic])
    if call.nice_type:
        yield code(concepts.NICE, concepts.NICE_TYPES[call.nice_type])
        yield code(concepts.CONFIDENCE, concepts.CONFIDENCES[bool(call.high_confidence)])
    yield text(concepts.COMMENT, call.sentence)
    if frame.light:
        yield code(concepts.LIGHT, concepts.LIGHTS[frame.light])
    yield text(concepts.SEEN_IN, frame.label)
    yield code(concepts.LEAVE_FLAG, concepts.YES_OR_NO[lesion.advice.flag])
    yield text(concepts.LEAVE_VERDICT, lesion.advice.sentence)
    if outline.finding_id == lesion.best_finding_id:
        for criterion in lesion.advice.criteria:
            sentence = f"{criterion.label}: {criterion.state}. {criterion.reason}"
            yield text(concepts.LEAVE_CRITERION, sentence)
        if lesion.advice.evidence:
            yield text(concepts.LEAVE_EVIDENCE, lesion.advice.evidence)
    elif outline.call.sentence != call.sentence:
        yield text(concepts.VIEW_ALONE, outline.call.sentence)
