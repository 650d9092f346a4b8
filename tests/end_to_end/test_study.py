"""The main job: DCMTK pushes real captures, the real weights read them, Orthanc gets results."""

import subprocess
from collections import Counter

import pytest
from sqlalchemy import select

from colosight.demo import phantom
from service.store.tables.reports import Delivery, DeliveryState, Report
from service.store.tables.studies import Study
from tests.support.orthanc import Orthanc
from tests.support.programs import program
from tests.support.real import real_study
from tests.support.service import Service


@pytest.fixture(scope="module")
def pacs():
    with Orthanc() as pacs:
        yield pacs


@pytest.fixture(scope="module")
def service(tmp_path_factory, pacs):
    with Service(tmp_path_factory.mktemp("service"), destinations=[pacs.address]) as service:
        yield service


def report_of(service, datasets):
    """Push a study, and wait until a report on all of it has been delivered."""
    service.push(datasets)
    delivered = select(Report.wording).join(Study).join(Delivery)
    delivered = delivered.where(
        Study.uid == datasets[0].StudyInstanceUID, Delivery.state == DeliveryState.DELIVERED
    )

    def complete():
        with service.store.read() as session:
            return [w for w in session.scalars(delivered) if len(w["sources"]) == len(datasets)]

    return service.wait_for(complete)[0]


def assert_valid_and_filed_with(pacs, source, folder):
    files = pacs.files(source.StudyInstanceUID)
    for number, content in enumerate(files):
        (file := folder / f"{number}.dcm").write_bytes(content)
        said = subprocess.run([program("dciodvfy"), file], capture_output=True, text=True).stderr
        assert not [line for line in said.splitlines() if "Error" in line]
    results = pacs.datasets(source.StudyInstanceUID)
    assert {(r.PatientID, r.PatientName) for r in results} == {
        (source.PatientID, source.PatientName)
    }
    return Counter(result.SOPClassUID.name for result in results)


def test_real_study_comes_back_as_a_valid_report_with_overlays(shared, service, pacs, tmp_path):
    datasets = real_study(shared, normal=8, polyps=6)
    wording = report_of(service, datasets)
    kinds = assert_valid_and_filed_with(pacs, datasets[0], tmp_path)

    findings = sum(len(frame["outlines"]) for frame in wording["frames"])
    assert 4 <= len(wording["frames"]) <= 8
    assert kinds["Comprehensive SR Storage"] == 1
    assert kinds["Color Softcopy Presentation State Storage"] >= 1
    assert kinds["Secondary Capture Image Storage"] > findings
    assert not any(lesion["advice"]["flag"] for lesion in wording["lesions"])


def test_study_with_no_findings_gets_a_valid_report_too(service, pacs, tmp_path):
    datasets = phantom.study([phantom.frame(seed) for seed in range(3)], PatientID="NONE-1")
    wording = report_of(service, datasets)
    kinds = assert_valid_and_filed_with(pacs, datasets[0], tmp_path)

    assert wording["lesions"] == []
    assert all(source["analysed"] for source in wording["sources"])
    assert (kinds["Comprehensive SR Storage"], kinds["Secondary Capture Image Storage"]) == (1, 1)


def test_undecodable_capture_is_counted_and_the_study_goes_on(service):
    datasets = phantom.study(PatientID="DAMAGED-1", AccessionNumber="DAMAGED")
    datasets[0].PixelData = datasets[0].PixelData[:20] + bytes(len(datasets[0].PixelData) - 20)
    wording = report_of(service, datasets)

    assert [source["analysed"] for source in wording["sources"]] == [False, True, True, True]
    assert wording["lesions"]
    shown = service.run("study", "show", "DAMAGED").stdout
    assert "was delivered to ORTHANC" in shown
    assert "failed" in shown


def test_second_service_on_one_data_folder_is_refused(service):
    refused = service.run("serve", check=False)
    assert refused.returncode == 1
    assert refused.stderr.startswith("Error: Another `colosight serve` is using")
