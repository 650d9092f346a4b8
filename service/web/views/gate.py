"""The gates, with all that their page shows of each."""

from dataclasses import dataclass
from datetime import date, datetime

from pydantic import BaseModel, Field

from models.findings import Light
from service.actions import gate
from service.clinical.figures import Share
from service.clinical.gate import Outcome
from service.report.content import CriterionWording
from service.store.database import Store

_LABELS = {
    "Proof": "Enough patients",
    "NPV": "NPV over all polyps",
    "No drift": "No run of misses",
    "Recent": "Recent evidence",
    "Audits": "Audits come back",
}


class StratumView(BaseModel):
    id: int
    light: Light
    processor: str = Field(description="Its make and model, or empty if unknown.")
    weights: str
    current: bool = Field(description="These are the weights in force.")
    open: bool
    why: str
    rules: list[CriterionWording]
    patients: int = Field(description="The trials that count: one for each patient.")
    misses: int
    patients_needed: int = Field(description="Further patients, if every call is right.")
    held_back: int = Field(description="Right calls that wait for an earlier candidate's result.")
    overdue: int = Field(description="Candidates that the gate no longer waits for.")
    evidence: float
    evidence_needed: float
    outcomes: dict[Outcome, int]
    npv: Share | None
    sensitivity: Share | None
    specificity: Share | None
    completeness: Share | None = Field(description="The candidates that have pathology.")


class GateView(BaseModel):
    enabled: bool
    enabled_by: str | None
    since: datetime | None = Field(description="When it was last enabled or suspended.")
    strata: list[StratumView]


@dataclass(frozen=True)
class CaseRow:
    light: Light
    processor: str
    weights: str
    examined_on: date
    accession: str | None
    patient_id: str | None
    lesion: int
    outcome: Outcome
    audit: bool


def gate_view(store: Store) -> GateView:
    status = gate.status(store)
    strata = [
        StratumView.model_validate(
            vars(stratum.gate)
            | vars(stratum)
            | {
                "open": stratum.gate.open,
                "why": stratum.gate.why,
                "rules": [
                    {**rule._asdict(), "label": _LABELS.get(rule.name, rule.name)}
                    for rule in stratum.gate.rules
                ],
                "evidence_needed": store.settings.gate.evidence,
            }
        )
        for stratum in status.strata
    ]
    return GateView(**vars(status) | {"strata": strata})


def case_rows(store: Store) -> list[CaseRow]:
    return [
        CaseRow(
            *(stratum.light, stratum.processor, stratum.weights),
            *(case.examined_on, case.accession, case.patient_id),
            *(case.lesion, case.outcome, case.audit),
        )
        for stratum in gate.status(store).strata
        for case in gate.cases(store, stratum.id)
    ]
