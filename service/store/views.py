"""A loaded study's rows, as the plain values that the clinical rules take."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from models.findings import Light, Malignancy, ModelSet, Status
from service.clinical.gate import seconds
from service.clinical.grouping import Sighting
from service.clinical.lesions import View
from service.clinical.notes import Note, combine, read_exclusions, read_note, read_regions
from service.clinical.terms import Exclusion
from service.store.tables.findings import Finding, Frame
from service.store.tables.studies import Capture, CaptureStatus, Study


@dataclass
class Seen:
    """What the current captures show. The first three lists run in step, in capture order."""

    findings: list[Finding] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    notes: dict[int, Note] = field(default_factory=dict)
    """What each capture's header says, by capture id."""
    clips: set[int] = field(default_factory=set)
    exclusions: frozenset[Exclusion] = frozenset()

    model_sets: dict[int, ModelSet] = field(default_factory=dict)
    """By provenance id."""
    probabilities: list[float] = field(default_factory=list)
    malignant_frames: set[int] = field(default_factory=set)
    incomplete: str | None = None
    white_frames: int = 0

    @property
    def model_set(self) -> ModelSet | None:
        """The newest, if the weights changed during the study."""
        return self.model_sets[max(self.model_sets)] if self.model_sets else None

    @property
    def malignancy(self) -> Malignancy | None:
        scored = self.model_set.malignancy(self.probabilities) if self.model_set else None
        return scored and Malignancy(scored.score, scored.flagged or bool(self.malignant_frames))

    @property
    def no_score_reason(self) -> str | None:
        if self.probabilities:
            return None
        if self.white_frames:
            return "The white-light frames could not be scored."
        return "There is no usable white-light frame."

    def lesion_views(self) -> dict[int, list[View]]:
        """By lesion number, in order. Findings that aren't grouped yet are left out."""
        views: dict[int, list[View]] = {}
        for view, sighting in zip(self.views, self.sightings, strict=True):
            if sighting.lesion:
                views.setdefault(sighting.lesion, []).append(view)
        return dict(sorted(views.items()))

    def lesion_notes(self) -> dict[int, Note]:
        """What the headers say of each lesion."""
        shown = {n: {view.capture_id for view in views} for n, views in self.lesion_views().items()}
        lesions_in = Counter(capture for captures in shown.values() for capture in captures)

        def about_one(capture: int) -> Note:
            sites, sizes = note = self.notes[capture]
            if lesions_in[capture] == 1:
                return note
            # One size can't be that of several polyps, and a clip travels between them.
            return Note(
                sites | {None} if sites and capture in self.clips else sites,
                sizes | {None} if sizes else sizes,
            )

        return {number: combine(map(about_one, captures)) for number, captures in shown.items()}


def look_at(study: Study, replayed: Mapping[int, list[Frame]] | None = None) -> Seen:
    """`replayed` gives other frames to look at instead, by capture id."""
    seen, captures = Seen(), study.current_captures
    numbers = {lesion.id: lesion.number for lesion in study.lesions}
    regions = read_regions([c.body_part for c in captures], [c.regions for c in captures])
    seen.exclusions = frozenset().union(*map(read_exclusions, {c.comments for c in captures}))
    position = 0
    for capture, region in zip(captures, regions, strict=True):
        for frame in replayed[capture.id] if replayed else capture.frames:
            position += 1
            if frame.status is not Status.ANALYSED and not frame.findings:
                continue
            if (model_set := seen.model_sets.get(frame.provenance_id)) is None:
                model_set = seen.model_sets[frame.provenance_id] = frame.provenance.model_set
            _score(seen, frame, model_set)
            if findings := [finding for finding in frame.findings if not finding.rejected]:
                if capture.id not in seen.notes:
                    seen.notes[capture.id] = combine((region, read_note(capture.comments)))
                if capture.clip:
                    seen.clips.add(capture.id)
                _add(seen, capture, frame, findings, position, numbers)
    seen.incomplete = _incomplete(captures, seen)
    return seen


def _score(seen: Seen, frame: Frame, model_set: ModelSet) -> None:
    if frame.light is Light.WHITE and frame.status is Status.ANALYSED and not frame.mark:
        seen.white_frames += 1
        if (probability := frame.malignancy_probability) is not None:
            seen.probabilities.append(probability)
            if model_set.flags_frame(probability):
                seen.malignant_frames.add(frame.id)


def _add(
    seen: Seen,
    capture: Capture,
    frame: Frame,
    findings: Iterable[Finding],
    position: int,
    numbers: dict[int, int],
) -> None:
    malignant = frame.id in seen.malignant_frames
    typed = not (malignant or frame.mark or frame.intervention)
    time = None if capture.taken_at is None else seconds(capture.taken_at) + (frame.seconds or 0)
    for finding in findings:
        seen.findings.append(finding)
        seen.views.append(
            View(
                finding.id,
                capture.id,
                frame.id,
                frame.number,
                frame.light,
                finding.typing if typed else None,
                finding.too_small,
                malignant,
                finding.score,
                seen.model_sets[frame.provenance_id].digest,
                capture.processor,
            )
        )
        seen.sightings.append(
            Sighting(
                numbers.get(finding.lesion_id or 0),
                position,
                time,
                frame.light,
                np.frombuffer(finding.appearance, "<f4") if finding.appearance else None,
                None if finding.track is None else (capture.id, finding.track),
                seen.notes[capture.id].site,
            )
        )


def _incomplete(captures: Sequence[Capture], seen: Seen) -> str | None:
    statuses = {capture.status for capture in captures}
    if CaptureStatus.FAILED in statuses:
        return "A capture failed, so a malignant appearance may have gone unseen."
    if CaptureStatus.PENDING in statuses:
        return "Captures are still being analysed."
    if seen.white_frames > len(seen.probabilities):
        return "A white-light frame has no malignancy score."
    return None
