import json
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.sop_class import Verification

from colosight.demo import phantom
from service.dicom.association import PeerAwayError, associate
from service.dicom.outgoing import Fate, Outgoing
from service.dicom.send import send
from service.errors import UserError
from service.media.frames import open_frames
from service.settings import Peer, Settings
from tests.support.certificates import Authority
from tests.support.encodings import plain, save
from tests.support.orthanc import Orthanc
from tests.support.pacs import ABORT, SILENCE, Pacs
from tests.support.programs import free_port

PICTURE = phantom.frame(1, size=(321, 181))
STORED, LATER, FAILED, REFUSED = Fate


@pytest.fixture
def files(tmp_path):
    """Two JPEG captures with an uncompressed object of another class between them."""
    jpeg = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    datasets = phantom.capture(PICTURE, **jpeg), plain(PICTURE), phantom.capture(PICTURE, **jpeg)
    return [Outgoing.read(save(dataset, tmp_path / str(n))) for n, dataset in enumerate(datasets)]


def outcomes(peer, files, **settings):
    found = send(Peer.model_validate(peer), files, Settings(**settings))
    return [found[file.uid] for file in files]


def fates(peer, files, **settings):
    return [outcome.fate for outcome in outcomes(peer, files, **settings)]


def secure(pacs):
    return {"ae_title": pacs.ae_title, "host": "127.0.0.1", "port": pacs.port, "tls": True}


@pytest.mark.parametrize("route", ["address", "dicomweb"])
def test_orthanc_gets_the_files_as_they_are(files, route):
    with Orthanc() as orthanc:
        assert fates(getattr(orthanc, route), files) == [STORED] * 3
        held = {d.SOPInstanceUID: d.file_meta.TransferSyntaxUID for d in orthanc.datasets()}
    assert held == {file.uid: file.syntax for file in files}


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_a_peer_with_one_syntax_gets_the_same_instances(files, syntax):
    with Pacs(syntaxes=[syntax]) as pacs:
        assert fates(pacs.address, files) == [STORED] * 3
    for file, dataset in zip(files, pacs.received, strict=True):
        assert (dataset.SOPInstanceUID, dataset.file_meta.TransferSyntaxUID) == (file.uid, syntax)
        assert np.array_equal(dataset.pixel_array, open_frames(file.path).picture(1).rgb())


def test_a_refused_class_is_named_and_the_rest_is_sent(files):
    with Pacs(refuse=[uid.VLEndoscopicImageStorage]) as pacs:
        assert fates(pacs.address, files) == [STORED, REFUSED, STORED]
        [alone] = outcomes(pacs.address, files[1:2])
    assert alone.fate is REFUSED
    assert "refused VL Endoscopic Image. Enable it there" in alone.message


@pytest.mark.parametrize(
    ("status", "fate"),
    [
        *((status, STORED) for status in (0xB000, 0xB006, 0xB007, 0x0111)),
        *((0xA700, LATER), (0x0110, LATER), (0xC000, FAILED), (0xA900, REFUSED), (0x0122, REFUSED)),
    ],
)
def test_a_status_says_whether_to_try_again(files, status, fate):
    with Pacs(lambda dataset: status) as pacs:
        assert fates(pacs.address, files[:1]) == [fate]


def test_only_what_a_clean_release_follows_counts_as_stored(files):
    with Pacs(lambda dataset: ABORT if dataset.SOPInstanceUID == files[1].uid else 0) as pacs:
        assert fates(pacs.address, files) == [STORED, LATER, STORED]
    assert [d.SOPInstanceUID for d in pacs.received] == [files[0].uid, files[0].uid, files[2].uid]
    assert pacs.releases == 1


def test_a_peer_that_releases_early_gets_the_rest_on_another_association(files):
    def release_after_the_first():
        if len(pacs.received) == 1 and not pacs.releases:
            pacs._ae.active_associations[0].release()

    with Pacs() as pacs:
        found = send(Peer.model_validate(pacs.address), files, Settings(), release_after_the_first)
    assert {name: outcome.fate for name, outcome in found.items()} == {f.uid: STORED for f in files}
    assert [dataset.SOPInstanceUID for dataset in pacs.received] == [file.uid for file in files]


def test_no_reply_is_lost_when_pynetdicoms_reader_wakes_late(files, monkeypatch):
    class Late(threading.Event):
        def wait(self, timeout=None):
            woken = super().wait(timeout)
            time.sleep(0.08)
            return woken

    def late(association, *arguments):
        start(association, *arguments)
        if association.is_requestor:
            association._reactor_checkpoint = Late()
            association._reactor_checkpoint.set()

    def slowly(messages, primitive, context):
        send_message(messages, primitive, context)
        time.sleep(0.1 * messages.assoc.is_requestor)

    start, send_message = Association.__init__, DIMSEServiceProvider.send_msg
    monkeypatch.setattr(Association, "__init__", late)
    monkeypatch.setattr(DIMSEServiceProvider, "send_msg", slowly)
    with Pacs() as pacs:
        assert fates(pacs.address, files, peer_timeout_seconds=3) == [STORED] * 3


def test_a_peer_that_falls_silent_is_given_up_on(files):
    with Pacs(lambda dataset: SILENCE) as pacs:
        said = outcomes(pacs.address, files, peer_timeout_seconds=0.5)
    assert {outcome.fate for outcome in said} == {LATER}
    assert "stopped answering" in said[0].message
    assert len(pacs.offered) == 1


@pytest.mark.parametrize("form", ["PACS@127.0.0.1:{}", "http://127.0.0.1:{}/dicom-web"])
def test_an_absent_or_mute_peer_is_away(files, form):
    with pytest.raises(PeerAwayError, match="nothing listens on its port"):
        fates(form.format(free_port()), files)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        started = time.monotonic()
        with pytest.raises(PeerAwayError, match="didn't answer in time"):
            fates(form.format(mute.getsockname()[1]), files, peer_timeout_seconds=0.3)
        assert time.monotonic() - started < 10


