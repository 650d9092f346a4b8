"""`colosight train`: fit one network, and choose its thresholds."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from colosight.options import Data, Device

app = typer.Typer()


@app.command()
def train(
    network: Annotated[
        Literal["detector", "classifier", "crcnet", "light"], typer.Argument(help="What to train.")
    ],
    data: Data,
    out: Annotated[Path, typer.Option(help="The weights folder to write into.")] = Path("runs"),
    recipe: Annotated[
        str, typer.Option(help="finetune; from ImageNet, quick (CPU) or full (GPU); or paper.")
    ] = "finetune",
    weights: Annotated[
        Path | None, typer.Option(help="The weights to fine-tune.", show_default="the shipped")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=64, max=1024, help="The input's side, a multiple of 32 px.")
    ] = None,
    epochs: Annotated[float | None, typer.Option(min=0.01, show_default="the recipe's")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="Shorten each fit's schedule to end in time.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, help="Cross-validate for the thresholds, and fit on train and val."),
    ] = None,
    label_origin: Annotated[
        str, typer.Option(help="Where labels come from if the data don't say, such as pathology.")
    ] = "unstated",
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    device: Device = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint.")] = False,
) -> None:
    """Train one network on labelled images, and choose its thresholds."""
    from rich.console import Console
    from rich.progress import Progress, TaskID, TextColumn

    from colosight.configuration import load_settings
    from models.data.reading import read_samples
    from models.errors import ModelError
    from models.training import run
    from models.weights import Network

    samples = read_samples(data, label_origin)
    plan = run.Plan(
        network=Network(network),
        out=out,
        recipe=recipe,
        start=weights,
        size=size,
        epochs=epochs,
        minutes=minutes,
        folds=folds or 0,
        seed=seed,
        device=load_settings(device=device).device,
        resume=resume,
    )
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[loss]}"))
    bars: dict[str, TaskID] = {}
    with Progress(*columns, console=console) as progress:

        def report(stage: str, done: float, loss: float) -> None:
            note = "" if math.isnan(loss) else f"loss {loss:.3f}"
            if stage not in bars:
                bars[stage] = progress.add_task(stage, total=1, loss=note)
            tenth = int(10 * done) > int(10 * progress.tasks[bars[stage]].completed)
            if tenth and not console.is_terminal:  # A log file shows no bar until the end.
                console.print(f"{stage}: {done:.0%} {note}")
            progress.update(bars[stage], completed=done, loss=note)

        try:
            written = run.train(plan, samples, report)
        except OSError as error:
            raise ModelError(f"Training stopped: {error}. Mend that, and add --resume.") from error

    for name, value in written.card.figures.items():
        print(f"Held out, {name}: {value:.3f}")
    print(f"Wrote {written.path}. Measure it with `colosight evaluate DATA --weights {out}`,")
    print(f"and serve it by setting COLOSIGHT_WEIGHTS={out.resolve()}.")
