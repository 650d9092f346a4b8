"""`colosight erase`: remove one patient's data."""

from typing import TYPE_CHECKING, Annotated

import typer

from colosight.options import By, Config, DataDir, open_site
from colosight.printing import say
from service.errors import UserError

if TYPE_CHECKING:
    from service.store.tables.studies import Study

app = typer.Typer()


@app.command()
def erase(
    by: By,
    patient_id: Annotated[str | None, typer.Argument(help="The patient's ID.")] = None,
    issuer: Annotated[str | None, typer.Option(help="Its issuer, if several use this ID.")] = None,
    study: Annotated[
        str | None, typer.Option(help="In place of an ID, a study's UID or accession number.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Remove all of a patient's studies, reports, pathology and files. It can't be undone."""
    from service.actions import erasure
    from service.actions.backups import AFTER_BACKUP
    from service.actions.moving import MOVED_FILE
    from service.store.studies import find_study

    if (patient_id is None) == (study is None):
        raise UserError("Name the patient either by ID or with --study.")
    store = open_site(config, data_dir)
    if study is None:
        patient = erasure.find_patient(store, patient_id or "", issuer)
        listed = patient.studies if patient else []
    else:
        with store.read() as session:
            patient = find_study(session, study).patient
            listed = patient.studies
    say("\n".join(map(_describe, listed)) or "This patient has no study of their own.")
    if not yes:
        typer.confirm("Erase this patient for good?", abort=True)
    if patient:
        done = erasure.erase_patient(store, patient.id, by)
        print(f"Erased. Studies: {done.studies}. Files: {done.files}.")
    else:
        erasure.erase_pathology(store, patient_id or "", by)
        print("Erased their pathology rows.")
    print("The PACS, earlier backups and exports keep their own copies.")
    for path in (store.settings.data_dir / name for name in (MOVED_FILE, AFTER_BACKUP)):
        if path.exists():
            print(f"So may {path}: delete it.")


def _describe(study: "Study") -> str:
    return f"{study.patient_name}, examined {study.examined_at:%Y-%m-%d}, study {study.uid}"
