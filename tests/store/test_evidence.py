"""The evidence under any order of imports, and under edits, merges and erasure."""

import operator
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, select

from models.findings import Light
from service.actions import edits, gate
from service.actions.jars import assign_jar
from service.clinical.gate import MISSES, Outcome
from service.clinical.terms import Done, Exclusion, Histology, Site
from service.errors import UserError
from service.store.evidence import captures_with_evidence, forget_patient, histologies
from service.store.tables.evidence import Call, Jar
from service.store.tables.findings import Mark
from service.store.tables.studies import Capture, CaptureStatus, Patient, Study, StudyState
from tests.support.evidence import add_shots, assessed, edit, examine, report, shot, tally, the_gate
from tests.support.stores import new_store
from tests.support.studies import finding

HEADER = "accession,jar,lesion,site,size_mm,histology"
EXAMINATIONS = {
    "A": ("first", 90, ["sigmoid 4mm"]),
    "B": ("first", 60, ["rectum 3mm", "sigmoid 2mm"]),
    "C": ("second", 9, ["rectum 3mm", "caecum 9mm", ""]),
    "D": ("third", 2, [""]),
}


@pytest.fixture(scope="module")
def empty_site(tmp_path_factory):
    """Gives a store with nothing in it, faster than a new one can be made."""
    store = new_store(tmp_path_factory.mktemp("evidence"))

    def emptied():
        with store.write() as session:
            for table in reversed(store.metadata.sorted_tables):
                session.execute(delete(table))
        return store

    return emptied


def arrive(store, accession):
    patient, days_ago, comments = EXAMINATIONS[accession]
    shots = [shot(finding(look=n), comments=text) for n, text in enumerate(comments)]
    return examine(store, accession, *shots, patient=patient, days_ago=days_ago)


def row(accession, label, *cells):
    return ",".join((accession, f"jar {label}", *cells))


CELLS = st.tuples(
    st.sampled_from(["", "", "1", "2", "3", "1+2"]),
    st.sampled_from(["", "rectum", "sigmoid", "caecum"]),
    st.sampled_from(["", "3", "12"]),
    st.sampled_from(["HP", "HP", "TA", "SSL", "cancer", "lost", "no adenoma seen"]),
)
ROWS = st.lists(st.tuples(st.sampled_from("ABCD"), CELLS), min_size=2, max_size=7).map(
    lambda rows: [row(accession, n, *cells) for n, (accession, cells) in enumerate(rows)]
)


@settings(max_examples=20)
@given(ROWS, st.data())
def test_order_of_imports_and_arrivals_does_not_change_the_gate(empty_site, rows, data):
    def outcome(events):
        store = empty_site()
        for event in events:
            if event in list(EXAMINATIONS):
                arrive(store, event)
            else:
                report(store, event, header=HEADER)
        [stratum] = gate.status(store).strata
        return stratum.gate, stratum.outcomes

    at_once = outcome([*EXAMINATIONS, "\n".join(rows)])
    assert outcome(data.draw(st.permutations([*EXAMINATIONS, *rows]))) == at_once


def erase(store, study_id):
    with store.write() as session:
        patient = session.get_one(Study, study_id).patient_id
        forget_patient(session, patient)
        session.execute(delete(Patient).filter_by(id=patient))


def change(store, study_id, kind, value, data):
    """Anything but a corrected result or a re-match."""
    with store.write() as session:
        study = session.get_one(Study, study_id)
        capture = study.captures[value % len(study.captures)]
        frame = capture.frames[0]
        frame_id, finding_id = frame.id, frame.findings[0].id
        if kind == "withdraw":
            capture.status = CaptureStatus.WITHDRAWN
        elif kind == "hold":
            study.state = StudyState.HELD
        elif kind == "reassign":
            patients = session.scalars(select(Patient.id).order_by(Patient.id)).all()
            study.patient_id = patients[value % len(patients)]
            for own in study.captures:
                own.patient_id = study.patient_id
    lesion = 1 + value
    choices = {
        "site": edits.SetSite(lesions=[lesion], site=data.draw(st.sampled_from(Site))),
        "size": edits.SetSize(lesions=[lesion], size_mm=20),
        "done": edits.SetDone(lesions=[lesion], done=Done.NOT_RESECTED),
        "exclude": edits.SetExclusions(exclusions={Exclusion.IBD}),
        "merge": edits.Merge(lesions=[1, lesion + 1]),
        "split": edits.Split(findings=[finding_id]),
        "reject": edits.Reject(findings=[finding_id]),
        "add": edits.AddFinding(frame=frame_id, box=(1, 1, 9, 9)),
        "mark": edits.MarkFrame(frame=frame_id, mark=Mark.LANDMARK),
    }
    if kind in choices:
        with suppress(UserError):
            edit(store, study_id, choices[kind])
    elif kind == "view":
        add_shots(store, study_id, shot(finding(0.9, look=value), light=Light.ENHANCED))
    elif kind == "malignant":
        add_shots(store, study_id, shot(finding(look=9), malignancy=0.99))
    elif kind == "erase":
        erase(store, study_id)
    else:
        assessed(store, study_id)


