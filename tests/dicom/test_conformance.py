"""Holds the conformance statement, and the examples for connecting a PACS, to the code."""

import re
import tomllib
from pathlib import Path

import pytest
from pydicom import dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian
from pynetdicom import build_context
from sqlalchemy import select

from service.dicom import intake, query, transport
from service.dicom.association import associate
from service.dicom.outgoing import Fate, Outgoing, outcome_of
from service.dicom.receive import Receiver
from service.dicom.results.series import Role
from service.dicom.routing import CAPTURE_CLASSES
from service.media.syntaxes import ACCEPTED_SYNTAXES
from service.settings import Limits, Peer, ResultKind, Settings
from service.store.tables.reports import Result
from service.store.tables.studies import Capture
from service.store.tables.work import Queue
from tests.support.orthanc import Orthanc
from tests.support.pacs import Pacs
from tests.support.programs import free_port, wait_for
from tests.support.stores import new_store
from tests.support.studies import captures, finding, receive, seen, work
from tests.support.video import multiframe

DOCS = Path(__file__).parents[2] / "docs"


def table(heading, page="conformance.md"):
    section = (DOCS / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [tuple(cell.strip(" `") for cell in row) for row in rows[2:]]


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "connecting.md").read_text(), re.S)


@pytest.fixture
def listening(tmp_path):
    store = new_store(tmp_path / "site", dicom_port=free_port())
    receiver = Receiver(store)
    yield store
    receiver.stop(0)
    store.close()


def accepted(store, contexts):
    us = Peer.model_validate(f"COLOSIGHT@127.0.0.1:{store.settings.dicom_port}")
    with associate(us, store.settings, contexts) as association:
        return [(c.abstract_syntax, c.transfer_syntax[0]) for c in association.accepted_contexts]


def test_the_services_are_provided_as_stated(listening):
    rows = table("Services")
    assert all(UID(number).name == name for name, number, _ in rows)
    assert {query.FIND, query.MOVE, query.GET} <= {number for _, number, _ in rows}
    provided = accepted(listening, [build_context(number) for _, number, _ in rows])
    assert [name for name, _ in provided] == [n for _, n, role in rows if "provider" in role]
    assert transport.PDU_BYTES == 1 << 20


def test_the_classes_and_syntaxes_are_those_accepted_in_that_order(listening):
    assert table("Classes analysed") == [(each.name, each) for each in CAPTURE_CLASSES]
    assert table("Transfer syntaxes accepted") == [(each.name, each) for each in ACCEPTED_SYNTAXES]
    for sop_class in CAPTURE_CLASSES:
        pairs = [(sop_class, syntax) for syntax in ACCEPTED_SYNTAXES]
        assert accepted(listening, [build_context(*pair) for pair in pairs]) == pairs
        worst_first = build_context(sop_class, list(ACCEPTED_SYNTAXES[::-1]))
        assert accepted(listening, [worst_first]) == pairs[:1]


def test_the_statuses_that_we_answer_are_listed():
    listed = {name: int(status, 16) for status, name, _ in table("Statuses that we answer")}
    assert listed == {each.name.lower().replace("_", " "): each for each in intake.Outcome}


def test_the_statuses_that_we_are_given_mean_what_is_stated():
    peer = Peer.model_validate("PACS@127.0.0.1:104")
    file = Outgoing(Path(), UID("2.25.1"), CAPTURE_CLASSES[0], ExplicitVRLittleEndian)
    rows = table("Statuses that we are given")
    assert [fate for _, fate, _ in rows] == list(Fate)
    for statuses, fate, _ in rows:
        assert {outcome_of(int(s, 16), peer, file).fate for s in statuses.split(",")} == {fate}


def test_the_objects_that_we_create_are_listed(tmp_path):
    made = set()
    for sr_3d in (False, True):
        with Pacs() as pacs:
            to = Peer.model_validate(pacs.address).model_dump()
            to |= {"results": list(ResultKind), "reject_superseded": True}
            store = new_store(
                tmp_path / str(sr_3d), quiet_seconds=0, sr_3d=sr_3d, destinations=[to]
            )
            [still] = captures(1)
            cine = multiframe(
                [still.pixel_array] * 25, FrameTime=40, StudyInstanceUID=still.StudyInstanceUID
            )
            for dataset in (still, cine):
                receive(store, dataset)
                work(store, *[seen(finding())] * 30, queues=list(Queue)[:3])
        with store.read() as session:
            results = session.scalars(select(Result)).all()
        for result in results:
            file = dcmread(store.spool.path(result.path))
            series, syntax = file.SeriesDescription.split(": ")[1], file.file_meta.TransferSyntaxUID
            sop_class = file.SOPClassUID
            made.add((result.kind, series, sop_class.name, sop_class, file.Modality, syntax.name))
        store.close()
    assert made == set(table("Objects created"))
    assert len({row[1] for row in made}) == len(Role)


def test_the_limits_are_the_defaults():
    stated = {name: int(default) for name, default, _ in table("Limits", "connecting.md")}
    assert stated == Limits().model_dump()


def test_every_example_is_valid_settings(tmp_path):
    (tmp_path / "file").touch()
    for example in examples("toml"):
        Settings(
            **tomllib.loads(re.sub(r"/etc/colosight/[\w.-]+", str(tmp_path / "file"), example))
        )


def test_the_example_script_makes_orthanc_forward_captures(listening, tmp_path):
    (tmp_path / "forward.lua").write_text(*examples("lua"))
    with Orthanc(LuaScripts=[str(tmp_path / "forward.lua")]) as orthanc:
        address = ["COLOSIGHT", "127.0.0.1", listening.settings.dicom_port]
        orthanc.request("/modalities/colosight", address, "PUT")
        orthanc.upload(*(sent := captures(2)))

        def arrived():
            with listening.read() as session:
                return set(session.scalars(select(Capture.uid)))

        wait_for(lambda: arrived() == {dataset.SOPInstanceUID for dataset in sent}, 30)
