"""A study's frames and lesions as they stand now, in the report's own words."""

from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from models.findings import Light, Status
from service.clinical.terms import Done, Exclusion, Histology
from service.report.content import LesionWording, MalignancyWording, Outline, Tone
from service.report.coverage import frame_label
from service.report.wording import word
from service.settings import Settings
from service.store.assessment import read_assessment
from service.store.tables.findings import Frame, Mark
from service.store.tables.studies import CaptureStatus, Study


class FrameView(BaseModel):
    id: int
    label: str
    field: tuple[int, int, int, int] = Field(
        description="What its picture shows: x, y, width and height in the source's pixels."
    )
    has_pixels: bool
    has_heat_map: bool
    light: Light | None
    problem: str | None = Field(description="Why it wasn't analysed.")
    mark: Mark | None
    malignant: bool
    outlines: tuple[Outline, ...]
    ungrouped: bool = Field(description="It has findings that no lesion holds yet.")
    rejected: list[int] = Field(description="The findings that a person rejected.")


class LesionView(LesionWording):
    frames: list[int] = Field(description="The ids of the frames that show it, the best first.")
    done: Done | None
    histology: Histology | None
    may_be: tuple[int, ...] = Field(description="Other lesions that may be this same polyp.")


class Findings(BaseModel):
    headline: str
    tone: Tone
    tally: str
    coverage: str
    gaps: tuple[str, ...]
    notes: tuple[str, ...]
    pending: int = Field(description="Captures that await analysis.")
    failed: list[int] = Field(description="The ids of the captures that failed.")
    malignancy: MalignancyWording
    exclusions: list[Exclusion]
    entered_exclusions: list[Exclusion] = Field(description="Those that an edit can take back.")
    lesions: list[LesionView]
    frames: list[FrameView]


def findings_of(session: Session, study: Study, settings: Settings) -> Findings:
    """`study` is as `load_study` gives it."""
    assessment = read_assessment(session, study, settings)
    wording = word(study, assessment)
    sources = {source.capture_id: source for source in wording.sources}
    outlines = {(f.source.capture_id, f.number): f.outlines for f in wording.frames}
    captures = study.current_captures
    return Findings(
        headline=wording.headline,
        tone=wording.tone,
        tally=wording.tally,
        coverage=wording.coverage,
        gaps=wording.gaps,
        notes=wording.notes,
        pending=sum(capture.status is CaptureStatus.PENDING for capture in captures),
        failed=[capture.id for capture in captures if capture.status is CaptureStatus.FAILED],
        malignancy=wording.malignancy,
        exclusions=sorted(assessment.exclusions),
        entered_exclusions=sorted(assessment.entered_exclusions),
        lesions=[
            LesionView(
                **dict(worded),
                frames=list(dict.fromkeys(v.frame_id for v in (lesion.best_view, *lesion.views))),
                done=lesion.done,
                histology=lesion.histology,
                may_be=lesion.may_be,
            )
            for worded, lesion in zip(wording.lesions, assessment.lesions, strict=True)
        ],
        frames=[
            FrameView(
                id=frame.id,
                label=frame_label(sources[capture.id], frame),
                field=frame.field_of_view,
                has_pixels=capture.path is not None and frame.status is not Status.FAILED,
                has_heat_map=bool(frame.heat_map),
                light=frame.light,
                problem=_problem(frame),
                mark=frame.mark,
                malignant=frame.id in assessment.malignant_frames,
                outlines=outlines.get((capture.id, frame.number), ()),
                ungrouped=any(not (f.lesion_id or f.rejected) for f in frame.findings),
                rejected=[finding.id for finding in frame.findings if finding.rejected],
            )
            for capture in captures
            for frame in capture.frames
        ],
    )


def _problem(frame: Frame) -> str | None:
    return None if frame.status is Status.ANALYSED else frame.reason or frame.status
