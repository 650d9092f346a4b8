import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydicom import Dataset, dcmread, uid
from sqlalchemy import func, select

from colosight.demo import phantom
from service.actions import holds
from service.dicom.intake import Outcome
from service.errors import UserError
from service.store.tables.studies import Capture, CaptureStatus, Patient, Study, StudyState
from tests.support.stores import new_store
from tests.support.studies import SIZE, captures, finding, receive, seen, work


def facts(store, dataset):
    """A study's state, its captures' statuses, and who each of its revisions was for."""
    with store.read() as session:
        study = session.scalars(select(Study).filter_by(uid=dataset.StudyInstanceUID)).one()
        patients = [report.wording["identity"]["patient_id"] for report in study.reports]
        return study.state, [capture.status for capture in study.captures], patients


def latest(store):
    with store.read() as session:
        return session.get(Study, 1).reports[-1].wording


def spooled(store):
    return len(list(store.spool.root.glob("*/*")))


def changed(dataset, **values):
    dataset = copy.deepcopy(dataset)
    dataset.update(values)
    return dataset


def send(store, *datasets, results=()):
    for dataset in datasets:
        assert receive(store, dataset).status == Outcome.SUCCESS
    work(store, *results)


def rejection_note(rejected, code="113037"):
    title, instance, series, study = Dataset(), Dataset(), Dataset(), Dataset()
    title.update({"CodingSchemeDesignator": "DCM", "CodeValue": code, "CodeMeaning": "Rejected"})
    instance.ReferencedSOPInstanceUID = rejected.SOPInstanceUID
    series.ReferencedSOPSequence = [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = rejected.StudyInstanceUID, [series]
    return changed(
        rejected,
        SOPClassUID=uid.KeyObjectSelectionDocumentStorage,
        SOPInstanceUID=uid.generate_uid(),
        ConceptNameCodeSequence=[title],
        CurrentRequestedProcedureEvidenceSequence=[study],
    )


def test_resent_study_is_reported_once(any_store):
    study = captures(2)
    send(any_store, *study)
    send(any_store, *study)

    assert facts(any_store, study[0]) == ("reported", ["analysed"] * 2, ["PHANTOM-1"])
    assert spooled(any_store) == 2


def test_transcoded_repeat_changes_nothing(store):
    [jpeg] = captures()
    same = {name: jpeg[name].value for name in ("SOPInstanceUID", "StudyInstanceUID")}
    send(store, jpeg)
    send(
        store,
        phantom.capture(phantom.frame(0, size=SIZE), syntax=uid.ExplicitVRLittleEndian, **same),
    )

    assert facts(store, jpeg) == ("reported", ["analysed"], ["PHANTOM-1"])


def test_one_study_sent_by_many_at_once_is_filed_once(any_store):
    study = captures(4)
    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(lambda dataset: receive(any_store, dataset), study * 3))
    work(any_store)

    assert {receipt.status for receipt in receipts} == {Outcome.SUCCESS}
    assert facts(any_store, study[0]) == ("reported", ["analysed"] * 4, ["PHANTOM-1"])


def test_truncated_capture_is_reported_as_failed_until_a_good_copy_comes(store):
    good, cut = captures(2)
    send(store, good, phantom.encode(cut)[:-3000])
    assert facts(store, good)[1] == ["analysed", "failed"]
    assert "cut short" in " ".join(latest(store)["gaps"])

    send(store, cut)
    assert facts(store, good) == ("reported", ["analysed"] * 2, ["PHANTOM-1"] * 2)
    assert spooled(store) == 2


def test_corrected_name_is_reported_again(store):
    [capture] = captures()
    send(store, capture)
    send(store, changed(capture, PatientName="Right^Name"))
    assert latest(store)["identity"]["patient_name"] == "Right^Name"


def test_patient_is_issuer_and_id_and_no_id_is_nobody_else(store):
    for issuer, identifier in [("A", "1"), ("A", "1"), ("B", "1"), ("", ""), ("", "")]:
        send(store, *captures(IssuerOfPatientID=issuer, PatientID=identifier))
    with store.read() as session:
        assert [len(patient.studies) for patient in session.scalars(select(Patient))] == [
            2,
            1,
            1,
            1,
        ]


@pytest.mark.parametrize(
    ("settle", "status"),
    [(holds.withdraw_captures, "withdrawn"), (holds.keep_captures, "analysed")],
)
def test_two_patients_in_one_study_wait_for_a_person(any_store, settle, status):
    first, second = captures(2)
    send(any_store, first, changed(second, PatientID="OTHER", PatientName="Other^Name"))
    assert facts(any_store, first) == ("held", ["analysed", "held"], [])

    [held] = holds.held_captures(any_store, 1)
    assert (held.patient_id, held.patient_name, held.other_patient) == ("OTHER", "Other^Name", True)
    settle(any_store, 1, [held.id], "admin")
    work(any_store)
    assert facts(any_store, first) == ("reported", ["analysed", status], ["PHANTOM-1"])


