"""`colosight gate`: show, enable or suspend diagnose-and-leave."""

import gc
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colosight.options import LARGEST_ID, By, Config, DataDir, Json, open_site
from colosight.printing import print_table, say

if TYPE_CHECKING:
    from service.actions.gate import StratumStatus
    from service.store.database import Store
    from service.store.scores import ScoreFigures

app = typer.Typer(no_args_is_help=True, help="Show, enable or suspend diagnose-and-leave.")

DEMONSTRATION = "demonstration model, not trained on pathology"


@app.command()
def status(config: Config = None, data_dir: DataDir = None, as_json: Json = False) -> None:
    """For each stratum, whether its gate is open and why. Then the malignancy score's figures."""
    # This process makes no cycles worth collecting, and looking for them takes a third of its time.
    gc.disable()
    from service.actions import gate

    store = open_site(config, data_dir)
    found, figures = gate.status(store), gate.malignancy_figures(store)
    if as_json:
        document = {
            **vars(found),
            "strata": [_document(store, stratum) for stratum in found.strata],
            "malignancy": [
                asdict(f) | {"note": DEMONSTRATION if f.demonstration else None} for f in figures
            ],
        }
        print(json.dumps(document, indent=2, default=str))
        return

    if found.enabled:
        say(f"Diagnose-and-leave was enabled by {found.enabled_by} on {found.since:%Y-%m-%d}.")
    else:
        say(f"Diagnose-and-leave is {'suspended' if found.since else 'not enabled'}.")
    if not found.strata:
        say("No lesion has had a call of high confidence yet, so every gate is closed.")
    for stratum in found.strata:
        _print_stratum(store, stratum)
    if waiting := found.waiting_rows:
        say(f"\nPathology rows that wait: {waiting}. See `colosight pathology waiting`.")
    _print_figures(figures)


@app.command()
def enable(by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Let candidates carry the flag wherever a gate is open, and begin to draw audits."""
    from service.actions import gate

    store = open_site(config, data_dir)
    gate.enable(store, by)
    say(f"Diagnose-and-leave is enabled by {by}. Audits are drawn from now on.")
    strata = [s for s in gate.status(store).strata if s.current and s.gate.open]
    say(
        "\n".join(f"Open: {_name(s)}" for s in strata)
        or "No gate is open, so no flag is given yet."
    )
    if overdue := sum(stratum.overdue for stratum in strata):
        say(f"Candidates overdue for a result: {overdue}. Chase them: misses come late.")


@app.command()
def suspend(by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Stop all flags at once, those that wait to be sent too."""
    from service.actions import gate

    gate.suspend(open_site(config, data_dir), by)
    print("Diagnose-and-leave is suspended.")


@app.command()
def cases(
    stratum: Annotated[
        int, typer.Argument(min=1, max=LARGEST_ID, help="Its number in `gate status`.")
    ],
    awaited: Annotated[bool, typer.Option("--awaited", help="Those with no result.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """A stratum's misses, or its candidates that await pathology."""
    from service.actions import gate
    from service.clinical.gate import MISSES, Outcome

    outcomes = [Outcome.AWAITED] if awaited else MISSES
    rows = (
        (c.examined_on, c.accession, c.patient_id or "erased", c.lesion, c.outcome, "yes" * c.audit)
        for c in gate.cases(open_site(config, data_dir), stratum, outcomes)
    )
    print_table(("Examined", "Accession", "Patient ID", "Lesion", "Outcome", "Audit"), rows)


def _name(stratum: "StratumStatus") -> str:
    processor, retired = stratum.processor or "unknown processor", not stratum.current
    return (
        f"{stratum.light} light, {processor}, {'earlier ' * retired}weights {stratum.weights[:12]}"
    )


def _document(store: "Store", stratum: "StratumStatus") -> dict[str, Any]:
    from service.actions.gate import to_recall

    shares = ("sensitivity", "specificity", "completeness")
    return {
        "id": stratum.id,
        "light": stratum.light,
        "processor": stratum.processor,
        "weights": stratum.weights,
        "current": stratum.current,
        **stratum.gate.summary(),
        "npv_interval": stratum.npv and [stratum.npv.low, stratum.npv.high],
        **{name: (share := getattr(stratum, name)) and asdict(share) for name in shares},
        "rules": [rule._asdict() for rule in stratum.gate.rules],
        "outcomes": stratum.outcomes,
        "overdue": stratum.overdue,
        "to_recall": [asdict(lesion) for lesion in to_recall(store, stratum.id)[1]],
    }


def _print_stratum(store: "Store", stratum: "StratumStatus") -> None:
    from service.actions.gate import to_recall
    from service.clinical.figures import SODA_SENSITIVITY, SODA_SPECIFICITY
    from service.clinical.gate import Outcome

    gate, n = stratum.gate, stratum.outcomes
    say(f"\nStratum {stratum.id}: {_name(stratum)}")
    needs = f" Further patients needed, if all are called right: {gate.patients_needed}."
    say("OPEN" if gate.open else "CLOSED." + needs * bool(gate.patients_needed))
    for rule in gate.rules:
        say(f"  {rule.name:<13}{rule.state:<9}{rule.reason}")
    none = "no cases"
    figures = {
        "NPV": stratum.npv or none,
        "Sensitivity": f"{stratum.sensitivity or none}; ESGE asks for {SODA_SENSITIVITY:.2f}",
        "Specificity": f"{stratum.specificity or none}; ESGE asks for {SODA_SPECIFICITY:.2f}",
        "Completeness": stratum.completeness or none,
        "Candidates": f"{n[Outcome.RIGHT]} right, {n[Outcome.MISS]} missed, "
        f"{n[Outcome.UNSETTLED]} unsettled, {n[Outcome.AWAITED]} awaited, "
        f"{n[Outcome.NOT_RESECTED]} not resected, {n[Outcome.INADEQUATE]} lost or inadequate",
    }
    if gate.held_back:
        figures["Held back"] = f"{gate.held_back} right, until earlier candidates have results"
    if stratum.overdue:
        figures["Overdue"] = f"{stratum.overdue} without a result. Chase them: misses come late."
    for name, figure in figures.items():
        say(f"  {name:<13}{figure}")
    since, flagged = to_recall(store, stratum.id)
    if flagged:
        say(f"\nThis gate has closed. Review what it flagged{f' since {since}' * bool(since)}:")
        print_table(
            ("Examined", "Accession", "Patient ID", "Name", "Lesion"),
            ((f.examined_on, f.accession, f.patient_id, f.patient_name, f.lesion) for f in flagged),
        )


def _print_figures(figures: list["ScoreFigures"]) -> None:
    for figure in figures:
        if figure.site is None:
            note = f" ({DEMONSTRATION})" * figure.demonstration
            say(f"\nMalignancy score, weights {figure.weights[:12]}{note}")
            say(f"  {'Examinations':<17}{figure.examinations}, {figure.cancers} with cancer")
            say(f"  {'Specificity':<17}{figure.specificity or 'no cases'}")
        if figure.sensitivity:
            name = (figure.site or "all sites").capitalize()
            say(f"  {name:<17}AUPRC {figure.auprc:.3f}, sensitivity {figure.sensitivity}")
