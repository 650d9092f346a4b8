import json
import os
import subprocess
import sys

import pytest
from PIL import Image
from pydicom import dcmread, uid

from colosight.demo import phantom
from tests.support.programs import wait_for
from tests.support.service import COLOSIGHT, save


def analyze(*arguments, cwd):
    command = [*COLOSIGHT, "analyze", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A DICOM study with a scan in it, beside images, a damaged image and a text file."""
    folder = tmp_path_factory.mktemp("inputs")
    polyp, normal = phantom.frame(1, [phantom.ADENOMA]), phantom.frame(2)
    study = phantom.study([polyp, normal, normal])
    study[2].SOPClassUID = uid.CTImageStorage
    save(study, folder / "dicom")
    for name, picture in {"2.png": polyp, "10.TIFF": normal, "11 [black].jpg": normal * 0}.items():
        Image.fromarray(picture).save(folder / name)
    (folder / "12.jpg").write_bytes(b"")
    (folder / "notes.txt").write_text("Not a picture.")
    return folder


@pytest.fixture(scope="module")
def run(folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    before = {file: file.read_bytes() for file in folder.rglob("*.*")}
    done = analyze(".", "--json", "--out", out, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert {file: file.read_bytes() for file in folder.rglob("*.*")} == before
    return json.loads(done.stdout)["studies"], out


def test_every_file_has_an_outcome_in_its_own_study(run):
    (loose, dicom), _ = run
    assert [(frame["source"], frame["status"]) for frame in loose["frames"]] == [
        ("2.png", "analysed"),
        ("10.TIFF", "analysed"),
        ("11 [black].jpg", "skipped"),
        ("12.jpg", "failed"),
    ]
    assert [frame["status"] for frame in dicom["frames"]] == ["analysed", "analysed", "skipped"]
    assert (loose["study_uid"], dicom["study_uid"][:5]) == (None, "2.25.")
    for frame in loose["frames"][2:] + dicom["frames"][2:]:
        assert frame["reason"]
        assert frame["light"] is frame["malignancy_probability"] is None


def test_polyp_is_boxed_in_the_sources_pixels_whatever_the_file(run):
    x, y, width, height = phantom.polyp_box(phantom.ADENOMA)
    for study in run[0]:
        [lesion] = study["frames"][0]["lesions"]
        left, top, wide, high = lesion["box"]
        assert x < left + wide / 2 < x + width
        assert y < top + high / 2 < y + height
        assert (
            lesion["nice_type"] == 1 + (lesion["p_neoplastic"] >= 0.5)
            or lesion["confidence"] == "low"
        )
        assert study["frames"][1]["lesions"] == []
        assert study["malignancy_score"] > 0


def test_out_holds_pictures_and_for_dicom_the_results(run, folder):
    (_, dicom), out = run
    assert {"summary-1.jpg", "lesion-1-view-1.jpg", "report.pdf"} == {
        file.name for file in (out / "study-1").iterdir()
    }
    results = [dcmread(file) for file in (out / "study-2").glob("*.dcm")]
    assert {result.StudyInstanceUID for result in results} == {dicom["study_uid"]}
    assert {"SR", "PR"} < {result.Modality for result in results}
    assert "earlier run" in analyze("2.png", "--out", out, cwd=folder).stderr


def test_text_names_the_lesion_and_the_demonstration_weights(folder):
    said = analyze("2.png", "11 [black].jpg", cwd=folder).stdout
    for words in ("lesion 1", "11 [black].jpg", "demonstration model", "not a certified"):
        assert words in said


def test_run_that_is_ended_leaves_no_patient_data(folder, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COLOSIGHT, "analyze", folder], env=environment) as run:
        wait_for(lambda: list(tmp_path.glob("*/colosight.db")), every=0.005)
        run.terminate()
    assert (run.returncode, list(tmp_path.glob("colosight-*"))) == (143, [])


WATCHED = """
import sys, threading
from colosight.main import main

def refuse(event, arguments):
    assert not (event == "os.putenv" and threading.active_count() > 1), arguments

sys.addaudithook(refuse)
main()
"""


def test_environment_is_settled_before_any_thread_could_read_it(folder, tmp_path):
    """In C, setenv beside getenv is a crash, and only now and then."""
    command = [sys.executable, "-c", WATCHED, "analyze", "dicom", "2.png", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.dcm"], "missing.dcm doesn't exist"),
        (["notes.txt"], "isn't DICOM, an image or a video"),
        (["2.png", "--weights", "nowhere"], "nowhere"),
        (["2.png", "--device", "gpu"], "device"),
    ],
)
def test_mistake_gets_one_line(folder, arguments, message):
    done = analyze(*arguments, cwd=folder)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert message in line