def test_study_sent_again_for_the_right_patient_keeps_its_findings(any_store):
    study = captures(3)
    send(any_store, *study, results=[seen(finding(0.9))])
    corrected = [changed(c, PatientID="RIGHT", PatientName="Right^Name") for c in study[:2]]
    send(any_store, *corrected)
    assert facts(any_store, study[0])[0] is StudyState.HELD

    holds.reassign_study(any_store, 1, holds.held_captures(any_store, 1)[0].id, "admin")
    [left_over] = holds.held_captures(any_store, 1)
    assert left_over.uid == study[2].SOPInstanceUID
    holds.withdraw_captures(any_store, 1, [left_over.id], "admin")
    send(any_store, *corrected, *study)

    state, statuses, patients = facts(any_store, study[0])
    assert (state, statuses.count("analysed"), patients) == ("reported", 2, ["PHANTOM-1", "RIGHT"])
    assert latest(any_store)["identity"]["patient_name"] == "Right^Name"
    assert len(latest(any_store)["lesions"]) == 1


def test_known_uid_with_another_picture_is_held(store):
    first, second = captures(2)
    send(store, first, changed(second, SOPInstanceUID=first.SOPInstanceUID))
    assert facts(store, first)[0] is StudyState.HELD
    with pytest.raises(UserError, match="one UID"):
        holds.keep_captures(store, 1, [1, 2], "admin")

    holds.keep_captures(store, 1, [2], "admin")
    work(store)
    assert facts(store, first) == ("reported", ["withdrawn", "analysed"], ["PHANTOM-1"])


def test_capture_that_turns_up_in_a_second_study_holds_both(any_store):
    stays, moves = captures(2)
    moved = changed(moves, StudyInstanceUID="1.2.3", PatientID="OTHER")
    send(any_store, stays, moves)
    send(any_store, moved)
    assert facts(any_store, stays)[0] is facts(any_store, moved)[0] is StudyState.HELD

    send(any_store, rejection_note(moves))
    assert facts(any_store, stays) == ("reported", ["analysed", "withdrawn"], ["PHANTOM-1"] * 2)
    assert facts(any_store, moved) == ("reported", ["analysed"], ["OTHER"])


@pytest.mark.parametrize("note_first", [False, True])
def test_rejection_note_withdraws_a_capture_from_the_findings(store, note_first):
    kept, misfiled = captures(2)
    if note_first:
        send(store, rejection_note(misfiled))
    send(store, kept, misfiled, results=[seen(), seen(finding(0.9))])
    send(store, rejection_note(misfiled), misfiled)

    assert facts(store, kept)[:2] == ("reported", ["analysed", "withdrawn"])
    assert latest(store)["lesions"] == []


def test_expired_retention_at_the_pacs_withdraws_nothing(store):
    [capture] = captures()
    send(store, capture, rejection_note(capture, "113039"))
    assert facts(store, capture)[1] == ["analysed"]


def test_only_the_colonoscopy_of_a_mixed_study_is_analysed(tmp_path):
    store = new_store(tmp_path, destinations=["PACS@127.0.0.1:1"])
    colon, stomach, scan, screen, pdf = captures(5)
    region = Dataset()
    region.update({"CodingSchemeDesignator": "SCT", "CodeValue": "110861005"})
    send(store, changed(stomach, BodyPartExamined="", AnatomicRegionSequence=[region]))
    assert facts(store, colon) == ("ignored", ["skipped"], [])

    send(
        store,
        colon,
        changed(scan, SOPClassUID=uid.CTImageStorage),
        changed(screen, SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="CT"),
        changed(pdf, SOPClassUID=uid.EncapsulatedPDFStorage),
    )
    ours = [
        p for p in store.spool.root.glob("*/*") if dcmread(p).SOPInstanceUID != colon.SOPInstanceUID
    ]
    assert len(ours) >= 2
    send(store, *(path.read_bytes() for path in ours))
    assert facts(store, colon) == ("reported", ["skipped", "analysed"], ["PHANTOM-1"])
    assert "upper GI" in " ".join(latest(store)["gaps"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "StudyInstanceUID"])
@pytest.mark.parametrize("value", ["../../etc/passwd", "", "1." * 40])
def test_object_without_a_usable_uid_is_refused_by_name(store, keyword, value):
    [capture] = captures()
    sent = phantom.encode(capture)
    known = capture[keyword].value.encode()
    known += b"\0" * (len(known) % 2)
    bad = value.encode()
    receipt = receive(
        store, sent.replace(bytes([len(known), 0]) + known, bytes([len(bad), 0]) + bad)
    )

    assert receipt.status == Outcome.CANNOT_UNDERSTAND
    assert keyword in receipt.comment
    assert spooled(store) == 0


def test_impossible_size_is_refused_and_still_counted_in_the_report(store):
    good, huge = captures(2)
    receipt = receive(store, changed(huge, Rows=60_000, Columns=60_000))
    send(store, good)

    assert receipt.status == Outcome.OVER_LIMIT
    assert "60000 x 60000" in " ".join(latest(store)["gaps"])
    assert spooled(store) == 1


def test_quiet_time_doubles_for_late_captures_and_is_long_for_a_live_sender(tmp_path):
    callers = [{"ae_title": "TOWER", "live": True}]
    store = new_store(tmp_path, quiet_seconds=200, callers=callers)

    def wait_after(dataset, sender="PACS"):
        receive(store, dataset, sender)
        with store.write() as session:
            study = session.scalars(select(Study).filter_by(uid=dataset.StudyInstanceUID)).one()
            study.state = StudyState.REPORTED
            return (study.report_due_at - study.last_capture_at).seconds

    assert [wait_after(dataset) for dataset in captures(3)] == [200, 400, 600]
    assert wait_after(captures()[0], "TOWER") == 600
    with store.read() as session:
        pending = select(func.count()).where(Capture.status == CaptureStatus.PENDING)
        assert session.scalar(pending) == 4
