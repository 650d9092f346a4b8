"""`colosight evaluate`: measure weights on labelled images."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from colosight.options import Config, Data, Device, Json, Weights
from colosight.printing import print_table, progress_bar, say

if TYPE_CHECKING:
    from models.evaluation.measures import Measure

app = typer.Typer()


@app.command()
def evaluate(
    data: Data,
    weights: Weights = None,
    split: Annotated[
        Literal["test", "val", "train", "all"],
        typer.Option(help="Use all for images that the weights have never seen."),
    ] = "test",
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="A folder for the JSON and the plots.")
    ] = None,
    compare: Annotated[
        Path | None, typer.Option(help="Other weights, for McNemar's test of the two detectors.")
    ] = None,
    config: Config = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Measure weights on labelled images, through the path that serves."""
    import json
    from dataclasses import asdict
    from importlib.util import find_spec

    from colosight.configuration import load_settings
    from models.data.reading import read_samples
    from models.errors import ModelError
    from models.evaluation import measures
    from models.evaluation.outcomes import run_samples
    from models.pipeline import Pipeline
    from service.media.images import open_image

    settings = load_settings(config, device=device, weights=weights)
    everything = read_samples(data)
    samples = [sample for sample in everything if split in ("all", sample.split)]
    if not samples:
        raise ModelError(f"None of the {len(everything)} images is in {split}. Use --split all.")
    if out:
        if not find_spec("matplotlib"):
            raise ModelError("The plots need Matplotlib. Install it with pip, or omit --out.")
        out.mkdir(parents=True, exist_ok=True)

    where = settings.device, settings.cache_dir, settings.threads
    pipeline = Pipeline(settings.weights, *where)
    rival = Pipeline(compare, *where) if compare else None
    with progress_bar("Evaluating", len(samples)) as progress:
        outcomes = run_samples(samples, pipeline, open_image, progress)
    model_set = pipeline.model_set
    figures = measures.measure(outcomes, model_set)
    seen = sum(sample.study_uid in model_set.trained_on for sample in samples)
    origins = {sample.malignancy_origin for sample in samples if sample.malignant}
    document: dict[str, Any] = {
        "weights": model_set.digest,
        "runtime": model_set.runtime,
        "thresholds": dict(model_set.thresholds),
        "split": split,
        "images": len(samples),
        "images_from_studies_trained_on": seen,
        "malignancy_label_origins": sorted(origins),
        "measures": [asdict(figure) for figure in figures],
    }
    if rival:
        document["mcnemar"] = measures.compare(outcomes, run_samples(samples, rival, open_image))
    text = json.dumps(document, indent=2)
    if out:
        from models.evaluation.plots import draw_plots

        (out / "measures.json").write_text(text + "\n")
        draw_plots(outcomes, model_set, out)
    if as_json:
        print(text)
        return

    say(f"Weights {model_set.digest}, {model_set.runtime}")
    say(f"{len(samples)} of {len(everything)} images (--split {split})\n")
    ordered = sorted(figures, key=lambda figure: figure.level)
    print_table(("Level", "Measure", "Of", "Value", "95% interval", "Count"), map(_row, ordered))
    if origins:
        say(f"\nMalignancy labels: {', '.join(sorted(origins))}.")
    if seen:
        say(f"{seen} images are from studies that these weights were trained on.")
    if rival:
        counts = "{only_first} only by these weights, {only_second} only by the others, p = {p:.2g}"
        say("Polyp found: " + counts.format(**document["mcnemar"]))
    if out:
        say(f"The plots and measures.json are in {out}.")


def _row(figure: "Measure") -> tuple[str, ...]:
    interval = "{:.3f} to {:.3f}".format(*figure.interval) if figure.interval else ""
    count = f"{figure.n}" if figure.k is None else f"{figure.k} of {figure.n}"
    return figure.level, figure.name, figure.subset, f"{figure.value:.3f}", interval, count
