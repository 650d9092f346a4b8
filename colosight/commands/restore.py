"""`colosight restore`: make a site from a backup."""

from pathlib import Path
from typing import Annotated

import typer

from colosight.options import By, Config, DataDir, open_site, open_store

app = typer.Typer()


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="What `colosight backup` wrote.")],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Fill an empty site, on either database, from a backup of either."""
    from service.actions import backups

    store = open_site(config, data_dir, create=True)
    done = backups.restore(folder, store, open_store, by)
    print(f"Restored {done.studies} studies and {done.files} files to {store.settings.data_dir}.")
    if done.set_aside:
        aside = store.settings.data_dir / backups.AFTER_BACKUP
        print(f"{done.set_aside} files that came after the backup are now in {aside}.")
        print("Send them to the service again, then delete that folder.")
