import os
import socket
import ssl
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context, evt
from pynetdicom.dimse_messages import C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.sop_class import Verification
from sqlalchemy import select

from colosight.demo import phantom
from service.dicom.receive import Receiver
from service.errors import UserError
from service.store.tables.studies import Capture
from tests.support.programs import free_port, program, wait_for
from tests.support.service import save, storescu
from tests.support.stores import new_store
from tests.support.studies import captures

ENDOSCOPIC = uid.VLEndoscopicImageStorage


@pytest.fixture
def listen(tmp_path):
    with ExitStack() as stack:

        def start(**settings):
            store = new_store(tmp_path / "site", dicom_port=free_port(), **settings)
            stack.callback(Receiver(store).stop, patience=0)
            return store

        yield start


def associate(store, *contexts, calling="PACS", called="COLOSIGHT", **options):
    offered = [build_context(*context) for context in contexts or [(Verification,)]]
    port = store.settings.dicom_port
    return AE(calling).associate("127.0.0.1", port, offered, called, **options)


def store_one(store, dataset, **options):
    context = (dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = associate(store, context, **options)
    answer = association.send_c_store(dataset)
    association.release()
    return answer


def stored(store):
    with store.read() as session:
        return session.scalars(select(Capture).order_by(Capture.id)).all()


def big_capture():
    noise = np.random.default_rng(0).integers(0, 255, (1080, 1920, 3), np.uint8)
    return phantom.capture(noise, syntax=uid.ExplicitVRLittleEndian)


def test_dcmtk_echoes_and_stores_the_very_pixels(listen, tmp_path):
    store, sent = listen(), [*captures(2), big_capture()]
    port = store.settings.dicom_port
    subprocess.run([program("echoscu"), "-aec", "COLOSIGHT", "127.0.0.1", str(port)], check=True)
    jpegs, plain = save(sent[:2], tmp_path / "jpeg"), save(sent[2:], tmp_path / "plain")

    assert storescu(port, jpegs).returncode == storescu(port, plain).returncode == 0
    kept = [dcmread(store.spool.path(capture.path)) for capture in stored(store)]
    assert [dataset.PixelData for dataset in kept] == [dataset.PixelData for dataset in sent]


@pytest.mark.parametrize("largest_pdu", [0, 64, 16384])
@pytest.mark.parametrize("instance", ["1.2.3", "1.2.34", "1." + "2" * 62])
def test_success_is_answered_in_the_bytes_that_pynetdicom_would_send(listen, instance, largest_pdu):
    [sent], heard = captures(), []
    sent.SOPInstanceUID = instance
    handlers = [(evt.EVT_PDU_RECV, lambda event: heard.append(event.pdu))]
    assert store_one(listen(), sent, max_pdu=largest_pdu, evt_handlers=handlers).Status == 0

    answer, expected = C_STORE(), C_STORE_RSP()
    answer.AffectedSOPClassUID, answer.AffectedSOPInstanceUID = sent.SOPClassUID, instance
    answer.MessageIDBeingRespondedTo, answer.Status = 1, 0
    expected.primitive_to_message(answer)
    fragments = [pdu.to_primitive() for pdu in heard if isinstance(pdu, P_DATA_TF)]
    assert [each.presentation_data_value_list for each in fragments] == [
        each.presentation_data_value_list for each in expected.encode_msg(1, largest_pdu)
    ]


def test_file_and_folder_are_synced_before_the_answer(tmp_path, monkeypatch):
    store = new_store(tmp_path, dicom_port=free_port(), durable=True)
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd)))
    receiver = Receiver(store)

    assert store_one(store, captures()[0]).Status == 0
    file = store.spool.path(stored(store)[0].path)
    assert synced == [file.stat().st_ino, file.parent.stat().st_ino]
    receiver.stop()


def test_lossless_is_chosen_and_private_syntax_passed_over(listen):
    offered = ["1.2.3.4.5", uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1]
    video = (uid.VideoEndoscopicImageStorage, [uid.MPEG4HP41])
    association = associate(listen(), (ENDOSCOPIC, offered), video)
    chosen = [context.transfer_syntax[0] for context in association.accepted_contexts]
    association.release()
    assert chosen == [uid.JPEGLosslessSV1, uid.MPEG4HP41]


@pytest.mark.parametrize("sop_class", [uid.CTImageStorage, "1.3.12.2.1107.5.9.1"])
def test_whatever_else_a_pacs_forwards_is_accepted_and_not_kept(listen, sop_class):
    store = listen()
    assert store_one(store, captures(SOPClassUID=sop_class)[0]).Status == 0
    assert list(store.spool.root.glob("*/*")) == []