KINDS = (
    "site size done exclude merge split reject add mark view malignant withdraw hold reassign erase"
)


@settings(max_examples=30)
@given(
    ROWS,
    st.lists(st.tuples(st.sampled_from(KINDS.split()), st.integers(0, 2)), min_size=3),
    st.data(),
)
def test_no_edit_merge_or_erasure_removes_a_miss(empty_site, rows, changes, data):
    store = empty_site()
    for accession in EXAMINATIONS:
        arrive(store, accession)
    report(store, *rows, row("C", "x", "", "", "3", "TA"), header=HEADER)

    def misses():
        with store.read() as session:
            found = select(Call.id, Call.stratum_id, Call.outcome).where(Call.outcome.in_(MISSES))
            return {(call, stratum): outcome for call, stratum, outcome in session.execute(found)}

    before = misses()
    assert before
    for kind, value in changes[:8]:
        with store.read() as session:
            studies = session.scalars(select(Study.id).order_by(Study.id)).all()
        if studies:
            change(store, studies[data.draw(st.integers(0, 3)) % len(studies)], kind, value, data)
        after = misses()
        assert before.keys() <= after.keys()
        assert all(after[key] is Outcome.MISS for key in before if before[key] is Outcome.MISS)
        assert tally(store)[1] == len(after)
        before = after


def test_call_is_frozen_before_its_pathology_comes(store):
    for accession in "AB":
        study = examine(store, accession)
        add_shots(store, study, shot(finding(0.99), light=Light.ENHANCED))
    report(store, "A,TA", "B,HP")
    assert tally(store) == (1, 1)
    assert gate.status(store).strata[0].light is Light.WHITE


def test_false_alarm_cannot_be_edited_into_a_right_call(store):
    study = examine(store, "A", shot(finding()), shot(finding(0.99)))
    report(store, "A,HP")
    edit(store, study, edits.Reject(findings=[2]))
    assessed(store, study)
    assert tally(store) == (0, 0)


def test_erasure_takes_right_calls_and_rows_away_and_leaves_a_nameless_miss(any_store):
    study = arrive(any_store, "B")
    report(
        any_store,
        "B,,,1,HP",
        "B,,,2,TA",
        ",first,2001-01-01,,HP",
        header="accession,patient_id,procedure_date,lesion,histology",
    )
    assert tally(any_store) == (2, 1)
    erase(any_store, study)
    assert tally(any_store) == (1, 1)
    [miss] = gate.cases(any_store, 1)
    assert (miss.study_id, miss.accession, miss.patient_id, miss.finding_id) == (None,) * 4
    with any_store.read() as session:
        assert not session.scalar(select(Jar.id))


def test_moving_a_study_to_a_patient_with_a_right_call_keeps_its_trial(store):
    right, missed = examine(store, "A", days_ago=90), examine(store, "B")
    report(store, "A,HP", "B,TA")
    with store.write() as session:
        session.get(Study, missed).patient_id = session.get(Study, right).patient_id
    assessed(store, missed)
    assert the_gate(store).misses == 1


def test_imports_edits_and_erasures_at_once_lose_nothing(any_store):
    studies = [examine(any_store, f"A{n}") for n in range(16)]
    rows = [f"A{n},{'HP' if n % 4 else 'TA'}" for n in range(24)]
    work = [
        *(partial(erase, any_store, study) for study in studies[1:4]),
        *(partial(report, any_store, *rows[n:], *rows[:n]) for n in range(4)),
        *(partial(examine, any_store, f"A{n}") for n in range(16, 24)),
        *(partial(edit, any_store, s, edits.SetSize(lesions=[1], size_mm=2)) for s in studies[4:]),
    ]
    random.Random(0).shuffle(work)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(operator.call, work))
    assert tally(any_store) == (21, 6)


def test_only_a_rematch_with_a_reason_moves_a_matched_miss(store):
    study = arrive(store, "A")
    report(store, "A,TA")
    with pytest.raises(UserError, match="administrator"):
        assign_jar(store, 1, study, [], "clinician")
    assign_jar(store, 1, study, [], "administrator", rematch_reason="It is the caecal polyp.")
    assessed(store, study)
    assert tally(store) == (0, 0)


def test_export_gets_own_results_and_retention_keeps_what_may_be_tested(any_store):
    study, left = arrive(any_store, "C"), arrive(any_store, "A")
    add_shots(any_store, study, shot())
    report(
        any_store, row("C", 1, "1", "", "", "HP"), row("C", 2, "2+3", "", "", "TA"), header=HEADER
    )
    edit(any_store, left, edits.SetDone(lesions=[1], done=Done.NOT_RESECTED))
    with any_store.read() as session:
        assert histologies(session) == {1: Histology.HYPERPLASTIC}
        kept = select(Capture.id).where(Capture.id.in_(captures_with_evidence()))
        assert set(session.scalars(kept)) == {1, 2, 3}