def test_a_rejected_association_says_why(files):
    with Pacs(callers=["OTHER"]) as pacs, pytest.raises(PeerAwayError, match="Calling AE title"):
        fates(pacs.address, files)


def test_a_busy_peer_is_not_blamed_on_ae_titles(files):
    with Pacs() as pacs:
        pacs._ae.maximum_associations = 1
        with (
            associate(Peer.model_validate(pacs.address), Settings(), [build_context(Verification)]),
            pytest.raises(PeerAwayError, match="It is busy"),
        ):
            fates(pacs.address, files)


def test_tls_with_a_client_certificate(files, tmp_path):
    authority = Authority(tmp_path / "authority")
    with Pacs(tls=authority.server(client_certificates=True)) as pacs:
        assert fates(secure(pacs), files, tls=authority.settings()) == [STORED] * 3
        with pytest.raises(PeerAwayError, match="certificate"):
            fates(secure(pacs), files, tls={"authorities": authority.certificate})
        with pytest.raises(PeerAwayError, match="whether it needs TLS"):
            fates(pacs.address, files)
    assert len(pacs.offered) == 3


def test_tls_to_orthanc(files, tmp_path):
    authority = Authority(tmp_path / "authority")
    its = {name: str(path) for name, path in authority.settings("orthanc").items()}
    with Orthanc(
        DicomTlsEnabled=True,
        DicomTlsCertificate=its["certificate"],
        DicomTlsPrivateKey=its["key"],
        DicomTlsTrustedCertificates=its["authorities"],
    ) as orthanc:
        assert fates(secure(orthanc), files, tls=authority.settings()) == [STORED] * 3
        assert orthanc.count() == 3


@pytest.mark.parametrize("fault", ["another authority", "another host"])
def test_nothing_goes_to_a_peer_that_cant_prove_who_it_is(files, tmp_path, fault):
    ours, theirs = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs")
    tls = ours.server("DNS:elsewhere.invalid") if fault == "another host" else theirs.server()
    with Pacs(tls=tls) as pacs, pytest.raises(PeerAwayError, match="certificate isn't trusted"):
        fates(secure(pacs), files, tls=ours.settings())
    assert not pacs.offered


def test_a_key_that_doesnt_fit_its_certificate_is_explained(files, tmp_path):
    authority = Authority(tmp_path / "authority")
    with Pacs() as pacs, pytest.raises(UserError, match="must be a matching pair"):
        fates(secure(pacs), files, tls=authority.settings() | {"key": authority.key})


@contextmanager
def web_server(answer, tls=None):
    """`answer(body)` gives the status, headers and content. Yields the URL and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(self)
            status, headers, content = answer(body)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/web", requests
        finally:
            server.shutdown()


def failure(file, reason):
    item = {
        "00081155": {"vr": "UI", "Value": [file.uid]},
        "00081197": {"vr": "US", "Value": [reason]},
    }
    return json.dumps({"00081198": {"vr": "SQ", "Value": [item]}}).encode()


def test_stow_goes_over_https_with_its_token_and_past_any_proxy(files, tmp_path, monkeypatch):
    authority = Authority(tmp_path / "authority")
    for variable in ("https_proxy", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")
    with web_server(lambda body: (200, {}, b""), authority.server()) as (url, requests):
        assert fates({"url": url, "token": "t0"}, files, tls=authority.settings()) == [STORED] * 3
        with pytest.raises(PeerAwayError, match="certificate isn't trusted"):
            fates(url, files)
    [request] = requests
    assert (request.path, request.headers["Authorization"]) == ("/web/studies", "Bearer t0")


def test_stow_logs_in_to_orthanc(files):
    with Orthanc(AuthenticationEnabled=True, RegisteredUsers={"us": "p@ss"}) as orthanc:
        assert fates(orthanc.dicomweb.replace("//", "//us:p%40ss@"), files) == [STORED] * 3
        with pytest.raises(PeerAwayError, match="401 Unauthorized") as away:
            fates(orthanc.dicomweb.replace("//", "//us:wrong@"), files)
    assert "wrong" not in str(away.value)


def test_stow_follows_no_redirect(files):
    with (
        web_server(lambda body: (200, {}, b"")) as (elsewhere, requests),
        web_server(lambda body: (307, {"Location": elsewhere}, b"")) as (url, _),
        pytest.raises(PeerAwayError, match="Redirects aren't followed"),
    ):
        fates(url, files)
    assert not requests


def test_a_login_page_is_no_proof_of_storage(files):
    page = 200, {"Content-Type": "text/html"}, b"<h1>Log in</h1>"
    with web_server(lambda body: page) as (url, _), pytest.raises(PeerAwayError, match="web page"):
        fates(url, files)


@pytest.mark.parametrize(
    ("status", "reason", "fate"),
    [(202, 0x0122, REFUSED), (200, 0xA700, LATER), (409, None, FAILED), (500, None, LATER)],
)
def test_one_file_that_stow_fails_doesnt_fail_the_rest(files, status, reason, fate):
    def answer(body):
        if files[1].uid.encode() not in body:
            return 200, {}, b""
        return status, {}, failure(files[1], reason) if reason else b"<xml/>"

    with web_server(answer) as (url, _):
        assert fates(url, files) == [STORED, fate, STORED]


def test_stow_falls_back_to_uncompressed(files):
    def answer(body):
        return 415 if uid.JPEGBaseline8Bit.encode() in body else 200, {}, b""

    with web_server(answer) as (url, _):
        assert fates(url, files) == [STORED] * 3