@pytest.mark.parametrize(
    ("calling", "called", "accepted"),
    [
        ("PACS", "COLOSIGHT", True),
        ("LOCAL", "COLOSIGHT", True),
        ("PACS", "MISTYPED", False),
        ("STRANGER", "COLOSIGHT", False),
        ("ELSEWHERE", "COLOSIGHT", False),
    ],
)
def test_only_listed_callers_from_their_addresses_get_in(listen, caplog, calling, called, accepted):
    store = listen(
        callers=[
            {"ae_title": "PACS", "addresses": ["127.0.0.0/24"]},
            {"ae_title": "LOCAL"},
            {"ae_title": "ELSEWHERE", "addresses": ["127.0.0.2"]},
        ]
    )
    association = associate(store, calling=calling, called=called)
    assert (association.is_established, association.is_rejected) == (accepted, not accepted)
    assert (f"Refused {calling}" in caplog.text) is not accepted
    association.release()


def test_open_address_needs_a_list_of_callers(listen):
    with pytest.raises(UserError, match="no callers are listed"):
        listen(dicom_host="0.0.0.0")


def test_port_in_use_is_named(listen):
    store = listen()
    with pytest.raises(UserError, match=f"{store.settings.dicom_port}: Address already in use"):
        Receiver(store)


def test_address_of_another_machine_is_blamed_and_not_the_port(listen):
    with pytest.raises(UserError, match="Set dicom_host to one of this machine's addresses"):
        listen(dicom_host="192.0.2.1", callers=[{"ae_title": "PACS"}])


def test_association_past_the_limit_is_refused(listen):
    store = listen(limits={"associations": 2})
    associations = [associate(store) for _ in range(3)]
    assert [association.is_established for association in associations] == [True, True, False]
    for association in associations:
        association.release()


def test_32_associations_at_once_are_all_served(listen):
    store, sent = listen(), [captures()[0] for _ in range(32)]
    associations = [associate(store, (ENDOSCOPIC, uid.JPEGBaseline8Bit)) for _ in sent]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda a, d: a.send_c_store(d).Status, associations, sent))
        list(pool.map(lambda association: association.release(), associations))
    assert (answers, len(stored(store))) == ([0] * 32, 32)


def test_object_past_the_limit_is_refused_and_the_next_is_taken(listen):
    store = listen(limits={"object_mb": 1})
    answer = store_one(store, big_capture())

    assert (answer.Status, answer.ErrorComment) == (0xC001, "it is over the limit of 1 MiB")
    assert store_one(store, captures()[0]).Status == 0
    assert [(c.status, bool(c.path)) for c in stored(store)] == [("failed", 0), ("pending", 1)]


def test_watermark_refuses_before_the_disk_fills(listen):
    store = listen(limits={"free_disk_mb": 1 << 40})
    answer = store_one(store, captures()[0])
    assert (answer.Status, stored(store)) == (0xA700, [])
    assert "disk is nearly full" in answer.ErrorComment


def test_failed_write_fails_one_store_and_the_resend_completes_it(listen):
    store, [capture] = listen(), captures()
    association = associate(store, (ENDOSCOPIC, uid.JPEGBaseline8Bit))
    store.spool.incoming.rmdir()
    assert association.send_c_store(capture).Status == 0xA700
    store.spool.incoming.mkdir()
    assert association.send_c_store(capture).Status == 0
    association.release()
    assert len(stored(store)) == 1


def test_transfer_cut_in_the_middle_leaves_nothing_behind(listen):
    store, capture = listen(), big_capture()

    def cut_once_it_is_on_disk(event):
        if len(event.data) > 100_000:
            wait_for(lambda: any(store.spool.incoming.iterdir()))
            event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)

    handlers = [(evt.EVT_DATA_SENT, cut_once_it_is_on_disk)]
    assert "Status" not in store_one(store, capture, evt_handlers=handlers)
    wait_for(lambda: not any(store.spool.incoming.iterdir()), 5)
    assert stored(store) == []
    assert store_one(store, capture).Status == 0


def test_pdu_that_claims_gigabytes_is_dropped_at_once(listen):
    store = listen()
    with socket.create_connection(("127.0.0.1", store.settings.dicom_port), 5) as connection:
        connection.sendall(struct.pack(">BBL", 1, 0, 0xFFFFFFF0))
        assert connection.recv(1) == b""
    assert store_one(store, captures()[0]).Status == 0


def test_tls_wants_a_client_certificate_and_a_silent_caller_holds_up_nobody(listen, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    files = {"certificate": certificate, "key": key, "authorities": certificate}
    store = listen(tls={**files, "dicom": True, "client_certificates": True})
    port, sent = store.settings.dicom_port, save(captures(3), tmp_path / "sent")

    with socket.create_connection(("127.0.0.1", port)):
        assert storescu(port, sent, "+tls", key, certificate, "+cf", certificate).returncode == 0
    anonymous = ssl.create_default_context(cafile=certificate)
    anonymous.check_hostname = False
    assert not associate(store, tls_args=(anonymous, "test")).is_established
    assert storescu(port, sent).returncode != 0
    assert len(stored(store)) == 3
