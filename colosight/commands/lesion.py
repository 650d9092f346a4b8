"""`colosight lesion`: record what the endoscopist knows, and see the verdict."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from colosight.options import By, Config, DataDir, StudyKey, find_study_id, open_site
from colosight.printing import say
from service.clinical.notes import read_exclusions, read_note, read_size
from service.clinical.terms import Done, Exclusion, Site
from service.errors import UserError

if TYPE_CHECKING:
    from service.actions.edits import StudyEdit
    from service.store.database import Store

app = typer.Typer(no_args_is_help=True, help="Record site, size and exclusions; see the verdicts.")

Numbers = Annotated[
    list[int], typer.Argument(min=1, max=9999, help="Lesion numbers from the report.")
]


@app.command()
def show(study: StudyKey, config: Config = None, data_dir: DataDir = None) -> None:
    """Each lesion's verdict, criterion by criterion."""
    _save(open_site(config, data_dir), study, [], "")


@app.command("set")
def set_values(
    study: StudyKey,
    lesions: Numbers,
    by: By,
    site: Annotated[str | None, typer.Option(help="Such as rectum or sigmoid.")] = None,
    size: Annotated[
        str | None, typer.Option("--size", "--size-mm", help="In mm, as judged in place.")
    ] = None,
    done: Annotated[Done | None, typer.Option(help="What was done with it.")] = None,
    histology: Annotated[str | None, typer.Option(help="The laboratory's result.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Record the site, size, treatment or pathology of one or more lesions."""
    from service.actions import edits
    from service.pathology.histology import Vocabulary

    store = open_site(config, data_dir)
    changes: list[StudyEdit] = []
    if site is not None:
        if not (named := read_note(site).site):
            raise UserError(f"The site {site!r} is unclear. Use one of: {', '.join(Site)}.")
        changes.append(edits.SetSite(lesions=lesions, site=named))
    if size is not None:
        if not (size_mm := read_size(size, "mm")):
            raise UserError(f"The size {size!r} is unclear. Give it in millimetres, such as 4.")
        changes.append(edits.SetSize(lesions=lesions, size_mm=size_mm))
    if done:
        changes.append(edits.SetDone(lesions=lesions, done=done))
    if histology is not None:
        result = Vocabulary(store.settings.synonyms).require(histology)
        changes += [edits.EnterPathology(lesion=number, histology=result) for number in lesions]
    if not changes:
        raise UserError("Give at least one of --site, --size, --done and --histology.")
    _save(store, study, changes, by, lesions)


@app.command()
def merge(
    study: StudyKey, lesions: Numbers, by: By, config: Config = None, data_dir: DataDir = None
) -> None:
    """Say that these lesions are one polyp."""
    from service.actions.edits import Merge

    _save(open_site(config, data_dir), study, [Merge(lesions=lesions)], by, lesions)


@app.command()
def separate(
    study: StudyKey, lesions: Numbers, by: By, config: Config = None, data_dir: DataDir = None
) -> None:
    """Confirm that each of these lesions is none of the others."""
    from service.actions.edits import Separate

    _save(open_site(config, data_dir), study, [Separate(lesion=n) for n in lesions], by, lesions)


@app.command()
def exclude(
    study: StudyKey,
    reasons: Annotated[
        list[str], typer.Argument(help="ibd, lynch, polyposis, crc, 'under 18' or none.")
    ],
    by: By,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Exclude the patient from this examination on. It replaces what was entered here before."""
    from service.actions.edits import SetExclusions

    exclusions: set[Exclusion] = set()
    for reason in () if reasons == ["none"] else reasons:
        named = read_exclusions(reason) or {e for e in Exclusion if e == reason.replace("-", " ")}
        if not named:
            raise UserError(f"{reason!r} is no exclusion. Use one of: {', '.join(Exclusion)}.")
        exclusions |= named
    _save(open_site(config, data_dir), study, [SetExclusions(exclusions=frozenset(exclusions))], by)


def _save(
    store: "Store", key: str, changes: Sequence["StudyEdit"], by: str, only: Sequence[int] = ()
) -> None:
    from service.actions.lesions import edit_study
    from service.report.wording import word
    from service.store.assessment import read_assessment
    from service.store.studies import load_study

    study_id = find_study_id(store, key)
    if changes:
        edit_study(store, study_id, changes, by)
        say("Saved. The service issues a new revision if the report changes.")
    with store.read() as session:
        study = load_study(session, study_id)
        assessment = read_assessment(session, study, store.settings)
        advice = {lesion.number: lesion.advice.text for lesion in word(study, assessment).lesions}
    for lesion in assessment.lesions:
        if not only or lesion.number in only:
            say(f"\nLesion {lesion.number}: {advice[lesion.number]}")
            for criterion in lesion.verdict.criteria:
                say(f"  {criterion.name:<12}{criterion.state:<9}{criterion.reason}")
    if not assessment.lesions:
        say("The study has no lesion on record.")
