"""Find outside programs and free ports, and wait for things."""

import os
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest


def program(name, *folders):
    """A system program's path, or a skip. pynetdicom's look-alikes of DCMTK's are passed over."""
    ours = str(Path(sys.executable).parent)
    path = [*map(str, folders), "/usr/bin", "/usr/sbin", *os.get_exec_path()]
    found = shutil.which(name, path=os.pathsep.join(f for f in path if f != ours))
    if not found:
        pytest.skip(f"needs {name}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=60, every=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(every)
    return value
