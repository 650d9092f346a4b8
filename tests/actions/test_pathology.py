from datetime import date, timedelta

import pytest

from service.actions import edits, gate
from service.actions.jars import assign_jar, correct_jar, study_jars, waiting_jars
from service.clinical.gate import Outcome
from service.clinical.matching import NO_EXAMINATION
from service.clinical.terms import Histology, Site
from service.store import audit
from tests.support.evidence import (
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
from tests.support.studies import finding

FULL = "accession,jar,lesion,site,size_mm,histology"
BY_PATIENT = "patient_id,procedure_date,histology"
DAY = date.today() - timedelta(days=40)


def polyps(store, accession, *comments, **study):
    shots = [shot(finding(look=n), comments=text) for n, text in enumerate(comments)]
    return examine(store, accession, *shots, **study)


def changes(result):
    return [row.change for row in result.rows]


def test_correction_closes_the_gate_and_keeps_the_history(any_store):
    open_gate(any_store)
    assert the_gate(any_store).open
    assert changes(report(any_store, "R0,Tubular adenoma")) == ["corrected"]
    assert (the_gate(any_store).open, the_gate(any_store).misses) == (False, 1)
    [(_, history)] = study_jars(any_store, 1)
    assert [v.what for v in history] == [
        "Imported: hyperplastic polyp.",
        "Imported: Tubular adenoma.",
    ]
    report(any_store, "R0,HP")
    assert the_gate(any_store).open


def test_importing_again_changes_nothing_and_undoes_no_correction(store):
    studies = [examine(store, accession) for accession in "AB"]
    assert changes(report(store, "A,HP", "B,HP")) == ["new"] * 2
    assert changes(report(store, "A,HP", "B,HP")) == ["unchanged"] * 2
    report(store, "A,TA")
    edit(store, studies[1], edits.EnterPathology(lesion=1, histology=Histology.SERRATED))
    assert changes(report(store, "A,HP", "B,HP")) == ["superseded", "unchanged"]
    assert changes(report(store, "B,HP", "C,HP")) == ["unchanged", "new"]
    assert tally(store) == (2, 2)


def test_dry_run_says_the_same_and_stores_nothing(any_store):
    examine(any_store, "A")
    rows = ("A,TA", "B,HP", ",HP", "C,pending")
    preview = report(any_store, *rows, dry_run=True)
    assert (tally(any_store), waiting_jars(any_store)[0]) == ((0, 0), 0)
    assert [row.status for row in preview.rows] == ["matched", "waiting", "refused", "skipped"]
    assert report(any_store, *rows).rows == preview.rows


def test_rows_that_came_first_match_when_their_study_arrives(any_store):
    report(any_store, "A,,,rectum,3,TA", header=FULL)
    report(any_store, f"P-B,{DAY},HP", header=BY_PATIENT)
    study = polyps(any_store, "A", "")
    examine(any_store, "B")
    assert (tally(any_store), waiting_jars(any_store)[0]) == ((2, 1), 0)
    [lesion] = shown(any_store, study).lesions
    assert (lesion.site, lesion.size_mm, lesion.histology) == (Site.RECTUM, 3, Histology.ADENOMA)


def test_row_that_fits_two_lesions_waits_and_counts_as_a_miss_meanwhile(any_store):
    study = polyps(any_store, "A", "sigmoid 4mm", "sigmoid 3mm", "caecum 3mm")
    [row] = report(any_store, "A,2,,sigmoid,,TA", header=FULL).rows
    assert (row.status, row.reason) == ("waiting", "It fits lesions 1, 2.")
    assert (the_gate(any_store).patients, the_gate(any_store).misses) == (1, 1)
    [jar] = waiting_jars(any_store)[1]
    assign_jar(any_store, jar.id, study, [2], "nurse")
    assert [case.lesion for case in gate.cases(any_store, 1, [Outcome.MISS])] == [2]
    assert report(any_store, "A,2,,sigmoid,,TA", header=FULL).rows[0].lesions == [2]


@pytest.mark.parametrize(
    ("comments", "rows", "expected"),
    [
        (["rectum 3mm", "caecum 3mm"], ["A,,,rectum,,HP", "A,,,cecum,,TA"], (1, 0)),
        (["rectum 3mm", "rectum 12mm"], ["A,,,,3,HP", "A,,,,12,TA"], (1, 0)),
        (["rectum 3mm", "rectum 3mm"], ["A,,,,,HP"], (0, 0)),
        (["rectum 3mm"], ["A,,,,,HP", "A,,,,,TA"], (1, 1)),
        (["rectum 3mm"], ["A,,,right colon,,HP"], (0, 0)),
        (["rectum 3mm"], ["A,,,sigmoid,,TA"], (1, 1)),
        (["rectum 3mm"], ["A,,,ascending,,TA"], (0, 0)),
        (["rectum 3mm"], ["A,,1,ascending,,HP"], (0, 0)),
        (["rectum 3mm"], ["A,,7,,,TA"], (1, 1)),
        (["rectum 3mm"], ["A,,B,,,HP"], (0, 0)),
        (["rectum 3mm"], ["A,,1,,8,HP"], (0, 0)),
        (["rectum 3mm"], ["A,,,,,no adenoma seen"], (1, 1)),
        (["rectum 3mm"], ["A,,,,,specimen lost"], (0, 0)),
        (["rectum 3mm"] * 2, ["A,,1+2,,,HP"], (2, 0)),
        (["rectum 3mm"] * 2, ["A,,1+2,,,HP and TA"], (2, 2)),
        (["rectum 3mm"] * 2, ["A,x,1,,,HP", "A,x,2,,,TA"], (2, 2)),
        (["rectum 3mm"] * 2, ["A,x,1,,,HP", "A,y,2,,,TA"], (2, 1)),
        (["", ""], ["A,,,rectum,3,TA"], (2, 2)),
        ([""], ["A,,,,,TA"], (0, 0)),
    ],
)
def test_rows_count_only_as_far_as_they_are_sure(store, comments, rows, expected):
    polyps(store, "A", *comments)
    report(store, *rows, header=FULL)
    assert tally(store) == expected


def test_second_unlabelled_file_overwrites_no_miss_by_a_guess(store):
    polyps(store, "A", "rectum 3mm", "rectum 3mm")
    report(store, "A,TA", "A,HP")
    assert changes(report(store, "A,HP", "A,TA")) == ["unchanged"] * 2
    assert changes(report(store, "A,normal")) == ["new"]
    assert the_gate(store).misses == 1


@pytest.mark.parametrize(
    ("row", "header"),
    [
        (f"P-A,{DAY + timedelta(days=3)},TA", BY_PATIENT),
        ("A,someone else,TA", "accession,patient_id,histology"),
    ],
)
def test_miss_with_a_doubtful_examination_counts_until_a_person_settles_it(store, row, header):
    examine(store, "A")
    assert report(store, row, header=header).rows[0].status == "waiting"
    assert tally(store) == (1, 1)
    assign_jar(store, 1, None, [], "nurse")
    assert (tally(store), waiting_jars(store)[0]) == ((0, 0), 0)


def test_dismissed_jar_still_counts_if_its_examination_arrives_after_all(any_store):
    examine(any_store, "earlier", shot(), patient="X", days_ago=400)
    report(any_store, "A,X,TA", header="accession,patient_id,histology")
    assign_jar(any_store, 1, None, [], "nurse")
    assessed(any_store, 1)
    assert waiting_jars(any_store)[0] == 0
    examine(any_store, "A", patient="X")
    assert tally(any_store) == (1, 1)


def test_correcting_a_dismissed_jar_leaves_it_dismissed_or_says_why_it_waits(store):
    examine(store, "A")
    header = "accession,patient_id,jar,site,histology"
    report(store, "A,other,x,rectum,TA", "B,,x,rectum,TA", header=header)
    for jar_id in (1, 2):
        assign_jar(store, jar_id, None, [], "nurse")
    report(store, "A,other,x,sigmoid,TA", "B,,x,sigmoid,TA", header=header)
    assert [(jar.id, jar.reason) for jar in waiting_jars(store)[1]] == [(2, NO_EXAMINATION)]
    assert tally(store) == (0, 0)


def test_jars_that_need_a_person_come_before_those_that_wait_for_an_examination(any_store):
    examine(any_store, "A")
    report(any_store, f"nobody,{DAY},TA", f"P-A,{DAY + timedelta(days=3)},TA", header=BY_PATIENT)
    for absent, expected in ((None, [2, 1]), (False, [2]), (True, [1])):
        total, jars = waiting_jars(any_store, absent=absent)
        assert (total, [jar.id for jar in jars]) == (len(expected), expected)


def test_study_that_loses_a_jar_shows_who_took_it(store):
    first, second = examine(store, "A"), examine(store, "B")
    report(store, "A,TA")
    assign_jar(store, 1, second, [1], "head", rematch_reason="Labels swapped")
    lines = [(line.who, line.what) for line in audit.entries(store, study_id=first)]
    assert lines == [("head", "Took jar 1 off this study.")]


def test_unknown_term_is_settled_by_a_person_or_a_new_synonym(store):
    examine(store, "A")
    examine(store, "B")
    rows = report(store, "A,hyperplastisch", "B,see comment").rows
    assert [row.text for row in rows] == ["hyperplastisch", "see comment"]
    assert tally(store) == (2, 2)
    correct_jar(store, 2, Histology.NORMAL, "nurse")
    taught = new_store(store.settings.data_dir, synonyms={"hyperplastisch": "HP"})
    report(taught, "A,hyperplastisch", "B,see comment")
    assert tally(store) == (2, 0)


def test_cancer_excludes_the_patients_later_examinations(store):
    examine(store, "A", shot(), patient="X", days_ago=400)
    later = examine(store, "B", patient="X")
    report(store, "A,adenocarcinoma", "B,HP")
    assert tally(store) == (0, 0)
    assert not shown(store, later).lesions[0].verdict.candidate


def test_status_gives_sensitivity_specificity_and_completeness(store):
    for accession, p_neoplastic in zip(
        "ABCDEFG", (0.02, 0.02, 0.02, 0.02, 0.9, 0.9, 0.9), strict=True
    ):
        examine(store, accession, shot(finding(p_neoplastic)))
    report(store, "A,HP", "B,HP", "C,TA", "E,TA", "F,SSL", "G,HP")
    [stratum] = gate.status(store).strata
    shares = (stratum.npv, stratum.sensitivity, stratum.specificity, stratum.completeness)
    assert [(share.count, share.of) for share in shares] == [(2, 3), (2, 3), (2, 3), (3, 4)]
    assert (stratum.npv.low, stratum.npv.high) == pytest.approx((0.094, 0.992), abs=1e-3)


def test_malignancy_score_is_measured_against_the_sites_cancers(any_store):
    for accession, probability in zip("ABCDEF", (0.99, 0.9, 0.3, 0.1, 0.95, 0.95), strict=True):
        examine(any_store, accession, shot(malignancy=probability))
    rows = ("A,rectum,cancer", "B,,TA", "C,caecum,cancer", "D,,normal", "E,,lost")
    report(any_store, *rows, header="accession,site,histology")
    overall, rectum, caecum = gate.malignancy_figures(any_store)
    assert (overall.examinations, overall.cancers, overall.demonstration) == (4, 2, True)
    assert overall.auprc == pytest.approx((1 + 2 / 3) / 2)
    assert (overall.sensitivity.value, overall.specificity.value) == (0.5, 0.5)
    assert [(f.site, f.auprc, f.sensitivity.value) for f in (rectum, caecum)] == [
        (Site.RECTUM, 1, 1),
        (Site.CAECUM, 0.5, 0),
    ]
