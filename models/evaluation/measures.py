"""Both papers' measures, at image, lesion and patient level, each with its interval."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models import metrics
from models.data.studies import STUDY_FRAMES, draw_studies, is_routine
from models.evaluation.outcomes import LesionOutcome, Outcome
from models.findings import Light, ModelSet, Status, Typing
from models.metrics import Confusion

PAPER_FRAME = 640 * 480
SIZE_BANDS = ((0, 1600), (1600, 1800), (1800, 3600), (3600, 14400), (14400, math.inf))
"""A box's area, with the field of view scaled to the first paper's 640 x 480."""


@dataclass(frozen=True)
class Measure:
    level: str
    """image, lesion or patient."""
    name: str
    subset: str
    value: float
    n: int
    k: int | None = None
    """The successes, if it is a proportion."""
    interval: tuple[float, float] | None = None
    """95%. Exact for a proportion, and otherwise from drawing whole groups."""


@dataclass(frozen=True)
class Scored:
    """A two-class task's truth and predictions."""

    labels: NDArray[np.bool_]
    scores: NDArray[np.float64]
    calls: NDArray[np.bool_]
    groups: Sequence[str]

    @classmethod
    def of(cls, rows: Iterable[tuple[bool, float, bool, str]]) -> "Scored":
        labels, scores, calls, groups = list(zip(*rows, strict=True)) or [(), (), (), ()]
        return cls(np.array(labels, bool), np.array(scores, float), np.array(calls, bool), groups)

    @property
    def has_both(self) -> bool:
        return bool(self.labels.any() and not self.labels.all())


def measure(outcomes: Sequence[Outcome], model_set: ModelSet) -> list[Measure]:
    """Whatever the labels allow."""
    frames = [outcome for outcome in outcomes if outcome.sample.whole_frame]
    lesions = [lesion for outcome in outcomes for lesion in outcome.lesions]
    return [
        *_detection(frames),
        *_typing([lesion for lesion in lesions if lesion.typing]),
        *_malignancy(frames, model_set),
        *_light_and_triage(outcomes),
    ]


def compare(first: Sequence[Outcome], second: Sequence[Outcome]) -> dict[str, float]:
    """McNemar's test on which polyp images each of two detectors finds a polyp in."""
    pairs = zip(first, second, strict=True)
    found = [(a.found, b.found) for a, b in pairs if a.sample.whole_frame and a.sample.lesions]
    table = Confusion.of([a for a, _ in found], [b for _, b in found])
    counts = {
        "both": table.tp,
        "only_first": table.fn,
        "only_second": table.fp,
        "neither": table.tn,
    }
    return {**counts, "p": metrics.mcnemar(table.fn, table.fp)}


def typed(calls: Iterable[tuple[LesionOutcome, Typing | None]]) -> Scored:
    return Scored.of(
        (bool(each.lesion.label.neoplastic), call.p_neoplastic, call.neoplastic, each.sample.group)
        for each, call in calls
        if call
    )


def malignant(frames: Iterable[Outcome], model_set: ModelSet) -> Scored:
    """A frame that got no probability counts as 0, since it raises no flag."""
    rows = [(each.sample, each.result.malignancy_probability) for each in frames]
    return Scored.of(
        (sample.malignant, p or 0.0, model_set.flags_frame(p), sample.group)
        for sample, p in rows
        if sample.malignant is not None and sample.light != Light.ENHANCED
    )


def with_polyp(frames: Iterable[Outcome]) -> Scored:
    rows = [(each.sample, [finding.score for finding in each.result.findings]) for each in frames]
    return Scored.of((not s.normal, max(all_, default=0), bool(all_), s.group) for s, all_ in rows)


def _detection(frames: Sequence[Outcome]) -> Iterator[Measure]:
    for subset, part in _by_source(frames):
        polyps = [each for each in part if each.sample.lesions]
        yield from _rate("image", "polyp found", subset, [each.found for each in polyps])
        boxed = [each.centred_in_a_box if each.sample.located else each.found for each in polyps]
        yield from _rate("image", "polyp found, judged by boxes", subset, boxed)
        outlined = [each for each in part if each.dice is not None]
        yield from _average("image", "mean Dice", subset, outlined, lambda each: each.dice)
        real = [verdict for each in part for verdict in each.real]
        yield from _rate("lesion", "findings that are real", subset, real)
        normals = [each for each in part if each.sample.normal]
        silent = [not each.result.findings for each in normals]
        yield from _rate("image", "normal, with no finding", subset, silent)
        name = f"false findings per {STUDY_FRAMES} normal captures"
        yield from _average("patient", name, subset, normals, lambda o: STUDY_FRAMES * len(o.real))
    lesions = [lesion for each in frames if each.sample.located for lesion in each.lesions]
    yield from _rate("lesion", "found", "all", [each.finding is not None for each in lesions])
    for low, high in SIZE_BANDS:
        band = [each for each in lesions if low <= each.share * PAPER_FRAME < high]
        subset = f"{low} to {high} px" if high < math.inf else f"over {low} px"
        yield from _rate("lesion", "found", subset, [each.finding is not None for each in band])


