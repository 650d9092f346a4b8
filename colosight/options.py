"""Options that several commands share, and the site that they name."""

import getpass
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.errors import UserError

if TYPE_CHECKING:
    from service.settings import Settings
    from service.store.database import Store

Config = Annotated[
    Path | None, typer.Option(help="The TOML settings file.", show_default="colosight.toml")
]
DataDir = Annotated[
    Path | None, typer.Option(help="The site's data folder.", show_default="colosight-data")
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="auto")]
Weights = Annotated[Path | None, typer.Option(help="A folder of weights to use over the shipped.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
AeTitle = Annotated[str | None, typer.Option(show_default="COLOSIGHT")]
DicomPort = Annotated[int | None, typer.Option(show_default="11112")]
HttpPort = Annotated[int | None, typer.Option(show_default="8080")]
Destinations = Annotated[
    list[str] | None,
    typer.Option(metavar="AET@HOST:PORT", help="Where results go. May be repeated."),
]
StudyKey = Annotated[str, typer.Argument(metavar="STUDY", help="Its accession number or UID.")]
Data = Annotated[
    list[Path],
    typer.Argument(help="Manifests, folders with images/ and masks/, or a folder per class."),
]
LARGEST_ID = 2**31 - 1


def _person() -> str:
    """Under sudo, the person who typed the command, and not the service's user."""
    return os.environ.get("SUDO_USER") or getpass.getuser()


By = Annotated[
    str, typer.Option(default_factory=_person, help="Who does this.", show_default="you")
]


def open_store(settings: "Settings") -> "Store":
    """The site's store, created if need be, and up to date."""
    from sqlalchemy.exc import DBAPIError

    from migrations import upgrade
    from service.store.database import Store

    store = Store(settings)
    try:
        upgrade(store)
    except DBAPIError as error:
        cause = str(error.orig).strip().splitlines()[0]
        setting = "database_url" if settings.database_url else "data_dir"
        raise UserError(f"The database can't be opened: {cause}. Check {setting}.") from error
    return store


def open_site(config: Path | None, data_dir: Path | None, *, create: bool = False) -> "Store":
    """The store that --config and --data-dir name. A mistyped folder isn't made into a new site."""
    from colosight.configuration import load_settings
    from service.store import pairing
    from service.store.database import SQLITE_FILE

    settings = load_settings(config, data_dir=data_dir)
    if not (create or settings.database_url or (settings.data_dir / SQLITE_FILE).exists()):
        raise UserError(
            f"There is no Colosight site in {settings.data_dir}. Name its folder with --data-dir, "
            "or start one with `colosight serve`."
        )
    store = open_store(settings)
    # With a mistyped database_url, an imported miss would go into an empty database.
    if not create and pairing.database_mark(store) is None:
        pairing.check_paired(store)
    return store


def find_study_id(store: "Store", key: str) -> int:
    from service.store.studies import find_study

    with store.read() as session:
        return find_study(session, key).id
