"""Group the findings of stills and clips into lesions, by capture order, time and appearance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.findings import Light
from service.clinical.terms import Site

NEAR_SECONDS = 120
"""An endoscopist is done photographing one polyp within about this long."""
NEAR_FRAMES = 3
"""The same, counted in frames, where the captures carry no times."""


class Sighting(NamedTuple):
    """A finding, as the grouper sees it."""

    lesion: int | None
    """The number that it already has. That never changes here."""
    position: int
    """Its frame's place in the examination."""
    seconds: float | None = None
    light: Light | None = None
    appearance: NDArray[np.float32] | None = None
    track: tuple[int, int] | None = None
    """Its clip, and the track that it was followed on."""
    site: Site | None = None


def group(sightings: Sequence[Sighting], same: float, next_number: int) -> list[int]:
    """A lesion number for each sighting. One joins a lesion only if it very likely shows it."""
    numbers = np.array([sighting.lesion or 0 for sighting in sightings], int)
    new = np.flatnonzero(numbers == 0)
    if not new.size:
        return numbers.tolist()  # type: ignore[no-any-return]
    positions, times, vectors = _columns(sightings)
    tracks = {s.track: s.lesion for s in sightings if s.track and s.lesion}
    for index in new.tolist():
        sighting = sightings[index]
        near = _near(positions[index], times[index], positions, times) & (numbers > 0)
        # Two findings in one frame are two lesions.
        taken = set(numbers[positions == positions[index]].tolist())
        others = np.flatnonzero(near)
        likeness = vectors[others] @ vectors[index]
        alike = (
            int(numbers[others[rank]])
            for rank in np.argsort(-likeness, kind="stable")
            if likeness[rank] >= same and _sites_agree(sighting, sightings[others[rank]])
        )
        followed = tracks.get(sighting.track) if sighting.track else None
        number = followed or next((lesion for lesion in alike if lesion not in taken), None)
        if number is None:
            number, next_number = next_number, next_number + 1
        numbers[index] = number
        if sighting.track:
            tracks[sighting.track] = number
    return numbers.tolist()  # type: ignore[no-any-return]


def doubts(
    sightings: Sequence[Sighting], asked: set[int], same: float, other: float
) -> dict[int, set[int]]:
    """For each lesion that is asked about, the other lesions that may be the same polyp.

    Views close in time are in doubt unless they clearly differ, and a switch of light can change
    a polyp past recognition. Views far apart are in doubt only if they look the same: a polyp is
    often seen on the way in and again on the way out.
    """
    numbers = np.array([sighting.lesion for sighting in sightings])
    rows = np.flatnonzero([sighting.lesion in asked for sighting in sightings])
    found: dict[int, set[int]] = {number: set() for number in asked}
    if not rows.size:
        return found
    positions, times, vectors = _columns(sightings)
    enhanced = np.array([sighting.light is Light.ENHANCED for sighting in sightings])
    described = np.array(vectors.any(axis=1))
    for block in np.array_split(rows, 1 + rows.size // 512):
        own = block[:, None]
        likeness = vectors[block] @ vectors.T
        steps = abs(positions - positions[own])
        near = _near(positions[own], times[own], positions, times)
        switched = near & (steps == 1) & (enhanced != enhanced[own])
        unclear = (likeness > other) | ~described | ~described[own]
        doubtful: NDArray[np.bool_] = (
            (likeness >= same) | ((near | (steps == 1)) & unclear) | switched
        )
        doubtful &= (steps > 0) & (numbers != numbers[own])
        for number, row in zip(numbers[block].tolist(), doubtful, strict=True):
            found[number].update(numbers[np.flatnonzero(row)].tolist())
    return found


def _columns(
    sightings: Sequence[Sighting],
) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]:
    """Positions, times (NaN if unknown) and appearance (zero if unknown, or of other weights)."""
    length = next((len(s.appearance) for s in sightings[::-1] if s.appearance is not None), 1)
    vectors = np.zeros((len(sightings), length), np.float32)
    for vector, sighting in zip(vectors, sightings, strict=True):
        if sighting.appearance is not None and len(sighting.appearance) == length:
            vector[:] = sighting.appearance
    times = np.array([sighting.seconds for sighting in sightings], float)
    known = times[~np.isnan(times)]
    # Some towers stamp every capture with the study's time, which then says nothing.
    times = times - known.min() if known.size and np.ptp(known) else times * np.nan
    return np.array([s.position for s in sightings], np.int32), times.astype(np.float32), vectors


def _near(
    position: NDArray[np.int32],
    time: NDArray[np.float32],
    positions: NDArray[np.int32],
    times: NDArray[np.float32],
) -> NDArray[np.bool_]:
    apart = abs(times - time)
    in_order = abs(positions - position) <= NEAR_FRAMES
    return np.where(np.isnan(apart), in_order, apart <= NEAR_SECONDS)


def _sites_agree(one: Sighting, another: Sighting) -> bool:
    return one.site is None or one.site.agrees_with(another.site)
