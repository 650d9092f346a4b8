"""`colosight demo`: the whole path, on this machine, with nothing to set up."""

from pathlib import Path
from typing import Annotated

import typer

from colosight.options import Device, Weights
from colosight.signals import unwind_when_ended
from service.errors import UserError

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(help="DICOM files, images or videos.", show_default="a synthetic phantom"),
    ] = None,
    out: Annotated[Path, typer.Option(help="Where the results are saved.")] = Path("demo-output"),
    device: Device = None,
    weights: Weights = None,
) -> None:
    """Run the service and a stand-in PACS on one study, and show the results."""
    from colosight.demo.run import demonstrate
    from colosight.offline.inputs import find_files

    files = None
    if folder:
        # The last run's pictures may lie within the folder, and are no captures.
        files = [
            file for file in find_files([folder]) if out.resolve() not in file.resolve().parents
        ]
        if not files:
            raise UserError(f"{folder} holds nothing outside {out}. Name another --out.")
    given = {"--device": device, "--weights": weights}
    unwind_when_ended()
    demonstrate(files, out, [f"{name}={value}" for name, value in given.items() if value])
