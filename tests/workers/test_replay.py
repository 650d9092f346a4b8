from dataclasses import replace

import pytest
from sqlalchemy import func, select, update

from service.actions import edits, gate
from service.actions.replay import start_replay
from service.store import site
from service.store.tables.evidence import LesionRecord
from service.store.tables.reports import Report
from service.store.tables.studies import Capture, Study
from tests.support.evidence import edit, report, shown
from tests.support.stores import new_store
from tests.support.studies import MODEL_SET, ScriptedPipeline, add_study, finding, seen, work

NEW = replace(MODEL_SET, digest="new")


@pytest.fixture
def store(tmp_path):
    return new_store(tmp_path, quiet_seconds=0)


def past(store, name, *results):
    return add_study(
        store, *results, PatientID=name, AccessionNumber=name, ImageComments="rectum 3mm"
    )


def replay(store, *results, model_set=NEW):
    """The new weights' right calls and misses."""
    with store.write() as session:
        site.put(session, site.WEIGHTS, model_set.digest)
    start_replay(store, "administrator")
    work(store, pipeline=ScriptedPipeline(*results, model_set=model_set))
    return new_evidence(store)


def new_evidence(store):
    gates = [s.gate for s in gate.status(store).strata if s.current]
    return sum(g.lesions - g.lesion_misses for g in gates), sum(g.lesion_misses for g in gates)


def test_new_weights_are_judged_by_their_own_calls_and_change_no_report(store):
    first = past(store, "A", *[seen()] * 9, seen(finding(0.9)))
    past(store, "B", seen(finding(0.9)))
    past(store, "C", seen(finding(0.02)))
    report(store, "A,HP", "B,TA", "C,HP")
    before = shown(store, first).lesions

    elsewhere = finding(box=(10, 10, 50, 50))
    calls = [*[seen()] * 9, seen(finding(box=(310, 125, 70, 70))), seen(finding()), seen(elsewhere)]
    assert replay(store, *calls) == (1, 1)

    assert shown(store, first).lesions == before
    assert [(s.weights, s.gate.lesions) for s in gate.status(store).strata] == [
        ("new", 2),
        ("scripted", 1),
    ]
    assert {figures.weights for figures in gate.malignancy_figures(store)} == {"scripted", "new"}
    with store.read() as session:
        assert session.scalar(select(func.count(Report.id))) == 3


def test_replayed_miss_outlives_a_second_replay_and_a_rejection(store):
    studies = [past(store, name, seen(finding(0.9))) for name in "AB"]
    assert replay(store, seen(finding()), seen(finding())) == (0, 0)
    report(store, "A,HP", "B,TA")
    assert replay(store, seen(finding()), seen(finding(0.9))) == (1, 1)
    for study in studies:
        edit(
            store,
            study,
            edits.Reject(findings=[shown(store, study).lesions[0].views[0].finding_id]),
        )
    assert new_evidence(store) == (0, 1)


@pytest.mark.parametrize("bias", ["trained on", "pixels gone", "left in place", "malignant"])
def test_examination_that_would_bias_the_test_gives_no_evidence(store, bias):
    study = past(store, "A", seen(finding()), seen(finding(0.9, look=1)))
    report(store, "A,1,HP", "A,2,TA", header="accession,lesion,histology")
    with store.write() as session:
        trained_on = frozenset({session.get(Study, study).uid} if bias == "trained on" else ())
        if bias == "pixels gone":
            session.execute(update(Capture).filter_by(id=2).values(path=None))
        if bias == "left in place":
            session.execute(update(LesionRecord).values(flagged_in=1))
    first = seen(finding(), malignancy=0.99 if bias == "malignant" else 0.02)
    model_set = replace(NEW, trained_on=trained_on)
    assert replay(store, first, seen(finding(look=1)), model_set=model_set) == (0, 0)
