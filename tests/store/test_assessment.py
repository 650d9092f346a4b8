from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pytest

from models.findings import Light
from service.actions import edits, gate
from service.actions.lesions import edit_study
from service.clinical.gate import Outcome
from service.clinical.leave import Advice, drawn_for_audit
from service.clinical.terms import Exclusion, Site, State
from service.errors import ConflictError, NotFoundError, UserError
from service.settings import GateRules
from service.store import gates, site
from service.store.tables.findings import Mark
from service.store.tables.reports import Report
from service.store.tables.studies import CaptureStatus, Origin, StudyState
from tests.support.evidence import (
    add_shots,
    assessed,
    edit,
    examine,
    open_gate,
    report,
    shot,
    shown,
    tally,
    the_gate,
)
from tests.support.stores import new_store
from tests.support.studies import MODEL_SET, finding

KEY = "a fixed audit key"
_uids = (f"1.9.{number}" for number in count())


def uid(drawn):
    return next(uid for uid in _uids if drawn_for_audit(KEY, uid, 5) == drawn)


def enable(store):
    with store.write() as session:
        site.put(session, gates.AUDIT_KEY, KEY)
    gate.enable(store, "head of unit")


@pytest.fixture(scope="module")
def proven(tmp_path_factory):
    """A site whose gate is open and enabled. Tests add only examinations without pathology."""
    store = new_store(tmp_path_factory.mktemp("proven"))
    open_gate(store)
    enable(store)
    return store


def verdict(store, *shots, drawn=False, **study):
    study_id = examine(store, (u := uid(drawn)), *shots, uid=u, days_ago=0, **study)
    assert shown(store, study_id).lesions[0].verdict == assessed(store, study_id).lesions[0].verdict
    return shown(store, study_id).lesions[0].verdict


def mark_reported(store, study_id):
    with store.write() as session:
        session.add(Report(study_id=study_id, revision=1, wording={}, digest=""))


def like(look, other, cosine, p_neoplastic):
    eye = np.eye(64, dtype=np.float32)
    appearance = cosine * eye[look] + np.float32((1 - cosine**2) ** 0.5) * eye[other]
    return replace(finding(p_neoplastic), appearance=appearance)


def test_candidate_is_flagged_behind_an_open_and_enabled_gate(proven):
    pushed, live = verdict(proven), verdict(proven, origin=Origin.LIVE)
    assert (pushed.flag, pushed.live, live.flag, live.live) == (True, False, True, True)


def test_drawn_examination_reads_resect_for_audit(proven):
    assert verdict(proven, drawn=True).advice is Advice.AUDIT


@pytest.mark.parametrize(
    ("comments", "missing"), [("sigmoid", ("size",)), ("4mm", ("site",)), ("", ("site", "size"))]
)
def test_only_site_or_size_missing_is_said_exactly(proven, comments, missing):
    found = verdict(proven, shot(finding(), comments=comments))
    assert (found.advice, found.missing) == (Advice.LEAVE_IF, missing)


