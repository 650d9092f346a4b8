"""`colosight export`: the site's own training data."""

from pathlib import Path
from typing import Annotated

import typer

from colosight.options import By, Config, DataDir, open_site

app = typer.Typer()


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="A new folder. It will hold patient data.")],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write the frames that have pathology or a clinician's correction, for `colosight train`."""
    from service.actions.export import export_manifest

    exported = export_manifest(open_site(config, data_dir), folder, by)
    print(f"Frames listed in {exported.manifest}: {exported.frames}")
    if exported.unreadable:
        print(f"{exported.unreadable} more were left out, since their pixels are gone.")