def _typing(lesions: Sequence[LesionOutcome]) -> Iterator[Measure]:
    for source, part in _by_source(lesions, with_all=False):
        whole = [each for each in part if not each.sample.close_up]
        by_size = sorted(whole, key=lambda each: each.share)
        subsets = {source: part, f"{source}, smallest third": by_size[: len(whole) // 3]}
        for light in Light:
            subsets[f"{source}, {light}"] = [each for each in part if each.sample.light == light]
        calls = {name: [(each, each.typing) for each in some] for name, some in subsets.items()}
        served = [(each, each.finding.typing) for each in whole if each.finding]
        for subset, pairs in {**calls, f"{source}, as detected": served}.items():
            yield from _two_class("lesion", "typing", subset, typed(pairs), full=subset == source)
            benign = [not each.lesion.label.neoplastic for each, _ in pairs]
            left = [bool(c and c.high_confidence and not c.neoplastic) for _, c in pairs]
            table = Confusion.of(benign, left).proportions()
            name = "high-confidence non-neoplastic"
            yield from _counted("lesion", f"{name}: NPV", subset, *table["precision"])
            yield from _counted("lesion", f"{name}: coverage", subset, *table["sensitivity"])


def _malignancy(frames: Sequence[Outcome], model_set: ModelSet) -> Iterator[Measure]:
    yield from _two_class("image", "malignancy", "all", malignant(frames, model_set))
    scored = [
        (each, p)
        for each in frames
        if (p := each.result.malignancy_probability) is not None
        and each.sample.malignant is not None
    ]
    studies: dict[str, list[Outcome]] = {}
    for each in frames:
        if each.sample.malignant is not None:
            studies.setdefault(each.sample.study_uid or each.sample.group, []).append(each)
    rows = []
    for study in studies.values():
        probabilities = (each.result.malignancy_probability for each in study)
        verdict = model_set.malignancy(p for p in probabilities if p is not None)
        score, flagged = (verdict.score, verdict.flagged) if verdict else (0.0, False)
        rows.append((any(o.sample.malignant for o in study), score, flagged, study[0].sample.group))
    yield from _two_class("patient", "malignancy", "by study or group", Scored.of(rows))

    def largest(outcome: Outcome) -> float:
        return max((lesion.share for lesion in outcome.lesions), default=0)

    routine = [p for each, p in scored if is_routine(each.sample, largest(each))]
    cancers = [p for each, p in scored if each.sample.malignant]
    yield from synthetic_studies(routine, cancers, model_set)


def synthetic_studies(
    routine: Sequence[float], cancers: Sequence[float], model_set: ModelSet
) -> Iterator[Measure]:
    """They reuse the same few frames, so `n` counts those, and no interval would be honest."""
    if not routine:
        return
    plain = draw_studies(routine)
    kinds = [("synthetic, normal frames and small polyps", plain, len(routine))]
    if cancers:
        added = np.hstack([plain, draw_studies(cancers, 2)])
        kinds.append(("synthetic, two malignant frames added", added, len(cancers)))
    for subset, studies, frames in kinds:
        verdicts = [model_set.malignancy(study) for study in studies.tolist()]
        flagged = float(np.mean([bool(verdict and verdict.flagged) for verdict in verdicts]))
        yield Measure("patient", "studies flagged", subset, flagged, frames)


def _light_and_triage(outcomes: Sequence[Outcome]) -> Iterator[Measure]:
    for light in Light:
        calls = [each.result.light for each in outcomes if each.sample.light == light]
        yield from _rate("image", "light right", light, [call == light for call in calls if call])
    frames = [each for each in outcomes if each.sample.whole_frame]
    for subset, normal in (("lesion frames", False), ("normal frames", True)):
        statuses = [each.result.status for each in frames if each.sample.normal == normal]
        yield from _rate("image", "skipped", subset, [s == Status.SKIPPED for s in statuses])


def _two_class(
    level: str, task: str, subset: str, scored: Scored, *, full: bool = True
) -> Iterator[Measure]:
    if not scored.has_both:
        return
    labels, scores, calls = scored.labels, scored.scores, scored.calls

    def table(rows: NDArray[np.intp]) -> Confusion:
        return Confusion.of(labels[rows], calls[rows])

    statistics: dict[str, Callable[[NDArray[np.intp]], float]] = {
        "AUC": lambda rows: metrics.roc_auc(labels[rows], scores[rows]),
        "average precision": lambda rows: metrics.average_precision(labels[rows], scores[rows]),
        "F1": lambda rows: table(rows).f_score(1),
        "F2": lambda rows: table(rows).f_score(2),
        "kappa": lambda rows: table(rows).kappa(),
    }
    everything = np.arange(len(labels))
    for name, statistic in list(statistics.items())[: None if full else 1]:
        interval = metrics.bootstrap(statistic, scored.groups)
        value = statistic(everything)
        yield Measure(level, f"{task}: {name}", subset, value, len(labels), interval=interval)
    for name, (k, n) in list(table(everything).proportions().items())[: None if full else 1]:
        yield from _counted(level, f"{task}: {name}", subset, k, n)


def _rate(level: str, name: str, subset: str, successes: ArrayLike) -> Iterator[Measure]:
    trials = np.asarray(successes, bool)
    return _counted(level, name, subset, int(trials.sum()), trials.size)


def _counted(level: str, name: str, subset: str, k: int, n: int) -> Iterator[Measure]:
    if n:
        yield Measure(level, name, subset, k / n, n, k, metrics.clopper_pearson(k, n))


def _average(
    level: str, name: str, subset: str, outcomes: Sequence[Outcome], of: Callable[[Outcome], Any]
) -> Iterator[Measure]:
    if outcomes:
        values = np.array([of(each) for each in outcomes], float)
        groups = [each.sample.group for each in outcomes]
        interval = metrics.bootstrap(lambda rows: float(values[rows].mean()), groups)
        yield Measure(level, name, subset, float(values.mean()), len(values), interval=interval)


def _by_source(items: Sequence[Any], *, with_all: bool = True) -> Iterator[tuple[str, list[Any]]]:
    sources = sorted({item.sample.source for item in items})
    if with_all or len(sources) == 1:
        yield "all", list(items)
    for source in sources if len(sources) > 1 else []:
        yield source or "unnamed", [item for item in items if item.sample.source == source]
