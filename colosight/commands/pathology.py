"""`colosight pathology`: import and match the laboratory's results."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from colosight.options import (
    LARGEST_ID,
    By,
    Config,
    DataDir,
    Json,
    StudyKey,
    find_study_id,
    open_site,
)
from colosight.printing import print_table, say
from service.errors import UserError
from service.pathology.rows import DateOrder

app = typer.Typer(no_args_is_help=True, help="Import and match the laboratory's results.")

JarId = Annotated[
    int,
    typer.Argument(metavar="JAR", min=1, max=LARGEST_ID, help="Its number in `waiting` or `show`."),
]
_SHORT_FILE = 100


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A CSV or Excel file.")],
    by: By,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the result; store nothing.")
    ] = False,
    dates: Annotated[DateOrder | None, typer.Option(help="How to read 01/02/2026.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Store a file's results and match them. Exits with 1 if a row was refused."""
    from service.actions.pathology import import_pathology
    from service.pathology.sheets import MAX_BYTES

    try:
        with file.open("rb") as source:
            content = source.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{file} can't be read: {error.strerror}.") from error
    # Results may come before the first study. But a site that is made unasked, in whatever folder
    # a nightly job happens to run in, would swallow the misses.
    fresh = bool(data_dir and not (data_dir.is_dir() and any(data_dir.iterdir())))
    store = open_site(config, data_dir, create=fresh)
    if fresh and not store.settings.database_url:
        print(f"There was no site in {data_dir}, so an empty one was made.", file=sys.stderr)
    result = import_pathology(store, content, file.name, by, dry_run=dry_run, dates=dates)
    if as_json:
        print(json.dumps(result, indent=2, default=vars))
    else:
        rows = result.rows
        if len(rows) > _SHORT_FILE:
            rows = [row for row in rows if row.reason or row.change == "corrected"]
            say(f"Rows that need a look, at most {_SHORT_FILE}. --json gives every row.")
        print_table(
            ("Row", "Examination", "Histology", "Lesion", "Status", "Change", "Why"),
            (
                (
                    r.row,
                    r.examination,
                    r.histology or r.text,
                    _listed(r.lesions),
                    r.status,
                    r.change,
                    r.reason,
                )
                for r in sorted(rows, key=lambda row: row.status != "refused")[:_SHORT_FILE]
            ),
        )
        counts = ", ".join(f"{count} {kind}" for kind, count in result.counts.items() if count)
        say(f"\nRows: {counts or 'none'}.{' Nothing was stored.' * dry_run}")
        if result.ignored_columns:
            say(f"Columns that were not used: {', '.join(result.ignored_columns)}.")
    if refused := result.counts["refused"]:
        step = "Mend them, and import it again."
        if not dates and any("day first" in (row.reason or "") for row in result.rows):
            step += " For dates, add --dates day-first or --dates month-first."
        raise UserError(f"Rows of {file.name} that were refused: {refused}. {step}")


@app.command()
def waiting(
    limit: Annotated[int, typer.Option(min=1, max=10_000)] = 100,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """The jars that wait for a person or for their examination."""
    from service.actions.jars import waiting_jars

    total, jars = waiting_jars(open_site(config, data_dir), limit=limit)
    print_table(
        ("Jar", "Examination", "Label", "Site", "Result", "Why"),
        ((j.id, j.examination, j.label, j.site, j.text, j.reason) for j in jars),
    )
    print(f"\n{len(jars)} of {total}. Settle them with `pathology assign` and `pathology correct`.")


@app.command()
def show(study: StudyKey, config: Config = None, data_dir: DataDir = None) -> None:
    """An examination's jars, each with its history."""
    from service.actions.jars import study_jars

    store = open_site(config, data_dir)
    jars = study_jars(store, find_study_id(store, study))
    for jar, versions in jars:
        result = jar.histology or jar.text
        match = jar.reason or (f"Lesion {_listed(jar.lesions)}." if jar.lesions else "No lesion.")
        say(f"Jar {jar.id}{f' ({jar.label})' * bool(jar.label)}: {result}. {match}")
        for version in versions:
            say(f"  {version.at.astimezone():%Y-%m-%d %H:%M} {version.who}: {version.what}")
    if not jars:
        say("It has no pathology.")


@app.command()
def assign(
    jar: JarId,
    by: By,
    lesions: Annotated[list[int] | None, typer.Argument(help="The lesions that it holds.")] = None,
    study: Annotated[
        str | None, typer.Option(help="Its examination, if that is wrong or unknown.")
    ] = None,
    none: Annotated[bool, typer.Option("--none", help="It holds none of our lesions.")] = False,
    rematch: Annotated[str | None, typer.Option(help="The reason to move a matched jar.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Say which lesions a jar holds."""
    from service.actions.jars import assign_jar, find_jar

    if none == bool(lesions):
        raise UserError("Give either the jar's lesion numbers or --none.")
    store = open_site(config, data_dir)
    study_id = find_jar(store, jar).study_id
    if study:
        study_id = find_study_id(store, study)
    elif lesions and study_id is None:
        raise UserError(f"Jar {jar} has no examination. Name one with --study.")
    assign_jar(store, jar, study_id, lesions or (), by, rematch_reason=rematch)
    print(f"Jar {jar} holds {f'lesion {_listed(lesions)}' if lesions else 'none of our lesions'}.")


@app.command()
def correct(
    jar: JarId,
    histology: Annotated[str, typer.Argument(help="Such as adenoma, SSL or hyperplastic.")],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Correct a jar's result, or say what a text means that wasn't understood."""
    from service.actions.jars import correct_jar
    from service.pathology.histology import Vocabulary

    store = open_site(config, data_dir)
    result = Vocabulary(store.settings.synonyms).require(histology)
    correct_jar(store, jar, result, by)
    print(f"Jar {jar}: {result}.")


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
