"""`colosight backfill`: pull past colonoscopies from the PACS."""

import json
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from colosight.options import By, Config, DataDir, Json, open_site
from colosight.printing import print_table, progress_bar, say
from service.errors import UserError

app = typer.Typer()

_DAY = ["%Y-%m-%d", "%Y%m%d"]


@app.command()
def backfill(
    by: By,
    first: Annotated[
        datetime | None, typer.Option("--from", formats=_DAY, help="The first study date.")
    ] = None,
    last: Annotated[
        datetime | None, typer.Option("--to", formats=_DAY, help="The last.", show_default="today")
    ] = None,
    accessions: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A list, or a CSV or Excel file with that column."
        ),
    ] = None,
    archive: Annotated[
        str | None, typer.Option(metavar="AET@HOST:PORT", show_default="the archive setting")
    ] = None,
    modality: Annotated[
        list[str] | None, typer.Option(help="Treat this modality like ES. May be repeated.")
    ] = None,
    method: Annotated[
        Literal["get", "move"] | None, typer.Option(show_default="C-GET if it is offered")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, and pull nothing.")] = False,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Pull past colonoscopies from the PACS, as evidence. Run it again to resume."""
    from colosight.configuration import load_settings
    from service import logs
    from service.actions import backfill as action
    from service.dicom.query import open_archive
    from service.pathology.accessions import read_accessions

    if bool(first) == bool(accessions) or (last and not first):
        raise UserError("Say what to pull: either --from (and --to), or --accessions FILE.")
    start, end = (day.date() if day else date.today() for day in (first, last))
    if start > end:
        raise UserError(f"--from {start} is after {end}. Give the earlier date first.")
    listed = read_accessions(accessions.read_bytes(), accessions.name) if accessions else []
    peer = load_settings(config, data_dir=data_dir, archive=archive).archive
    if peer is None:
        raise UserError("No archive is set. Name the PACS with --archive AET@host:port.")
    store = open_site(config, data_dir)
    logs.configure(store.settings.model_copy(update={"log_level": "warning"}), "backfill")

    unknown: list[str] = []
    with (
        open_archive(peer, store.settings) as link,
        progress_bar("Searching", len(listed) or (end - start).days + 1) as advance,
    ):
        chosen = action.choose_method(link, peer, action.Method(method) if method else None)
        if listed:
            found, unknown = action.find_by_accession(link, listed, advance)
        else:
            found = action.find_by_date(link, start, end, modality or (), advance)

    if dry_run:
        wanted = action.needed(store, found)
        tally = action.Tally(already_here=len(found) - len(wanted))
    else:
        with progress_bar("Pulling", len(found)) as advance:
            tally, wanted = action.pull(store, peer, found, chosen, by, advance), []

    if as_json:
        rest = {"not_found": unknown, "would_pull": [study._asdict() for study in wanted]}
        print(json.dumps({"found": len(found), **asdict(tally), **rest}))
    else:
        if wanted:
            rows = [(study.accession, study.description, study.uid) for study in wanted]
            print_table(("Accession", "Description", "Study UID"), rows)
        done = f"{len(wanted)} would be pulled" if dry_run else f"{tally.pulled} pulled"
        say(f"Studies found: {len(found)}; {done}; {tally.already_here} already here.")
        if unknown:
            say(f"Not in {peer.name}: {', '.join(unknown)}")
        if tally.pulled:
            say("`colosight serve` analyses them behind live work, and sends no results.")
        for study_uid, problem in tally.incomplete.items():
            say(f"Incomplete: study {study_uid}: {problem}.")
    if tally.incomplete:
        hint = "`colosight serve` is running and lists the archive among its callers"
        raise UserError(
            f"{len(tally.incomplete)} of the studies didn't come whole. "
            + (f"Check that {hint}, " if chosen is action.Method.MOVE else "Try --method move, or ")
            + "run the same command again to resume."
        )
