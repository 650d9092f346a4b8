"""Our results before others' validators: dciodvfy, DCMTK and PixelMed."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from pydicom import dcmread, uid

from colosight.demo import phantom
from models.findings import FrameResult, Status
from service.dicom.results import Revision, build_rejection_note
from service.report.content import Wording
from service.store.tables.studies import Study
from tests.dicom.results.test_objects import CLIP, positive
from tests.support.programs import program
from tests.support.reports import NOW, dataset_of, results_of, wording_of
from tests.support.stores import new_store
from tests.support.studies import finding, receive, seen, study_id, work

PIXELMED = Path("/usr/share/java/pixelmed.jar")
CASES = {
    "positive": positive,
    "negative": lambda: wording_of(seen(), seen()),
    "flagged": lambda: wording_of(seen(finding(0.9), malignancy=0.95), seen(malignancy=0.9)),
    "video": lambda: wording_of(seen(finding()), capture=CLIP),
    "added": lambda: wording_of(
        seen(replace(finding(box=(600, 330, 90, 90)), typing=None, score=None))
    ),
    "failed": lambda: wording_of(FrameResult(Status.FAILED, "The file is cut short")),
    "withdrawn": wording_of,
}


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout.decode(errors="replace").splitlines()


def complaints(data, file):
    """The errors that dciodvfy finds, and for a document those of dsrdump too."""
    file.write_bytes(data)
    status, lines = run(program("dciodvfy"), file)
    if dcmread(file).Modality in ("SR", "KO"):
        dumped, more = run(program("dsrdump"), file)
        status, lines = status or dumped, lines + more
    errors = [line for line in lines if line.startswith(("Error", "E:", "F:"))]
    return errors or [f"exit status {status}"] * bool(status)


def second_revision(wording):
    first = results_of(wording)
    revision = Revision(2, NOW, first)
    return [*results_of(wording, revision=revision), build_rejection_note(wording, revision, first)]


def through_the_service(tmp_path, dataset, data=None):
    """The results of a real intake and report, for a capture in which a lesion is found."""
    store = new_store(tmp_path / "site")
    assert receive(store, data or dataset).status == 0
    work(store, replace(seen(finding(box=(0, 0, 2, 2))), field=None))
    with store.read() as session:
        stored = session.get(Study, study_id(store, dataset)).reports[-1].wording
    store.close()
    return results_of(Wording.model_validate(stored))


@pytest.mark.parametrize("case", CASES)
def test_results_pass_dciodvfy_and_dsrdump(case, tmp_path):
    for result in second_revision(CASES[case]()):
        assert not complaints(result.data, tmp_path / "result.dcm"), result.kind


def test_validators_would_notice_a_broken_result(tmp_path):
    (report,) = map(dataset_of, results_of(positive(), ["sr"]))
    del report.CompletionFlag
    assert complaints(phantom.encode(report), tmp_path / "broken.dcm")


def test_images_of_two_classes_get_a_presentation_state_each(tmp_path):
    wording = positive()
    first, last = wording.frames
    other = last.source.model_copy(update={"sop_class": uid.SecondaryCaptureImageStorage})
    frames = (first, last.model_copy(update={"source": other}))
    states = results_of(wording.model_copy(update={"frames": frames}), ["pr"])
    assert [complaints(state.data, tmp_path / "state.dcm") for state in states] == [[], []]


def test_documents_pass_pixelmed(tmp_path):
    if not PIXELMED.exists():
        pytest.skip("needs PixelMed")
    # Its stylesheets are larger than Java's default limits allow.
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]
    limits += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    validator = [
        program("java"),
        *limits,
        "-cp",
        PIXELMED,
        "com.pixelmed.validate.DicomSRValidator",
    ]
    for case in ("positive", "negative"):
        (report,) = results_of(CASES[case](), ["sr"])
        (tmp_path / "report.dcm").write_bytes(report.data)
        _, lines = run(*validator, tmp_path / "report.dcm")
        assert "Found Root Template TID_1500 (MeasurementReport)" in lines
        assert "IOD validation complete" in lines
        assert not [line for line in lines if line.startswith("Error")]


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
def test_results_of_others_files_are_valid_and_keep_the_identity(shared, tmp_path):
    files = sorted((shared / "dicom").glob("*.dcm"))
    assert len(files) == 29
    for number, file in enumerate(files):
        source, data = dcmread(file), file.read_bytes()
        if source.SOPClassUID != uid.SecondaryCaptureImageStorage:
            # The service would rightly ignore an echocardiogram.
            source.SOPClassUID, source.Modality = uid.SecondaryCaptureImageStorage, "OT"
            del source.StudyDescription, source.SeriesDescription
            data = phantom.encode(source)
        for result in through_the_service(tmp_path / str(number), source, data):
            # Two files have UIDs with an illegal root, which results must repeat to file with them.
            errors = complaints(result.data, tmp_path / "result.dcm")
            assert not [e for e in errors if 'root for UID - "999.999.' not in e], file.name
            dataset = dataset_of(result)
            for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "AccessionNumber"):
                expected = str(source.get(keyword) or "").rstrip("=")
                assert str(dataset[keyword].value or "") == expected, file.name


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_identity_that_highdicom_would_refuse_is_normalised_and_keeps_its_issuer(tmp_path):
    source = phantom.capture(
        SpecificCharacterSet=None,
        PatientName="Müller^Jürgen",
        IssuerOfPatientID="NORTH",
        PatientSex="U",
        PatientBirthDate="1960.02.03",
        StudyTime="9h30",
        StudyDescription="Koloskopie " + "ä" * 40,
        StudyID=None,
        AccessionNumber=None,
        ReferringPhysicianName=None,
    )
    for result in through_the_service(tmp_path, source):
        assert not complaints(result.data, tmp_path / "result.dcm"), result.kind
        dataset = dataset_of(result)
        assert (dataset.PatientName, dataset.IssuerOfPatientID) == ("Müller^Jürgen", "NORTH")
        assert (dataset.PatientBirthDate, dataset.PatientSex) == ("19600203", "")
