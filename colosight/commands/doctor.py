"""`colosight doctor`: check everything that `serve` needs, and say how to fix what is wrong."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import typer

from colosight.checks import Check, Level, Note
from colosight.options import (
    AeTitle,
    Config,
    DataDir,
    Destinations,
    Device,
    DicomPort,
    HttpPort,
    Json,
    Weights,
)
from colosight.printing import say
from models.errors import ModelError
from service.errors import UserError

app = typer.Typer()


@app.command()
def doctor(
    config: Config = None,
    data_dir: DataDir = None,
    destination: Destinations = None,
    ae_title: AeTitle = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    device: Device = None,
    weights: Weights = None,
    as_json: Json = False,
) -> None:
    """Check the settings, the weights and every peer. Ends with 1 if there is a problem."""
    notes = []
    for subject, note in _notes(
        config,
        data_dir=data_dir,
        destinations=destination or None,
        ae_title=ae_title,
        dicom_port=dicom_port,
        http_port=http_port,
        device=device,
        weights=weights,
    ):
        notes.append({"subject": subject, **note._asdict()})
        if not as_json:
            level = note.level if note.level is Level.OK else note.level.upper()
            say(f"{level:<8} {subject}: {note.text}")
    problems = sum(note["level"] is Level.PROBLEM for note in notes)
    if as_json:
        print(json.dumps({"ok": not problems, "checks": notes}))
    else:
        say(f"\nProblems to fix: {problems}." if problems else "\nNo problem found.")
    raise typer.Exit(bool(problems))


def _notes(config: Path | None, **flags: Any) -> Iterator[tuple[str, Note]]:
    import logging

    from colosight.checks import peers, site
    from colosight.configuration import load_settings

    # Every failure is told here in plain words, which a library's own log would only repeat.
    logging.disable()
    try:
        settings = load_settings(config, **flags)
    except UserError as error:
        yield "Settings", Note(Level.PROBLEM, str(error))
        return
    checks: dict[str, Check] = {
        "Settings": partial(site.check_settings, settings),
        "Data folder": partial(site.check_folder, settings),
        "Database": partial(site.check_database, settings),
        "Broker": partial(site.check_broker, settings),
        "Ports": partial(site.check_ports, settings),
        "Models": partial(site.check_models, settings),
    }
    for each in settings.destinations:
        checks[f"Destination {each.name}"] = partial(peers.check_destination, each, settings)
    if archive := settings.archive:
        checks[f"Archive {archive.name}"] = partial(peers.check_archive, archive, settings)
    for subject, check in checks.items():
        try:
            yield from ((subject, note) for note in check())
        except (UserError, ModelError) as error:
            yield subject, Note(Level.PROBLEM, str(error))
