"""Follows findings through a clip, so that one polyp is one track and a flicker is none.

A tracker is plain data, so a clip's analysis can stop after any frame and go on elsewhere.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from models.findings import Box, Finding, FrameResult, Status

SAMPLES_PER_SECOND = 5
SIGHTINGS = 3
"""A track with fewer is a flicker."""
FLICKER_GAP_SECONDS = 1.1
"""The longest gap between those sightings. A faint polyp is found only now and then."""
GAP_SECONDS = 2.0
"""How long a polyp may be lost to blur or a fold, and still be followed."""
LASTING_CALL = 0.1
"""A call counts if it makes this share of a track's sightings, or a second's worth."""
MOST_OVERVIEW_FRAMES = 16


def sample_step(count: int, rate: float) -> int:
    """Every how many frames to look. A very short clip is looked at more densely."""
    step = round(rate / SAMPLES_PER_SECOND)
    return max(1, min(step, count // (4 * SIGHTINGS)) if count else step)


class View(NamedTuple):
    """A track's clearest frame in one light with one call, and how often that call was made."""

    clarity: tuple[bool, float]
    number: int
    sightings: int


class Track(BaseModel):
    number: int
    box: Box
    appearance: list[float]
    last_seen: float
    views: dict[str, View] = {}

    @property
    def sightings(self) -> int:
        return sum(view.sightings for view in self.views.values())

    def key_frames(self) -> set[int]:
        """One for each lasting call, so that a clear view can't hide a more worrying one."""
        enough = min(LASTING_CALL * self.sightings, SAMPLES_PER_SECOND)
        return {view.number for view in self.views.values() if view.sightings >= enough}

    def affinity(self, finding: Finding, other_lesion: float) -> float:
        """Above 0 where the finding may be this polyp a moment later."""
        likeness = float(finding.appearance @ np.array(self.appearance, np.float32))
        distance = _distance(self.box, finding.box)
        # Where it stands outweighs how it looks, since a change of light changes its look.
        near = distance < 0.5 or (distance < 1.5 and likeness > other_lesion)
        return 3 + likeness - distance if near else 0

    def follow(self, finding: Finding, frame: FrameResult, number: int, seconds: float) -> None:
        self.box, self.appearance = finding.box, finding.appearance.tolist()
        self.last_seen = seconds
        call = f"{frame.light} {finding.typing and finding.typing.neoplastic}"
        size = math.sqrt(finding.box.width * finding.box.height)
        view = View((not finding.too_small, finding.score * size), number, 0)
        before = self.views.get(call, view)
        self.views[call] = max(before, view)._replace(sightings=before.sightings + 1)


class Tracker(BaseModel):
    other_lesion: float
    """Appearances less alike than this are very likely of two lesions."""
    needed: int = SIGHTINGS
    open: list[Track] = []
    started: int = 0
    closed: dict[int, set[int]] = {}
    """The key frames of each track that lasted and has ended."""
    overview: list[int] = []
    """Usable frames spread over the clip: a cancer needn't look like a polyp to the detector."""
    overview_seconds: float = 1
    overview_due: float = 0

    def see(self, frame: FrameResult, number: int, seconds: float) -> list[int]:
        """Take the next sampled frame. Returns the track of each of its findings."""
        for track in list(self.open):
            patience = GAP_SECONDS if self._lasted(track) else FLICKER_GAP_SECONDS
            if seconds - track.last_seen > patience:
                self._close(track)
        if frame.status is Status.ANALYSED and seconds >= self.overview_due:
            self._add_to_overview(number, seconds)
        matched = self._match(frame.findings)
        tracks = [matched.get(index) or self._start(f) for index, f in enumerate(frame.findings)]
        for track, finding in zip(tracks, frame.findings, strict=True):
            track.follow(finding, frame, number, seconds)
        return [track.number for track in tracks]

    def end(self) -> None:
        for track in list(self.open):
            self._close(track)

    def wanted(self) -> set[int]:
        """The frames that are key frames, or may yet be."""
        candidates = (view.number for track in self.open for view in track.views.values())
        return {*self.overview, *candidates}.union(*self.closed.values())

    def _match(self, findings: Sequence[Finding]) -> dict[int, Track]:
        """The likeliest pairs first. Two findings in one frame are never one track."""
        pairs = [
            (self._lasted(track), track.affinity(finding, self.other_lesion), index, track)
            for index, finding in enumerate(findings)
            for track in self.open
        ]
        matched: dict[int, Track] = {}
        for _, affinity, index, track in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
            if affinity > 0 and index not in matched and track not in matched.values():
                matched[index] = track
        return matched

    def _start(self, finding: Finding) -> Track:
        self.started += 1
        self.open.append(Track(number=self.started, box=finding.box, appearance=[], last_seen=0))
        return self.open[-1]

    def _lasted(self, track: Track) -> bool:
        return track.sightings >= self.needed

    def _close(self, track: Track) -> None:
        self.open.remove(track)
        if self._lasted(track):
            self.closed[track.number] = track.key_frames()

    def _add_to_overview(self, number: int, seconds: float) -> None:
        """A bare stream doesn't state its length, so the spacing doubles as the clip goes on."""
        self.overview.append(number)
        if len(self.overview) > MOST_OVERVIEW_FRAMES:
            self.overview, self.overview_seconds = self.overview[::2], 2 * self.overview_seconds
        self.overview_due = seconds + self.overview_seconds


def _distance(one: Box, other: Box) -> float:
    """Between centres, in units of the larger one's size."""
    across = (one.x + one.width / 2) - (other.x + other.width / 2)
    down = (one.y + one.height / 2) - (other.y + other.height / 2)
    return math.hypot(across, down) / max(one.width, one.height, other.width, other.height, 1)
