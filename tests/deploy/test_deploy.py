"""What can be checked of deploy/ without a container engine or a cluster."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from service.dicom import receive
from service.settings import Settings
from service.store.metrics import exposition
from service.web import access
from tests.support.orthanc import Orthanc
from tests.support.pacs import Pacs
from tests.support.programs import program, wait_for
from tests.support.service import save, storescu
from tests.support.studies import captures

DEPLOY = Path(__file__).parents[2] / "deploy"
REQUIRED = {"POSTGRES_PASSWORD": "a", "REDIS_PASSWORD": "b", "ORTHANC_PASSWORD": "c", "TZ": "UTC"}
MANIFESTS = [
    manifest
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for manifest in yaml.safe_load_all(path.read_text())
]


def run(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)


def compose(variables, *files):
    options = [part for name in ("compose.yaml", *files) for part in ("-f", name)]
    command = [program("docker-compose"), "--profile", "try", *options]
    # An empty variable outranks a developer's own .env, and counts as missing.
    return run(*command, "config", cwd=DEPLOY / "compose", env=variables)


def test_compose_file_is_valid_and_opens_ports_to_this_machine_only():
    done = compose(REQUIRED, "compose.cuda.yaml")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert services["worker"]["image"] == "colosight:cuda"
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ["127.0.0.1" in str(port) for port in ports] == [True] * 3


@pytest.mark.parametrize("chosen", [{}, {"BACKUP": "/mnt/other-disk"}])
def test_read_only_receiver_has_somewhere_to_back_up_to(chosen):
    volumes = str(
        yaml.safe_load(compose(REQUIRED | chosen).stdout)["services"]["receiver"]["volumes"]
    )
    assert "/var/backups/colosight" in volumes
    assert chosen.get("BACKUP", "") in volumes


@pytest.mark.parametrize("name", REQUIRED)
def test_no_password_has_a_default(name):
    done = compose(REQUIRED | {name: ""})
    assert done.returncode != 0
    assert ".env" in done.stderr


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_kubernetes_manifest_fits_its_schema_and_holds_no_secret(manifest):
    kubernetes_validate.validate(manifest, "1.35", strict=True)
    assert manifest["kind"] != "Secret"


def test_systemd_units_are_valid(tmp_path):
    for unit in (*DEPLOY.glob("systemd/*.service"), *DEPLOY.glob("systemd/*.timer")):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/colosight", sys.prefix))
    done = run(program("systemd-analyze"), "verify", *tmp_path.iterdir())
    # It only warns of a misspelt key.
    assert (done.returncode, re.findall(".*colosight.*", done.stderr)) == (0, [])


def test_example_settings_are_accepted():
    [config_map] = [m for m in MANIFESTS if m["kind"] == "ConfigMap"]
    texts = [path.read_text() for path in DEPLOY.glob("*/*.toml")]
    for text in (
        *texts,
        re.sub(r"/run/tls/[\w.]+", __file__, config_map["data"]["colosight.toml"]),
    ):
        settings = Settings(**tomllib.loads(text))
        receive.check_exposure(settings)
        access.check_exposure(settings)
    assert len(texts) == 3


def test_trial_orthanc_forwards_captures_but_not_our_results(tmp_path):
    script = str(DEPLOY / "compose/forward.lua")
    with Pacs(ae_title="COLOSIGHT") as ours:
        modalities = {"colosight": ["COLOSIGHT", "127.0.0.1", ours.port]}
        known = {"DicomModalities": modalities, "DicomModalitiesInDatabase": False}
        with Orthanc(LuaScripts=[script], **known) as orthanc:
            result, capture = captures(2)
            files = save([result], tmp_path / "result")
            storescu(orthanc.port, files, "-aet", "COLOSIGHT", called="ORTHANC").check_returncode()
            orthanc.upload(capture)
            wait_for(lambda: ours.received)
    assert [dataset.SOPInstanceUID for dataset in ours.received] == [capture.SOPInstanceUID]


def test_alerts_are_valid_and_name_real_metrics(store):
    rules = DEPLOY / "prometheus/alerts.yaml"
    done = run(program("promtool"), "check", "rules", rules)
    assert done.returncode == 0, done.stderr
    offered = set(re.findall(r"# TYPE (\w+)", exposition(store).decode()))
    assert set(re.findall(r"colosight_\w+", rules.read_text())) < offered
