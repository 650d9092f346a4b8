import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.findings import FrameResult, Light, Status
from service.clinical.terms import Site
from service.report import coverage
from service.report.content import DEMONSTRATION, Tone, Wording, reading_name
from tests.support.reports import CLOSED, OPEN, wording_of
from tests.support.studies import MODEL_SET, finding, seen

SMALL_SIGMOID = {1: (Site.SIGMOID, 4)}
BLURRED = FrameResult(Status.SKIPPED, "blurred")
DAMAGED = FrameResult(Status.FAILED, "The file is cut short")

findings = st.builds(finding, st.floats(0, 1), look=st.integers(0, 3), high=st.booleans())
frames = st.sampled_from([BLURRED, DAMAGED]) | st.builds(
    lambda found, light, malignancy: seen(*found, light=light, malignancy=malignancy),
    st.lists(findings, max_size=2),
    st.sampled_from(Light),
    st.floats(0, 1),
)
wordings = st.builds(
    lambda results, offer, places: wording_of(*results, offer=offer, places=places),
    st.lists(frames, max_size=5),
    st.sampled_from([OPEN, CLOSED, OPEN._replace(audit=True)]),
    st.sampled_from([None, SMALL_SIGMOID, {1: (Site.CAECUM, None)}, {1: (None, 3)}]),
)


def sentences(value):
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in ("tone", "name")]
    if isinstance(value, list):
        return [sentence for each in value for sentence in sentences(each)]
    return [value] if isinstance(value, str) else []


@given(wordings)
def test_no_report_reassures_about_cancer(wording):
    assert not re.search("benign|no cancer", wording.model_dump_json(), re.I)


@given(wordings)
def test_wording_survives_being_stored(wording):
    stored = Wording.model_validate(wording.model_dump(mode="json"))
    assert (stored, stored.digest) == (wording, wording.digest)


@given(wordings)
def test_demonstration_weights_are_named_beside_each_score_and_flag(wording):
    malignancy = wording.malignancy
    said = [malignancy.text] * (malignancy.score is not None)
    said += [malignancy.alert_detail] * malignancy.flagged
    for lesion in wording.lesions:
        advice = sentences(lesion.advice.model_dump(mode="json"))
        said += [text for text in (lesion.call.sentence, *advice) if "malignan" in text.lower()]
    assert all(DEMONSTRATION in sentence for sentence in said)


def test_weights_trained_on_pathology_carry_no_demonstration_warning():
    model_set = replace(MODEL_SET, demonstration=False)
    wording = wording_of(seen(finding(), malignancy=0.95), model_set=model_set)
    assert wording.malignancy.flagged
    assert DEMONSTRATION not in wording.model_dump_json()


@pytest.mark.parametrize(
    ("results", "headline", "tone"),
    [
        ([seen(), BLURRED], "No lesion detected", Tone.NEUTRAL),
        ([seen(), DAMAGED], "Analysis incomplete", Tone.UNSURE),
        ([BLURRED, DAMAGED], "Nothing was analysed", Tone.UNSURE),
        ([], "Nothing was analysed", Tone.UNSURE),
        ([seen(finding(0.02))], "1 lesion found", Tone.NON_NEOPLASTIC),
        ([seen(finding(0.3, high=False))], "1 lesion found", Tone.UNSURE),
        ([seen(finding(0.02), finding(0.9, look=1))], "2 lesions found", Tone.NEOPLASTIC),
    ],
)
def test_silence_never_reads_as_nothing_found(results, headline, tone):
    wording = wording_of(*results)
    assert (wording.headline, wording.tone) == (headline, tone)


def test_each_capture_left_out_is_named_with_its_reason():
    wording = wording_of(seen(), BLURRED, BLURRED, BLURRED, DAMAGED, BLURRED)
    assert wording.coverage == "1 of 6 captures analysed"
    assert wording.gaps == (
        "Capture 5 failed: The file is cut short.",
        "Captures 2–4, 6 skipped: blurred.",
    )


@pytest.mark.parametrize("number", [None, 1])
def test_captures_without_distinct_numbers_are_named_by_order(number):
    wording = wording_of(seen(), seen(), capture={"number": number})
    assert [source.label for source in wording.sources] == ["Capture 1", "Capture 2"]


