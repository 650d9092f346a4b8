"""`colosight move`: from the embedded database to PostgreSQL."""

from typing import Annotated

import typer

from colosight.options import By, Config, DataDir, open_store
from service.errors import UserError

app = typer.Typer()


@app.command()
def move(
    by: By,
    to: Annotated[
        str | None,
        typer.Argument(help="An empty database's postgresql:// URL.", show_default="database_url"),
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Move a stopped embedded site's data to PostgreSQL. The spool stays where it is."""
    from colosight.configuration import load_settings
    from service.actions.moving import move_site
    from service.store.database import SQLITE_FILE

    settings = load_settings(config, data_dir=data_dir, database_url=to)
    if not settings.database_url:
        raise UserError("Name the PostgreSQL database: as an argument, or as database_url.")
    if not (settings.data_dir / SQLITE_FILE).exists():
        raise UserError(f"There is no embedded site in {settings.data_dir}. Check --data-dir.")
    embedded = open_store(settings.model_copy(update={"database_url": None}))
    old = move_site(embedded, open_store(settings), by)
    print("Moved. Start `colosight serve` with database_url set, and the same data folder.")
    print(f"Once it works, delete {old}, which holds patient data.")
