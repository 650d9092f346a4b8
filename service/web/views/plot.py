"""Lay out the plot of a gate's evidence: patients across, and evidence up on a log scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from service.clinical.gate import Point

LEFT, RIGHT, TOP, BOTTOM = 52, 620, 14, 226
_LOWEST = 0.1


class Plot(NamedTuple):
    line: list[tuple[float, float]]
    misses: list[tuple[float, float]]
    threshold: float
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]


def plot(points: Sequence[Point], threshold: float, patients_needed: int) -> Plot:
    """It runs on to where the gate could open, so that the way still to go can be seen."""
    patients = max((points[-1].patients if points else 0) + patients_needed, 10)
    decades = math.ceil(math.log10(threshold * 5 / _LOWEST))
    if any(point.evidence > _LOWEST * 10**decades for point in points):
        decades += 2

    def x(count: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * count / patients, 1)

    def y(evidence: float) -> float:
        share = min(math.log10(max(evidence, _LOWEST) / _LOWEST) / decades, 1)
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    unit = 10 ** math.floor(math.log10(patients / 7))
    step = next(unit * times for times in (1, 2, 5, 10) if patients / (unit * times) <= 7)
    return Plot(
        line=[(x(0), y(1)), *((x(point.patients), y(point.evidence)) for point in points)],
        misses=[(x(point.patients), y(point.evidence)) for point in points if point.miss],
        threshold=y(threshold),
        across=[(x(count), f"{count:,}") for count in range(0, patients + 1, step)],
        up=[(y(tick), f"{tick:,g}") for tick in (_LOWEST * 10**n for n in range(decades + 1))],
    )
