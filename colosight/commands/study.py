"""`colosight study`: see where a study stands, and move it on."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from colosight.options import LARGEST_ID, By, Config, DataDir, StudyKey, find_study_id, open_site
from colosight.printing import print_table, say
from service.errors import UserError

if TYPE_CHECKING:
    from service.store.database import Store

app = typer.Typer(no_args_is_help=True, help="See where a study stands, and move it on.")

Captures = Annotated[
    list[int] | None,
    typer.Argument(help="Capture numbers from `study show`.", show_default="all that are held"),
]


@app.command("list")
def list_studies(
    state: Annotated[
        str | None, typer.Option(help="Only analysing, reported, held, failed or ignored.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=LARGEST_ID)] = 30,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """The studies that arrived last."""
    from sqlalchemy import select

    from service.store.tables.studies import Study, StudyState

    latest = select(Study).order_by(Study.last_capture_at.desc()).limit(limit)
    if state:
        if state not in list(StudyState):
            raise UserError(f"No state is called {state!r}. Choose from {', '.join(StudyState)}.")
        latest = latest.filter_by(state=StudyState(state))
    with open_site(config, data_dir).read() as session:
        rows = [
            (s.accession or s.uid, f"{s.examined_at:%Y-%m-%d %H:%M}", s.state, s.reason)
            for s in session.scalars(latest)
        ]
    print_table(("Study", "Examined", "State", "Why"), rows)


@app.command()
def show(study: StudyKey, config: Config = None, data_dir: DataDir = None) -> None:
    """Why a study has, or hasn't, a report in the PACS."""
    from service.actions.holds import held_captures
    from service.store.standing import standing
    from service.store.studies import find_study

    store = open_site(config, data_dir)
    with store.read() as session:
        found = find_study(session, study)
        say(f"{found.patient_name} (ID {found.patient.identifier or 'none'}), study {found.uid}")
        say("\n".join(standing(session, found, store.settings)) + "\n")
        held = {
            c.id: f"{c.patient_name} (ID {c.patient_id})" for c in held_captures(store, found.id)
        }
        rows = [
            (c.id, c.number, c.status, " ".join(filter(None, (c.reason, held.get(c.id)))))
            for c in found.captures
        ]
        print_table(("Capture", "Image", "Status", "Why"), rows)


@app.command()
def retry(study: StudyKey, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Try failed captures, the report and undelivered results again."""
    from service.actions import studies

    store = open_site(config, data_dir)
    studies.retry(store, study_id := find_study_id(store, study), by)
    _say_standing(store, study_id)


@app.command()
def withdraw(
    study: StudyKey,
    by: By,
    captures: Captures = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Take captures out of a study."""
    from service.actions.holds import withdraw_captures

    _settle(withdraw_captures, open_site(config, data_dir), study, captures, by)


@app.command()
def keep(
    study: StudyKey,
    by: By,
    captures: Captures = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Count held or withdrawn captures as this study's and its patient's."""
    from service.actions.holds import keep_captures

    _settle(keep_captures, open_site(config, data_dir), study, captures, by)


@app.command()
def reassign(
    study: StudyKey,
    capture: Annotated[int, typer.Argument(help="A held capture that names the right patient.")],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Give a study to another patient, as after a correction in the PACS."""
    from service.actions import holds

    store = open_site(config, data_dir)
    holds.reassign_study(store, study_id := find_study_id(store, study), capture, by)
    _say_standing(store, study_id)


def _settle(
    action: Callable[["Store", int, list[int], str], None],
    store: "Store",
    key: str,
    captures: list[int] | None,
    by: str,
) -> None:
    from service.actions.holds import held_captures

    study_id = find_study_id(store, key)
    if not (captures := captures or [held.id for held in held_captures(store, study_id)]):
        raise UserError(
            "This study has no held capture. Name captures by their numbers in `study show`."
        )
    action(store, study_id, captures, by)
    _say_standing(store, study_id)


def _say_standing(store: "Store", study_id: int) -> None:
    from service.store.standing import standing
    from service.store.tables.studies import Study

    with store.read() as session:
        say(standing(session, session.get_one(Study, study_id), store.settings)[0])
