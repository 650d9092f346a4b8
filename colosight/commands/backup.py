"""`colosight backup`: copy a running site to a folder."""

from pathlib import Path
from typing import Annotated

import typer

from colosight.options import By, Config, DataDir, open_site, open_store
from service.errors import UserError

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="Empty, or this site's last backup, to update.")],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Copy the database and the spool, as of one moment. The service may keep running."""
    from service.actions.backups import back_up

    done = back_up(open_site(config, data_dir), folder, open_store, by)
    print(f"{folder} holds {done.studies} studies and {done.files} files, with patient data.")
    if done.missing:
        raise UserError(
            f"{done.missing} files that the database names are missing from the spool, and so "
            "from the backup. The rest is complete. Check the spool's volume."
        )
