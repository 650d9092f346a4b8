"""STOW-RS in."""

import socket
import tracemalloc
from xml.etree import ElementTree

import pytest
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian
from sqlalchemy import select

from colosight.demo import phantom
from service.actions.accounts import address
from service.store.tables.studies import Capture, Origin, Study
from tests.support import web
from tests.support.orthanc import Orthanc
from tests.support.programs import wait_for
from tests.support.studies import captures

MULTIPART = 'multipart/related; type="application/dicom"; boundary=edge'
HEAD, TAIL = b"--edge\r\nContent-Type: application/dicom\r\n\r\n", b"--edge--\r\n"


def body(*parts):
    files = (part if isinstance(part, bytes) else phantom.encode(part) for part in parts)
    return b"".join(HEAD + file + b"\r\n" for file in files) + TAIL


def post(store, content, path="/dicom-web/studies", kind=MULTIPART, sender="pacs", **headers):
    client = web.client(store, sender, "clinician")
    return client.post(path, content=content, headers={"Content-Type": kind, **headers})


def kept(store):
    assert not list(store.spool.incoming.iterdir())
    with store.read() as session:
        return {
            c.uid: store.spool.path(c.path).read_bytes()
            for c in session.scalars(select(Capture))
            if c.path
        }


def test_orthanc_sends_a_study_and_needs_the_token(site):
    datasets, url = captures(3), f"{address(site.settings)}/dicom-web/"
    bearer = {"Authorization": f"Bearer {web.token(site, 'orthanc', 'clinician')}"}
    servers = {"us": {"Url": url, "HttpHeaders": bearer}, "bare": {"Url": url}}
    with Orthanc(DicomWeb={"Enable": True, "Servers": servers}) as orthanc:
        orthanc.upload(*datasets)
        study = {"Resources": orthanc.request("/studies")}
        with pytest.raises(OSError, match="HTTP Error"):
            orthanc.request("/dicom-web/servers/bare/stow", study)
        assert not kept(site)
        orthanc.request("/dicom-web/servers/us/stow", study)
    assert kept(site).keys() == {dataset.SOPInstanceUID for dataset in datasets}


@pytest.mark.parametrize("step", [7, 1000, 10**9])
def test_files_are_kept_byte_for_byte_however_the_body_is_cut(site, step):
    datasets = [phantom.capture(phantom.frame(n, size=(96, 54))) for n in range(2)]
    whole = b"a preamble\r\n" + body(*datasets)
    answer = post(site, (whole[at : at + step] for at in range(0, len(whole), step)))
    assert (answer.status_code, answer.headers["Content-Type"]) == (200, "application/dicom+json")
    stored = Dataset.from_json(answer.text).ReferencedSOPSequence
    assert [item.ReferencedSOPInstanceUID for item in stored] == [
        d.SOPInstanceUID for d in datasets
    ]
    assert kept(site) == {dataset.SOPInstanceUID: phantom.encode(dataset) for dataset in datasets}


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI", "ignore:Expected implicit VR")
def test_a_bad_part_does_not_stop_the_rest(site):
    [own], [other] = captures(SOPInstanceUID="1.02.x"), captures()
    answer = post(site, body(b"no DICOM", other, own), f"/dicom-web/studies/{own.StudyInstanceUID}")
    module = Dataset.from_json(answer.text)
    assert answer.status_code == 202
    assert [f.ReferencedSOPInstanceUID for f in module.FailedSOPSequence] == [other.SOPInstanceUID]
    assert [f.FailureReason for f in module.OtherFailuresSequence] == [0xC000]
    assert list(kept(site)) == [own.SOPInstanceUID]


@pytest.mark.parametrize(
    ("content", "kind", "status"),
    [
        (body(b"no DICOM"), MULTIPART, 409),
        (b"", MULTIPART, 400),
        (TAIL, MULTIPART, 400),
        (HEAD + bytes(500), MULTIPART, 400),
        (body(b""), "multipart/related", 400),
        (body(b""), MULTIPART.replace("dicom", "dicom+json"), 415),
        (b"{}", "application/json", 415),
    ],
)
def test_a_bad_request_gets_its_status_and_leaves_nothing(site, content, kind, status):
    assert post(site, content, kind=kind).status_code == status
    assert not kept(site)


def test_a_single_part_from_a_live_tower_is_answered_in_xml(site):
    [dataset], xml = captures(), "application/dicom+xml"
    answer = post(
        site, phantom.encode(dataset), kind="application/dicom", sender="tower", Accept=xml
    )
    uid = ElementTree.fromstring(answer.content).find(".//*[@tag='00081155']/Value")
    assert uid.text == dataset.SOPInstanceUID
    with site.read() as session:
        assert session.execute(select(Study.sender, Study.origin)).one() == ("TOWER", Origin.LIVE)


def test_a_part_over_the_limit_is_refused_and_earlier_ones_stay(serve):
    store, [dataset] = serve(limits={"object_mb": 1}), captures()
    large = phantom.capture(phantom.frame(size=(800, 450)), syntax=ExplicitVRLittleEndian)
    answer = post(store, body(dataset, large))
    module = Dataset.from_json(answer.text)
    assert (answer.status_code, len(module.ReferencedSOPSequence)) == (413, 1)
    assert module.FailedSOPSequence[0].ReferencedSOPInstanceUID == large.SOPInstanceUID
    assert list(kept(store)) == [dataset.SOPInstanceUID]
    [study] = web.client(store, "reader").get("/api/v1/studies?attention=true").json()["items"]
    assert "over the limit" in study["problems"][0]


def test_a_full_disk_asks_for_a_retry(serve):
    store = serve(limits={"free_disk_mb": 10**9})
    answer = post(store, body(*captures()))
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "60")
    assert not kept(store)


def test_a_large_part_is_not_held_in_memory(site):
    def stream():
        # The capture, then 64 MiB of Data Set Trailing Padding.
        yield HEAD + phantom.encode(captures()[0]) + b"\xfc\xff\xfc\xffOB\0\0\0\0\0\4"
        yield from [bytes(1 << 20)] * 64
        yield b"\r\n" + TAIL

    post(site, body(*captures()))
    tracemalloc.start()
    try:
        assert post(site, stream()).status_code == 200
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", ["cut", "silent"])
def test_a_broken_upload_frees_its_file_and_its_place(serve, ending):
    store = serve(limits={"associations": 1}, peer_timeout_seconds=1 if ending == "silent" else 60)
    head = (
        f"POST /dicom-web/studies HTTP/1.1\r\nHost: test\r\nContent-Type: {MULTIPART}\r\n"
        f"Authorization: Bearer {web.token(store)}\r\nContent-Length: 99999\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", store.settings.http_port)) as sender:
        sender.sendall(head.encode() + HEAD + bytes(500))
        if ending == "silent":
            assert b" 408 " in sender.recv(100)
        else:
            wait_for(lambda: list(store.spool.incoming.iterdir()))
            assert post(store, body(*captures())).status_code == 503
    wait_for(lambda: not list(store.spool.incoming.iterdir()))
    assert post(store, body(*captures())).status_code == 200
