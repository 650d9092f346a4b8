"""What a whole run says in its logs, and whom it tries to call.

The run has a network namespace of its own with only loopback, an empty home and graph cache, and no
CI variable, since some libraries keep their telemetry quiet when they see that.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import program

ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\),[^}]*?"([^"]+)"')


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The first run finds it empty, and so converts the weights."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module", params=[0, 1], ids=["embedded", "production"])
def run(request, tmp_path_factory, home):
    folder = tmp_path_factory.mktemp("watched")
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    inside = f'{program("ip")} link set lo up && exec "$@"'
    script = [sys.executable, "-m", "tests.end_to_end.watched_run", folder, str(request.param)]
    passed_on = {k: v for k, v in os.environ.items() if k in ("PATH", "PYTHONPATH")}
    done = subprocess.run(
        [program("unshare"), "--net", *as_user, "sh", "-c", inside, "sh", *script],
        env=passed_on | {"HOME": str(home), "LANG": "C.UTF-8"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_service_calls_nothing_but_its_configured_peers(run):
    folder, ports = run
    trace = "".join(path.read_text() for path in folder.glob("trace.*"))
    called = ADDRESS.findall(trace)
    assert len(called) == trace.count("sa_family=AF_INET")
    # With these, which send nothing, getaddrinfo chooses pynetdicom's own wildcard address.
    probes = {("0", "0.0.0.0"), ("0", "::")}
    # A name look-up would show too, as a call to port 53.
    assert set(called) - probes == {(str(port), "127.0.0.1") for port in ports}


def test_logs_hold_no_patient_name_or_id(run):
    logs = "".join(path.read_text() for path in run[0].glob("*.log"))
    entries = [json.loads(line) for line in logs.splitlines() if line.startswith("{")]
    messages = " ".join(entry["message"] for entry in entries)
    for event in ("stands at revision", "failed", "Refused an object", "answered"):
        assert event in messages
    assert re.findall(r".*(?:MRN-|ACC\d|(?i:Vantongeren|Ysolde)).*", logs) == []
