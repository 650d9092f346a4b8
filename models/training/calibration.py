"""Turns held-out predictions into calibrated probabilities and thresholds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.crops import SIZE_FLOOR
from models.data.studies import STUDY_FRAMES, draw_studies
from models.findings import patient_score
from models.metrics import roc_auc
from models.outlines import OUTLINE_LOGIT
from models.weights import Card

Rows = Sequence[dict[str, Any]]

PAPER_CUTOFF = 0.2
SURE_NPV = 0.95
"""Above the 0.90 that diagnose-and-leave needs, since other images will do worse than these."""
SURE_PPV = 0.95
FEWEST_SURE_CALLS = 20
FALSE_FLAG_RATE = 0.01
"""Of routine studies. It is a fifth of the aim, since other centres' frames reach higher."""
TAIL = 0.05
"""The share of routine frames whose logits show how fast the high ones thin out."""


def calibrate_detector(card: Card, rows: Rows, *, paper: bool) -> Card:
    """A missed polyp frame costs twice what a normal frame with a finding does."""
    pairs = [pair for row in rows for pair in zip(row["logits"], row["real"], strict=True)]
    judged = np.array([pair for pair in pairs if pair[1] is not None], float).reshape(-1, 2)
    logits, real = judged[:, 0], judged[:, 1] > 0

    def best(row: dict[str, Any]) -> float:
        both = zip(row["logits"], row["real"], strict=True)
        return max((x for x, hit in both if row["normal"] or hit is not False), default=-50.0)

    polyps = np.array([best(row) for row in rows if not row["normal"]])
    normals = np.array([best(row) for row in rows if row["normal"]])

    def errors(cut: float) -> float:
        # Soft counts, so that the choice doesn't hang on one frame.
        def above(values: NDArray[np.float64]) -> float:
            return float((0.5 + 0.5 * np.tanh(values - cut)).sum())

        missed = 1 - above(polyps) / max(len(polyps), 1)
        false = above(logits[~real]) / max(above(logits), 1)
        return 2 * missed + above(normals) / max(len(normals), 1) + false / 2

    cut = float(min(np.arange(OUTLINE_LOGIT, 6, 0.1), key=errors))
    if paper:
        cut = float(np.log(PAPER_CUTOFF / (1 - PAPER_CUTOFF)))
    else:
        card = _platt(card, logits, real)
    figures = {
        "polyp frames found": _mean(polyps >= cut),
        "normal frames with no finding": _mean(normals < cut),
        "findings that are real": _mean(real[logits >= cut]),
    }
    return _finished(card, {"finding": card.probability(cut)}, figures)


def calibrate_classifier(card: Card, rows: Rows, *, paper: bool) -> Card:
    """High confidence reaches as far as the held-out calls stay right. With too few, nowhere."""
    typed = [row for row in rows if row["label"] is not None]
    logits = np.array([row["logit"] for row in typed])
    labels = np.array([row["label"] for row in typed], bool)
    # Tiny lesions never get a sure call. Nearly all are non-neoplastic, and would flatter it.
    large = np.array([row["share"] >= SIZE_FLOOR for row in typed], bool)
    card = card if paper else _platt(card, logits, labels)
    p = card.probability(logits)
    low = _sure_below(p[large], ~labels[large], SURE_NPV)
    high = 1 - _sure_below(1 - p[large], labels[large], SURE_PPV)
    same = [value for row in rows for value in row["same"]]
    other = [value for row in rows for value in row["other"]]
    # A wrong merge hides a lesion and a wrong split only repeats one, so merging is the stricter.
    same_lesion = float(np.quantile(other, 0.995)) if len(other) >= 200 else 0.95
    other_lesion = float(np.quantile(same, 0.05)) if len(same) >= 20 else 0.2
    thresholds = {
        "neoplastic": 0.5,
        "surely_non_neoplastic": low,
        "surely_neoplastic": high,
        "same_lesion": same_lesion,
        "other_lesion": min(other_lesion, same_lesion),
    }
    figures = {
        "AUC": roc_auc(labels, p),
        "NPV of high-confidence calls": _mean(~labels[large & (p < low)]),
        "non-neoplastic lesions that they cover": _mean((large & (p < low))[~labels]),
    }
    return _finished(card, thresholds, figures)


def calibrate_crcnet(card: Card, rows: Rows, *, paper: bool) -> Card:
    """Sets both thresholds by how often a study of normal frames and small polyps passes them."""
    logits = np.array([row["logit"] for row in rows])
    labels = np.array([row["label"] for row in rows], bool)
    card = card if paper else _platt(card, logits, labels)
    p = card.probability(logits)
    routine = logits[[row["routine"] for row in rows]]
    routine = routine if routine.size else logits[~labels]
    limit = rarely_passed(routine, FALSE_FLAG_RATE / STUDY_FRAMES)
    # A handful of held-out frames can't show how high the rare benign one reaches, hence the floor.
    frame = max(float(card.probability(limit)), 0.2)
    scores = [patient_score(study) for study in draw_studies(card.probability(routine))]
    score = max(float(np.quantile(scores, 1 - FALSE_FLAG_RATE)), patient_score([frame]))
    figures = {"AUC": roc_auc(labels, p), "malignant frames flagged": _mean(p[labels] >= frame)}
    return _finished(card, {"malignant_frame": frame, "malignant_score": score}, figures)


def rarely_passed(values: NDArray[np.float64], rate: float) -> float:
    """The level that this share of new values would pass, from an exponential fit to the tail.

    The rate is one frame in thousands. The highest held-out frame is too unsteady a guide to that.
    But the fit is trusted only to three times as many values as there are: from a few dozen, it
    would run on past the cancers too.
    """
    rate = min(max(rate, 1 / (3 * len(values))), TAIL)
    start = float(np.quantile(values, 1 - TAIL))
    return start + float((values[values >= start] - start).mean() * np.log(TAIL / rate))


def _platt(card: Card, logits: NDArray[np.float64], labels: NDArray[np.bool_]) -> Card:
    """Left as it is where too few of either class, or a useless network, allow no fit."""
    from sklearn.linear_model import LogisticRegression

    if min(labels.sum(), (~labels).sum()) < 5:
        return card
    fit = LogisticRegression(C=10).fit(logits[:, None], labels)
    slope, intercept = float(fit.coef_[0, 0]), float(fit.intercept_[0])
    return replace(card, slope=slope, intercept=intercept) if slope > 0 else card


def _sure_below(p: NDArray[np.float64], right: NDArray[np.bool_], wanted: float) -> float:
    """The highest limit, up to 0.25, below which enough calls were right."""
    for limit in np.arange(0.25, 0, -0.005):
        calls = right[p < limit]
        if calls.size >= FEWEST_SURE_CALLS and calls.mean() >= wanted:
            return round(float(limit), 3)
    return 0.0


def _mean(values: NDArray[np.bool_]) -> float:
    return float(values.mean()) if values.size else float("nan")


def _finished(card: Card, thresholds: dict[str, float], figures: dict[str, float]) -> Card:
    return replace(
        card,
        thresholds={name: round(float(value), 5) for name, value in thresholds.items()},
        figures={name: round(value, 4) for name, value in figures.items() if not np.isnan(value)},
    )
