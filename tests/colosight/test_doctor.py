import json
import socket
import subprocess

import pytest
from pydicom import uid

from colosight.checks import Level, peers, site
from service.errors import UserError
from service.settings import Destination, Peer, Settings
from tests.support.orthanc import Orthanc
from tests.support.pacs import Pacs
from tests.support.programs import free_port
from tests.support.service import COLOSIGHT


def doctor(folder, *options):
    ports = ["--dicom-port", str(free_port()), "--http-port", str(free_port())]
    command = [*COLOSIGHT, "doctor", *ports, *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def said(notes, level):
    return " ".join(note.text for note in notes if note.level is level)


def test_a_sound_site_passes_and_nothing_is_made_or_sent(tmp_path):
    with Orthanc() as orthanc:
        orthanc.know("COLOSIGHT", free_port())
        toml = (
            f"destinations = {[orthanc.address, orthanc.dicomweb]}\narchive = '{orthanc.address}'"
        )
        (tmp_path / "colosight.toml").write_text(toml)
        done = doctor(tmp_path, "--json")
        assert orthanc.count() == 0
    checks = json.loads(done.stdout)["checks"]
    assert (done.returncode, {check["level"] for check in checks}) == (0, {"ok"}), checks
    for words in ("analyse a test frame", "Encapsulated PDF (pdf)", "STOW-RS", "C-GET and C-MOVE"):
        assert words in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["colosight.toml"]


def test_every_problem_is_told_in_one_run(tmp_path):
    (tmp_path / "file").touch()
    away = f"PACS@127.0.0.1:{free_port()}"
    done = doctor(tmp_path, "--data-dir", "file/site", "--weights", "none", "--destination", away)
    subjects = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("PROBLEM")]
    assert (done.returncode, subjects) == (1, ["Data", "Models:", "Destination"])


def test_a_refused_class_is_a_problem_only_where_it_is_wanted():
    refused = [uid.ComprehensiveSRStorage, uid.EncapsulatedPDFStorage]
    with Pacs(refuse=refused, syntaxes=[uid.ImplicitVRLittleEndian]) as pacs:
        to = Destination.model_validate(pacs.address).model_copy(update={"commitment": True})
        notes = list(peers.check_destination(to, Settings(callers=[{"ae_title": "TOWER"}])))
    problems, warnings = said(notes, Level.PROBLEM), said(notes, Level.WARNING)
    for words in ("refused Comprehensive SR", "sr_3d = true", "refused storage commitment"):
        assert words in problems
    assert "PDF" not in problems
    assert "refuses JPEG" in warnings
    assert "Add PACS to the callers" in warnings


def test_a_wrong_dicomweb_root_and_an_archive_that_cant_be_queried_are_problems():
    with Orthanc() as orthanc, pytest.raises(UserError, match="DICOMweb root"):
        list(peers.check_destination(Destination.model_validate(f"{orthanc.url}/wado"), Settings()))
    with Pacs() as pacs, pytest.raises(UserError, match="refused Study Root C-FIND"):
        list(peers.check_archive(Peer.model_validate(pacs.address), Settings()))


def test_the_servers_are_asked(tmp_path, postgres, redis_server):
    up = Settings(
        data_dir=tmp_path, database_url=postgres.new_database(), broker_url=redis_server.url
    )
    assert "PostgreSQL answers" in said(site.check_database(up), Level.OK)
    assert "Redis answers" in said(site.check_broker(up), Level.OK)
    gone = f"//me:secret@127.0.0.1:{free_port()}/0"
    down = Settings(
        data_dir=tmp_path, database_url=f"postgresql:{gone}", broker_url=f"redis:{gone}"
    )
    with pytest.raises(UserError, match="Check database_url") as error:
        list(site.check_database(down))
    problem = said(site.check_broker(down), Level.PROBLEM)
    assert "check broker_url" in problem
    assert "secret" not in problem + str(error.value)


def test_a_taken_port_and_a_full_disk_are_problems(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"dicom_port": taken.getsockname()[1], "http_port": free_port()}
        settings = Settings(data_dir=tmp_path, limits={"free_disk_mb": 2**40}, **ports)
        assert "Stop what uses that port" in said(site.check_ports(settings), Level.PROBLEM)
    assert "Make room" in said(site.check_folder(settings), Level.PROBLEM)


def test_one_port_for_both_and_an_unknown_synonym_are_problems(tmp_path):
    port = free_port()
    settings = Settings(
        data_dir=tmp_path, dicom_port=port, http_port=port, synonyms={"TA": "adnoma"}
    )
    assert "have one port" in said(site.check_ports(settings), Level.PROBLEM)
    with pytest.raises(UserError, match="no term that we know"):
        list(site.check_settings(settings))