OK = shot(finding())
REFUSALS = {
    "elsewhere": ("Site", [shot(finding(), comments="ascending 4mm")], {}),
    "large": ("Size", [shot(finding(), comments="sigmoid 6mm")], {}),
    "two sizes": ("Size", [OK, shot(finding(), comments="sigmoid 5mm")], {}),
    "one size for two": ("Size", [shot(finding(), finding(look=1))], {}),
    "study-wide region": (
        "Site",
        [shot(finding(), comments="4mm", capture={"body_part": "RECTUM"})] * 2,
        {},
    ),
    "low confidence": ("Call", [shot(finding(0.3, high=False))], {}),
    "tiny": ("Call", [shot(replace(finding(), too_small=True))], {}),
    "another view": ("Call", [OK, shot(finding(0.6, high=False))], {}),
    "doubtful twin": ("Grouping", [OK, shot(like(0, 1, 0.6, 0.9))], {}),
    "twin in other light": (
        "Grouping",
        [OK, shot(finding(0.9, look=1), light=Light.ENHANCED)],
        {},
    ),
    "malignant elsewhere": ("Malignancy", [OK, shot(malignancy=0.9)], {}),
    "unscored": ("Malignancy", [OK, shot(malignancy=None)], {}),
    "failed": ("Malignancy", [OK, shot(capture={"status": CaptureStatus.FAILED})], {}),
    "pending": ("Malignancy", [OK, shot(capture={"status": CaptureStatus.PENDING})], {}),
    "child": ("Patient", [OK], {"age_years": 17}),
    "history": ("Patient", [OK], {"history": "Ulcerative colitis since 2001"}),
    "comment": ("Patient", [OK, shot(comments="Lynch surveillance")], {}),
    "no ID": ("Patient", [OK], {"patient": None}),
    "held": ("Patient", [OK], {"state": StudyState.HELD}),
    "other light": ("Gate", [shot(finding(), light=Light.ENHANCED)], {}),
    "other processor": ("Gate", [shot(finding(), capture={"processor": "Other"})], {}),
    "new weights": ("Gate", [OK], {"model_set": replace(MODEL_SET, digest="new")}),
    "shadow": ("Strategy", [OK], {"shadow": True}),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_each_criterion_alone_withholds_the_flag(proven, case):
    criterion, shots, study = REFUSALS[case]
    found = verdict(proven, *shots, **study)
    # Without a reliable view there is no stratum either.
    expected = [criterion, "Gate"] if case == "tiny" else [criterion]
    assert [obstacle.name for obstacle in found.obstacles] == expected
    assert not found.flag


def test_region_codes_that_vary_give_the_site(proven):
    caecum = shot(capture={"regions": [["SCT", "32713005", "Cecum"]]}, comments="")
    rectum = shot(finding(), capture={"regions": [["SRT", "T-59600", ""]]}, comments="3 mm")
    assert verdict(proven, caecum, rectum).flag


def test_exclusion_carries_forward_and_not_back(proven):
    examine(proven, "before", patient="X", days_ago=900)
    middle = examine(proven, "middle", patient="X", days_ago=800, age_years=17)
    edit(proven, middle, edits.SetExclusions(exclusions={Exclusion.IBD}))
    assert shown(proven, examine(proven, "after", patient="X")).exclusions == {Exclusion.IBD}
    assert not shown(proven, middle - 1).exclusions


def test_settling_a_doubt_either_way_gives_the_verdict(proven):
    for settle, flag in ((edits.Separate(lesion=2), True), (edits.Merge(lesions=[1, 2]), False)):
        study = examine(proven, "twins", OK, shot(like(0, 1, 0.6, 0.9)), uid=uid(False))
        assert shown(proven, study).lesions[0].may_be == (2,)
        first = edit(proven, study, settle).lesions[0]
        assert (first.may_be, first.verdict.flag) == ((), flag)


def test_opening_of_the_gate_revises_no_past_report(store):
    past = examine(store, "past", uid=uid(False), days_ago=50)
    mark_reported(store, past)
    open_gate(store)
    enable(store)
    assert [c.name for c in assessed(store, past).lesions[0].verdict.obstacles] == ["Strategy"]


def test_suspending_takes_the_flag_back_and_closing_lists_the_patient(any_store):
    open_gate(any_store)
    enable(any_store)
    study = examine(any_store, "next", uid=uid(False), days_ago=0)
    assert shown(any_store, study).evidence["strata"][0]["patients"] == 43
    assert shown(any_store, study).relies_on_gate
    gate.suspend(any_store, "anyone")
    assert not assessed(any_store, study).relies_on_gate
    assert gate.to_recall(any_store, 1) == (None, [])
    report(any_store, "R7,tubular adenoma")
    assert [lesion.accession for lesion in gate.to_recall(any_store, 1)[1]] == ["next"]


def test_audits_that_stay_away_close_the_gate(any_store):
    open_gate(any_store)
    enable(any_store)
    for number in range(3):
        assert the_gate(any_store).open
        examine(any_store, f"audit{number}", uid=uid(True), days_ago=35)
    assert [r.name for r in the_gate(any_store).rules if r.state is not State.MET] == ["Audits"]
    assert all(case.audit for case in gate.cases(any_store, 1, [Outcome.AWAITED]))
    report(any_store, "audit1,HP")
    assert the_gate(any_store).open


def test_overdue_candidates_are_those_that_owe_a_result_and_a_longer_wait_keeps_them(any_store):
    examine(any_store, "late", days_ago=45)
    open_gate(any_store)
    enable(any_store)
    examine(any_store, "left", uid=uid(False), days_ago=35)
    examine(any_store, "audit", uid=uid(True), days_ago=34)
    [stratum] = gate.status(any_store).strata
    assert (stratum.gate.open, stratum.overdue) == (True, 2)
    assert [case.accession for case in gate.cases(any_store, 1, overdue=True)] == ["audit", "late"]

    any_store.settings = any_store.settings.model_copy(update={"gate": GateRules(wait_days=60)})
    [stratum] = gate.status(any_store).strata
    assert (stratum.gate.open, stratum.gate.held_back, stratum.overdue) == (False, 43, 0)


def test_numbers_stay_when_an_earlier_capture_arrives_late(store):
    def at(minute, look):
        taken = datetime(2026, 1, 1) + timedelta(minutes=minute)
        return shot(finding(look=look), capture={"taken_at": taken})

    study = examine(store, "A", at(10, 0), at(20, 1))
    before = {lesion.number: lesion.views[0] for lesion in shown(store, study).lesions}
    after = add_shots(store, study, at(1, 2), at(11, 0)).lesions
    assert [(lesion.number, len(lesion.views)) for lesion in after] == [(1, 2), (2, 1), (3, 1)]
    assert [lesion.views[0] for lesion in after[:2]] == [before[1], before[2]]


def test_mark_keeps_a_frame_out_of_typing_and_the_score(store):
    study = examine(store, "A", OK, shot(finding(0.9), malignancy=0.95))
    flagged = shown(store, study)
    assert flagged.malignancy.flagged
    assert flagged.lesions[0].call is None
    [frame] = flagged.malignant_frames
    marked = edit(store, study, edits.MarkFrame(frame=frame, mark=Mark.INTERVENTION))
    assert not marked.malignancy.flagged
    assert marked.lesions[0].verdict.candidate


def test_split_add_and_reject_never_reuse_a_number(any_store):
    study = examine(any_store, "A", OK, OK)
    first, second = shown(any_store, study).lesions[0].views
    edit(any_store, study, edits.Split(findings=[second.finding_id]))
    edit(any_store, study, edits.Reject(findings=[second.finding_id]))
    added = edit(
        any_store,
        study,
        edits.AddFinding(frame=first.frame_id, box=(5, 5, 40, 40)),
        edits.SetSite(lesions=[3], site=Site.RECTUM),
    )
    assert [(n.number, n.site, bool(n.call)) for n in added.lesions] == [
        (1, Site.SIGMOID, True),
        (3, Site.RECTUM, False),
    ]


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (edits.SetSize(lesions=[9], size_mm=3), NotFoundError),
        (edits.Reject(findings=[99]), NotFoundError),
        (edits.MarkFrame(frame=99, mark=None), NotFoundError),
        (edits.Merge(lesions=[1, 1]), UserError),
        (edits.Merge(lesions=[1, 2]), UserError),
        (edits.Split(findings=[1]), UserError),
        (edits.AddFinding(frame=1, box=(600, 0, 50, 50)), UserError),
    ],
)
def test_one_bad_edit_saves_none(store, bad, error):
    study = examine(store, "A", OK, shot(finding(look=1), comments="caecum"))
    with pytest.raises(error):
        edit(store, study, edits.SetSize(lesions=[1], size_mm=2), bad)
    assert shown(store, study).lesions[0].size_mm == 4


def test_stale_edit_is_refused(store):
    study = examine(store, "A")
    assert edit_study(store, study, [edits.SetSize(lesions=[1], size_mm=2)], "one", 0) == 1
    with pytest.raises(ConflictError):
        edit_study(store, study, [edits.SetSize(lesions=[1], size_mm=9)], "another", 0)
    assert shown(store, study).lesions[0].size_mm == 2


def test_edit_of_a_lesion_that_someone_has_since_merged_is_a_conflict(store):
    study = examine(store, "A", OK, shot(finding(look=1)))
    edit(store, study, edits.Merge(lesions=[1, 2]))
    with pytest.raises(ConflictError):
        edit_study(store, study, [edits.SetSize(lesions=[2], size_mm=9)], "another", 0)


@pytest.mark.parametrize(
    "study",
    [{"patient": None}, {"uid": "1.2", "model_set": replace(MODEL_SET, trained_on={"1.2"})}],
)
def test_no_evidence_without_a_patient_id_or_from_training_cases(store, study):
    examine(store, "A", **study)
    report(store, "A,HP")
    assert tally(store) == (0, 0)
