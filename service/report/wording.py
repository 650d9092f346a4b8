"""Puts a study and its assessment into words, once for every rendering."""

from collections import Counter
from collections.abc import Mapping, Sequence

from service.clinical.assessment import Assessment
from service.report import calls, coverage
from service.report.content import (
    DEMONSTRATION,
    FrameWording,
    Identity,
    LesionWording,
    MalignancyWording,
    Outline,
    Source,
    Tone,
    Wording,
)
from service.report.coverage import count
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import CaptureStatus, Study

_TYPING_NOTE = "Typing is by appearance. Invasion is not assessed, and NICE was defined on NBI."
_MALIGNANCY_NOTE = "The absence of a malignancy flag does not exclude cancer."


def word(study: Study, assessment: Assessment) -> Wording:
    """`study` is as `load_study` gives it."""
    captures = study.current_captures
    sources = coverage.sources(captures)
    rows = [frame for capture in captures for frame in capture.frames]
    frames = _frames(rows, sources, assessment)
    lesions = _lesions(frames, assessment)
    analysed = sum(source.analysed for source in sources.values())
    failed = any(c.status in (CaptureStatus.FAILED, CaptureStatus.PENDING) for c in captures)
    headline, tone, tally = _news(lesions, analysed, failed)
    typed = any(lesion.call.nice_type for lesion in lesions)
    return Wording(
        identity=_identity(study),
        headline=headline,
        tone=tone,
        tally=tally,
        coverage=f"{analysed} of {count(len(sources), 'capture')} analysed",
        gaps=coverage.gaps(study, sources),
        malignancy=_malignancy(assessment, frames),
        lesions=lesions,
        frames=frames,
        sources=tuple(sources.values()),
        notes=(_MALIGNANCY_NOTE, _TYPING_NOTE) if typed else (_MALIGNANCY_NOTE,),
        weights=tuple(sorted({frame.provenance.digest for frame in rows})),
    )


def _identity(study: Study) -> Identity:
    return Identity(
        patient_name=study.patient_name,
        patient_id=study.patient.identifier or "",
        issuer=study.patient.issuer,
        birth_date=study.birth_date,
        sex=study.sex,
        study_uid=study.uid,
        accession=study.accession,
        study_id=study.number,
        study_date=study.study_date,
        study_time=study.study_time,
        referring_physician=study.referring_physician,
        description=study.description,
    )


def _frames(
    rows: Sequence[Frame], sources: Mapping[int, Source], assessment: Assessment
) -> tuple[FrameWording, ...]:
    views = {v.finding_id: (each.number, v) for each in assessment.lesions for v in each.views}

    def outline(frame: Frame, finding: Finding) -> Outline:
        number, view = views[finding.id]
        x, y, width, height = finding.box
        corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
        return Outline(
            finding_id=finding.id,
            lesion=number,
            box=(x, y, width, height),
            points=tuple(finding.outline if len(finding.outline) > 2 else corners),
            score=None if finding.score is None else round(finding.score, 3),
            call=calls.call(view, _untyped_because(frame), assessment.demonstration),
        )

    frames = []
    for frame in rows:
        outlines = tuple(outline(frame, each) for each in frame.findings if each.id in views)
        malignant = frame.id in assessment.malignant_frames
        if outlines or malignant:
            source = sources[frame.capture_id]
            frames.append(
                FrameWording(
                    source=source,
                    number=frame.number,
                    label=coverage.frame_label(source, frame),
                    field=frame.field_of_view,
                    light=frame.light,
                    outlines=outlines,
                    malignant=malignant,
                    heat_map=tuple(frame.heat_map) if malignant and frame.heat_map else None,
                )
            )
    return tuple(frames)


def _untyped_because(frame: Frame) -> str:
    if frame.mark:
        return f"The frame is marked: {frame.mark.replace('-', ' ')}"
    if frame.intervention:
        return "The frame shows dye"
    return "The frame was kept out of typing"


def _lesions(frames: Sequence[FrameWording], assessment: Assessment) -> tuple[LesionWording, ...]:
    seen = {o.finding_id: (frame, o) for frame in frames for o in frame.outlines}
    return tuple(
        LesionWording(
            number=lesion.number,
            call=seen[lesion.best_view.finding_id][1].call,
            site=lesion.site,
            size_mm=lesion.size_mm,
            place=calls.place(lesion),
            seen_in=coverage.listed(seen[view.finding_id][0].label for view in lesion.views),
            best_finding_id=lesion.best_view.finding_id,
            advice=calls.advice(lesion, assessment),
        )
        for lesion in assessment.lesions
    )


def _news(lesions: Sequence[LesionWording], analysed: int, failed: bool) -> tuple[str, Tone, str]:
    """The headline, its tone and the line under it."""
    if lesions:
        kinds = Counter(lesion.call.neoplastic for lesion in lesions)
        words = {
            True: "neoplastic appearance",
            False: "non-neoplastic appearance",
            None: "not typed",
        }
        tally = " · ".join(f"{kinds[kind]} {words[kind]}" for kind in words if kinds[kind])
        tones = {lesion.call.tone for lesion in lesions}
        gravest = (Tone.MALIGNANT, Tone.NEOPLASTIC, Tone.UNSURE, Tone.NON_NEOPLASTIC)
        return f"{count(len(lesions), 'lesion')} found", min(tones, key=gravest.index), tally
    if not analysed:
        return "Nothing was analysed", Tone.UNSURE, "This report says nothing about lesions."
    scope = f"No lesion detected in {count(analysed, 'analysed capture')}"
    if failed:
        return "Analysis incomplete", Tone.UNSURE, f"{scope}. Review the others yourself."
    tally = f"In {count(analysed, 'analysed capture')}. This does not exclude a lesion."
    return "No lesion detected", Tone.NEUTRAL, tally


def _malignancy(assessment: Assessment, frames: Sequence[FrameWording]) -> MalignancyWording:
    result = assessment.malignancy
    caveat = f" ({DEMONSTRATION})" if assessment.demonstration else ""
    flagged = bool(result and result.flagged)
    labels = [frame.label for frame in frames if frame.malignant]
    where = coverage.listed(labels) if labels else "The examination as a whole"
    if result:
        state = "flagged" if flagged else "not flagged"
        text = f"Malignancy score {result.score:.2f}, {state}{caveat}."
    else:
        text = f"No malignancy score. {assessment.no_score_reason}"
    return MalignancyWording(
        score=round(result.score, 4) if result else None,
        flagged=flagged,
        demonstration=assessment.demonstration,
        text=text,
        alert=calls.MALIGNANT if flagged else None,
        where=where if flagged else None,
        alert_detail=f"{where}{caveat}" if flagged else None,
    )
