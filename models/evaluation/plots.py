"""ROC, precision-recall and calibration curves, and a sheet of the worst errors."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from models.data.pixels import read_frame
from models.evaluation.measures import Scored, malignant, typed, with_polyp
from models.evaluation.outcomes import Outcome
from models.findings import ModelSet

ERRORS_OF_A_KIND = 6


def draw_plots(outcomes: Sequence[Outcome], model_set: ModelSet, folder: Path) -> None:
    frames = [each for each in outcomes if each.sample.whole_frame]
    lesions = [lesion for each in outcomes for lesion in each.lesions]
    tasks = {
        "polyp in the image": with_polyp(frames),
        "neoplastic lesion": typed((each, each.typing) for each in lesions),
        "malignant image": malignant(frames, model_set),
    }
    curves = {
        "roc": ("1 - specificity", "Sensitivity", _roc),
        "precision-recall": ("Recall", "Precision", _precision_recall),
        "calibration": ("Predicted probability", "Observed share", _calibration),
    }
    for name, (across, up, draw) in curves.items():
        figure = Figure((5.5, 5), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.grid(alpha=0.3)
        for task, scored in tasks.items():
            if scored.has_both:
                draw(axes, scored, f"{task} ({scored.labels.sum()} of {len(scored.labels)})")
                axes.legend()
        figure.savefig(folder / f"{name}.png", dpi=130)
    _error_sheet(outcomes).savefig(folder / "errors.png", dpi=100)


def _roc(axes: Axes, scored: Scored, label: str) -> None:
    axes.plot(*roc_curve(scored.labels, scored.scores)[:2], label=label)


def _precision_recall(axes: Axes, scored: Scored, label: str) -> None:
    precision, recall, _ = precision_recall_curve(scored.labels, scored.scores)
    axes.step(recall, precision, where="post", label=label)


def _calibration(axes: Axes, scored: Scored, label: str) -> None:
    observed, predicted = calibration_curve(scored.labels, scored.scores, n_bins=5)
    axes.plot([0, 1], [0, 1], ":", color="gray")
    axes.plot(predicted, observed, "o-", label=label)


def _errors(outcome: Outcome) -> Iterator[tuple[str, float]]:
    """Each error's kind, and how bad it is among its kind."""
    for each in outcome.lesions:
        if outcome.sample.located and not outcome.sample.close_up and not each.finding:
            yield "Missed lesion, share of the field", each.share
        if each.typing and each.typing.neoplastic != each.lesion.label.neoplastic:
            yield "Wrong type, with p", max(each.typing.p_neoplastic, 1 - each.typing.p_neoplastic)
    for finding, real in zip(outcome.result.findings, outcome.real, strict=False):
        if not real and outcome.sample.whole_frame:
            yield "False finding, score", finding.score
    p = outcome.result.malignancy_probability
    if p is not None and outcome.sample.malignant is not None:
        error = abs(outcome.sample.malignant - p)
        if error > 0.5:
            yield "Malignancy, off by", error


def _error_sheet(outcomes: Sequence[Outcome]) -> Figure:
    kinds: dict[str, dict[int, float]] = {}
    for index, outcome in enumerate(outcomes):
        for kind, badness in _errors(outcome):
            worst = kinds.setdefault(kind, {})
            worst[index] = max(worst.get(index, 0), badness)
    rows = max(1, len(kinds))
    figure = Figure((2.6 * ERRORS_OF_A_KIND, 2.6 * rows + 0.4), layout="constrained")
    figure.suptitle("The worst errors. Green is the truth, and cyan a finding.")
    for row, (kind, worst) in enumerate(sorted(kinds.items())):
        for column, index in enumerate(sorted(worst, key=lambda i: -worst[i])[:ERRORS_OF_A_KIND]):
            outcome = outcomes[index]
            axes = figure.add_subplot(rows, ERRORS_OF_A_KIND, row * ERRORS_OF_A_KIND + column + 1)
            axes.imshow(read_frame(outcome.sample)[0])
            title = f"{kind} {worst[index]:.2f}\n{outcome.sample.image.name[-36:]}"
            axes.set_title(title, fontsize=8, parse_math=False)
            axes.set_axis_off()
            for x, y, w, h in (each.lesion.box for each in outcome.lesions if each.lesion.box):
                axes.add_patch(Rectangle((x, y), w, h, fill=False, color="lime"))
            for finding in outcome.result.findings:
                axes.add_patch(Polygon(np.array(finding.outline), fill=False, color="cyan"))
    return figure
