import json
import subprocess

import pytest
from pydicom import uid
from sqlalchemy import func, select

from service.dicom.receive import Receiver
from service.errors import UserError
from service.pathology.accessions import read_accessions
from service.store import pulls
from service.store.jobs import Priority
from service.store.tables.reports import Delivery
from service.store.tables.studies import Capture, Origin, Study, StudyState
from service.store.tables.work import Job
from tests.support.orthanc import Orthanc
from tests.support.programs import free_port
from tests.support.service import COLOSIGHT
from tests.support.stores import new_store
from tests.support.studies import captures, receive, work
from tests.support.video import video_capture

PORT = free_port()
STUDIES = {
    "FIRST": {"StudyDate": "20240301"},
    "LAST": {"StudyDate": "20240303", "StudyDescription": ""},
    "OTHER": {"StudyDate": "20240302", "Modality": "OT"},
    "SCAN": {"StudyDate": "20240302", "Modality": "OT", "StudyDescription": "Consent form"},
    "GASTRO": {"StudyDate": "20240302", "StudyDescription": "Gastroscopy"},
    "LATER": {"StudyDate": "20240304"},
}
MARCH = ("--from", "2024-03-01", "--to", "2024-03-03")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with Orthanc() as orthanc:
        orthanc.know("COLOSIGHT", PORT)
        orthanc.studies = {n: captures(2, AccessionNumber=n, **own) for n, own in STUDIES.items()}
        first = orthanc.studies["FIRST"][0]
        same = {k: first[k].value for k in ("StudyInstanceUID", "StudyDate", "AccessionNumber")}
        clip = tmp_path_factory.mktemp("clip") / "clip.dcm"
        video_capture(clip, [first.pixel_array] * 3, **same)
        orthanc.request("/instances", clip.read_bytes())
        orthanc.upload(*captures(1, Modality="CT", SOPClassUID=uid.CTImageStorage, **same))
        orthanc.upload(*(dataset for study in orthanc.studies.values() for dataset in study))
        yield orthanc


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("COLOSIGHT_QUIET_SECONDS", "0")
    destination = f"PACS@127.0.0.1:{free_port()}"
    store = new_store(tmp_path, dicom_port=PORT, quiet_seconds=0, destinations=[destination])
    yield store
    store.close()


def backfill(store, archive, *options):
    where = ["--data-dir", store.settings.data_dir, "--archive", archive.address, "--json"]
    done = subprocess.run(
        [*COLOSIGHT, "backfill", *where, *options], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout or "{}") | {"error": done.returncode and done.stderr}


def held(store):
    counts = select(Study.accession, func.count()).join(Capture).group_by(Study.accession)
    with store.read() as session:
        return dict(session.execute(counts).all())


def assert_is_evidence_only(store):
    with store.read() as session:
        assert min(session.scalars(select(Job.priority))) == Priority.BACKGROUND
    work(store)
    with store.read() as session:
        studies = session.execute(select(Study.origin, Study.state)).all()
        assert set(studies) == {(Origin.BACKFILL, StudyState.REPORTED)}
        assert not session.scalar(select(Delivery))


def test_a_date_range_pulls_its_colonoscopies_once_and_sends_nothing(site, archive):
    said = backfill(site, archive, *MARCH)
    assert (said["pulled"], said["error"]) == (3, 0)
    assert held(site) == {"FIRST": 3, "LAST": 2, "OTHER": 2}
    assert_is_evidence_only(site)
    said = backfill(site, archive, *MARCH)
    assert (said["pulled"], said["already_here"]) == (0, 3)


def test_a_move_that_fails_is_resumed(site, archive):
    said = backfill(site, archive, *MARCH, "--method", "move")
    assert len(said["incomplete"]) == 3
    assert "`colosight serve` is running" in said["error"]
    receiver = Receiver(site)
    try:
        said = backfill(site, archive, *MARCH, "--method", "move")
        assert (said["error"], said["pulled"]) == (0, 3)
    finally:
        receiver.stop()
    assert held(site) == {"FIRST": 3, "LAST": 2, "OTHER": 2}
    assert_is_evidence_only(site)


def test_a_list_completes_a_half_pulled_study_and_leaves_a_pushed_one(site, archive, tmp_path):
    half, pushed = archive.studies["LAST"][0], archive.studies["LATER"][0]
    with site.write() as session:
        pulls.begin(session, half.StudyInstanceUID, comes_to_port=True)
    for dataset in (half, pushed):
        receive(site, dataset)
    (tmp_path / "list.txt").write_text("last\nLATER\nNOWHERE\n*\n")
    said = backfill(site, archive, "--accessions", tmp_path / "list.txt")
    assert (said["pulled"], said["already_here"], said["not_found"]) == (1, 1, ["NOWHERE", "*"])
    assert held(site) == {"LAST": 2, "LATER": 1}


def test_a_dry_run_lists_and_pulls_nothing(site, archive):
    said = backfill(site, archive, *MARCH, "--modality", "ot", "--dry-run")
    assert {study["accession"] for study in said["would_pull"]} == {
        "FIRST",
        "LAST",
        "OTHER",
        "SCAN",
    }
    assert held(site) == {}


def test_an_archive_that_doesnt_know_us_is_explained(site):
    with Orthanc() as stranger:
        assert "AE title" in backfill(site, stranger, *MARCH)["error"]


@pytest.mark.parametrize(
    "content",
    [
        b"007\nA-2\n007\n",
        b"\xef\xbb\xbf 007 \r\n\r\nA-2",
        b"007, A-2\n",
        "Accession\n007\nA-2\n".encode("utf-16"),
        b"Colonoscopies, 2024\n\nName;Accession No.;Result\nX;007;TA\nY;;HP\nZ;A-2;HP\n",
    ],
)
def test_a_list_is_read_as_people_save_it(content):
    assert read_accessions(content, "list") == ["007", "A-2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"X,007\nY,A-2\n", "several columns"), (b"accession\n\n", "no accession numbers")],
)
def test_an_unclear_list_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        read_accessions(content, "list")
