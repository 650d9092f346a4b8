"""The lock file, and the licences of all that runs."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

import cv2
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
DIRECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
GPL = re.compile(r"\bA?GPL|GNU (Affero )?General Public", re.IGNORECASE)
# Wheels whose own licence is permissive have shipped these.
GPL_LIBRARIES = re.compile(r"lib(x26[45]|xvid|postproc|readline|gdbm|gsl|fftw3?f?|jbig|mupdf)\b")


def closure(requirements):
    """The installed distributions that these need, by name."""
    found, seen, waiting = {}, set(), [Requirement(text) for text in requirements]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        found[name] = metadata.distribution(name)
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, found[name].requires or [])
                waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return found


def copyleft(distributions):
    found = set()
    for name, distribution in distributions.items():
        fields = distribution.metadata
        # Some put a whole licence text in that field, with notes on others' licences.
        declared = [fields.get("License-Expression", ""), fields.get("License", "")[:100]]
        declared += fields.get_all("Classifier", [])
        files = " ".join(file.name for file in distribution.files)
        if GPL.search(" ".join(declared)) or GPL_LIBRARIES.search(files):
            found.add(name)
    return found


def test_nothing_at_run_time_is_under_the_gpl():
    assert copyleft(closure(DIRECT)) == set()


def test_check_finds_a_gpl_library_inside_a_bsd_wheel():
    assert copyleft(closure(["av"])) == {"av"}


def test_opencvs_ffmpeg_is_built_under_the_lgpl():
    [codec] = Path(cv2.__file__).parents[1].glob("opencv_python*.libs/libavcodec*")
    assert b"libavcodec license: LGPL" in codec.read_bytes()


def test_lock_file_pins_every_dependency_by_hash_and_names_no_host():
    lock = (ROOT / "deploy/requirements.lock").read_text()
    pinned = dict(re.findall(r"^([\w.-]+)==(\S+) \\\n +--hash=sha256:", lock, re.MULTILINE))
    assert len(pinned) == lock.count("==")
    unmet = [
        str(wanted)
        for wanted in map(Requirement, DIRECT)
        if pinned.get(canonicalize_name(wanted.name), "0") not in wanted.specifier
    ]
    assert unmet == [], "Run deploy/lock.sh."
    assert "://" not in lock