def test_moments_of_one_clip_are_listed_together():
    labels = ["Capture 1 at 0:04", "Capture 1 at 1:10", "Capture 2"]
    assert coverage.listed(labels) == "Captures 1 at 0:04, 1:10; 2"


def test_call_leads_with_appearance_and_limits_are_stated_once():
    wording = wording_of(seen(finding(0.9), finding(0.02, look=1)))
    assert [lesion.call.sentence for lesion in wording.lesions] == [
        "Neoplastic appearance. NICE-style type 2, high confidence.",
        "Non-neoplastic appearance. NICE-style type 1, high confidence.",
    ]
    assert wording.model_dump_json().count("Invasion is not assessed") == 1


def test_malignant_appearing_frame_has_no_type_but_a_heat_map():
    wording = wording_of(seen(finding(0.02), malignancy=0.95), seen(finding(0.9, look=1)))
    assert wording.lesions[0].call.text == wording.malignancy.alert == "Malignant-appearing: review"
    assert wording.lesions[0].call.nice_type is None
    assert [bool(frame.heat_map) for frame in wording.frames] == [True, False]


def test_small_finding_is_shown_with_low_confidence_and_advice():
    call = wording_of(seen(replace(finding(0.02), too_small=True))).lesions[0].call
    assert call.detail == "NICE-style type 1, low confidence. Small in view: move closer"


def test_finding_that_a_person_added_has_no_type_or_score():
    wording = wording_of(seen(replace(finding(), typing=None, score=None, outline=())))
    (outline,) = wording.frames[0].outlines
    assert (outline.score, outline.call.sentence) == (None, "Not typed. Added by a person.")
    assert outline.points == ((300, 120), (380, 120), (380, 200), (300, 200))


@pytest.mark.parametrize(
    ("given", "flags", "text", "reason"),
    [
        ({"live": True}, [1], "may be left", "if you agree with high confidence"),
        ({}, [1], "Met the criteria for diagnose-and-leave", "no IBD, Lynch syndrome"),
        ({"places": None}, [], "No diagnose", "may be left if rectosigmoid and 5 mm or less"),
        ({"places": {1: (Site.RECTUM, None)}}, [], "No diagnose", "Size not recorded: may be"),
        ({"offer": OPEN._replace(audit=True)}, [], "Resect for audit", "drawn for audit"),
        ({"offer": CLOSED}, [], "No diagnose", "pathology has not proved"),
        ({"offer": OPEN._replace(enabled=False)}, [], "No diagnose", "has not enabled"),
        ({"places": {1: (Site.CAECUM, None)}}, [], "No diagnose", "It is in the caecum"),
    ],
)
def test_verdict_says_what_follows_and_why(given, flags, text, reason):
    wording = wording_of(seen(finding(0.02)), **{"offer": OPEN, "places": SMALL_SIGMOID} | given)
    assert wording.leave_flags == flags
    assert text in wording.lesions[0].advice.text
    assert reason in wording.lesions[0].advice.reason


@given(st.lists(frames, max_size=4), st.sampled_from([None, SMALL_SIGMOID]))
def test_closed_gate_never_says_that_a_lesion_may_be_left(results, places):
    assert "may be left" not in wording_of(*results, places=places).model_dump_json()


def test_digest_follows_what_is_said_but_not_the_running_counts():
    def report(patients, size_mm=4):
        stratum = {"weights": "scripted", "processor": "", "light": "white", "misses": 1}
        evidence = {"strata": [stratum | {"patients": patients}]}
        return wording_of(seen(finding()), places={1: (Site.RECTUM, size_mm)}, evidence=evidence)

    assert report(0).lesions[0].advice.evidence.endswith("none yet.")
    assert report(12).lesions[0].advice.evidence.endswith("11 of 12 patients.")
    assert report(0).digest == report(12).digest != report(12, size_mm=3).digest


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("Müller^Jürgen^^Dr.", "Müller, Jürgen Dr."),
        ("Wang^XiaoDong=王^小東", "Wang, XiaoDong / 王 小東"),
        ("=1+1", "=1+1"),
        ("^Cher", "Cher"),
        ("^^", "No name"),
    ],
)
def test_names_are_set_for_reading(name, read):
    assert reading_name(name) == read
