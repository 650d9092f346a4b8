"""The demonstration and its phantom, with the shipped weights."""

import os
import pty
import re
import subprocess
import urllib.request

import numpy as np
import psutil
from PIL import Image
from pydicom import dcmread

from colosight.demo import phantom
from models.findings import Light, Status
from models.pipeline import Pipeline
from service.media.pictures import ArrayPicture
from tests.support.reports import values
from tests.support.service import COLOSIGHT
from tests.support.video import encode_video


def demo(folder, *arguments, **variables):
    return subprocess.run(
        [*COLOSIGHT, "demo", *map(str, arguments)],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_phantom_is_seeded():
    assert np.array_equal(phantom.mucosa.draw(3, (), False), phantom.mucosa.draw(3, (), False))
    assert not np.array_equal(phantom.frame(3), phantom.frame(4))


def test_shipped_weights_find_the_phantoms_polyps_and_nothing_else():
    polyps = [(), [phantom.ADENOMA], (), [phantom.HYPERPLASTIC]]
    pictures = [ArrayPicture(phantom.frame(seed, each)) for seed, each in enumerate(polyps)]
    for result, drawn in zip(Pipeline().analyse(pictures), polyps, strict=True):
        assert (result.status, result.light) == (Status.ANALYSED, Light.WHITE)
        assert len(result.findings) == len(drawn)
        for finding, polyp in zip(result.findings, drawn, strict=True):
            assert np.allclose(finding.box, phantom.polyp_box(polyp), atol=40)


def test_demo_reports_on_the_phantom_and_touches_no_real_site(tmp_path):
    out = tmp_path / "demo-output"
    out.mkdir()
    (out / "099-lesion-9-in-capture-9.png").touch()
    (out / "notes.txt").touch()
    (tmp_path / "colosight.toml").write_text("shadow = true")
    done = demo(tmp_path, COLOSIGHT_DATA_DIR=str(tmp_path / "real"), COLOSIGHT_SHADOW="true")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SYNTHETIC" in done.stdout
    assert "2 lesions found" in done.stdout
    modalities = {dcmread(file).Modality for file in out.glob("*.dcm")}
    assert modalities == {"OT", "SR", "PR", "DOC", "KO"}
    assert Image.open(out / "001-summary-page-1-of-1.png").size == (1280, 720)
    assert next(out.glob("*.pdf")).read_bytes().startswith(b"%PDF")
    assert (out / "notes.txt").exists()
    assert not (out / "099-lesion-9-in-capture-9.png").exists()
    assert not (tmp_path / "real").exists()


def test_demo_takes_a_folder_and_on_a_terminal_offers_the_review_page(tmp_path):
    folder, picture = tmp_path / "mine", phantom.frame(1, [phantom.ADENOMA])
    folder.mkdir()
    Image.fromarray(picture).save(folder / "still.png")
    encode_video(folder / "clip.mp4", [picture] * 25)
    (folder / "broken.jpg").write_text("not a picture")
    (folder / "capture").write_bytes(phantom.encode(phantom.capture()))
    ours, theirs = pty.openpty()
    command = [*COLOSIGHT, "demo", folder]
    with subprocess.Popen(command, cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        try:
            said = b""
            while b"Press Enter" not in said:
                said += os.read(ours, 65536)
            service = psutil.Process(run.pid).children(recursive=True)
            link = re.search(rb"http://127\S+then=/studies/\d+", said)[0].decode()
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
                assert page.status == 200
            os.write(ours, b"\n")
            assert run.wait(60) == 0
        finally:
            run.terminate()
            os.close(ours)
    assert not psutil.wait_procs(service, 10)[1]
    assert re.search(rb"Not sent: \S+broken.jpg", said)
    reports = map(dcmread, (tmp_path / "demo-output").glob("study-*/*-structured-report.dcm"))
    assert {(report.PatientID, *values(report, "Captures analysed")) for report in reports} == {
        ("DEMO", "2 of 2 captures analysed"),
        ("PHANTOM-1", "1 of 1 capture analysed"),
    }


def test_demo_names_a_folder_that_is_missing(tmp_path):
    done = demo(tmp_path, "nowhere")
    assert (done.returncode, done.stderr.strip()) == (1, "Error: nowhere doesn't exist.")
