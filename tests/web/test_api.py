"""The JSON API, and through it what the pages show."""

import csv
import io
import random
import subprocess
import sys
from datetime import date, timedelta

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from colosight.demo import phantom
from service.actions.accounts import address
from service.clinical.gate import Point
from service.clinical.terms import Histology, Site
from service.store.audit import Entry
from service.store.tables.findings import Frame, Mark
from service.web.spreadsheet import csv_lines
from service.web.views import plot
from tests.support import clinic, web
from tests.support.clinic import ADENOMA, TINY, examine, scene


def found(client, **search):
    page = client.get("/api/v1/studies", params=search).json()
    return [study["accession"] for study in page["items"]]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_search_paging_and_the_live_view_on_each_database(serve, request, database):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    store = serve(database_url=url)
    examine(store, "MÜLLER^RENÉE", "AB-1", scene(0, malignancy=0.95), days_ago=2)
    examine(store, "Muller^Hans", "AB-2", scene(0), days_ago=1)
    examine(store, "100%^Other", "AB-3", scene(0, TINY), sender="TOWER")
    reader = web.client(store, "reader")

    assert found(reader) == ["AB-3", "AB-2", "AB-1"]
    assert found(reader, flagged_first=True) == ["AB-1", "AB-3", "AB-2"]
    assert found(reader, q="müll") == ["AB-2", "AB-1"]
    assert found(reader, q=" renee, muller") == ["AB-1"]
    assert found(reader, q="ab-2") == found(reader, q="P-AB-2") == ["AB-2"]
    assert found(reader, q="%") == ["AB-3"]
    assert found(reader, date=str(date.today() - timedelta(days=1))) == ["AB-2"]
    assert found(reader, attention=True) == []
    assert reader.get("/api/v1/studies?limit=2").json()["next_offset"] == 2
    assert reader.get("/api/v1/studies?limit=2&offset=1").json()["next_offset"] is None
    assert reader.get("/api/v1/studies?q=%00").status_code == 422
    assert reader.get("/api/v1/live?room=TOWER").json()["procedure"]["accession"] == "AB-3"
    for path in ("/studies/1", "/patients/1", "/gate", "/pathology", "/status", "/live", "/audit"):
        assert web.client(store, "administrator").get(path).status_code == 200


def test_held_and_failed_work_is_listed_with_its_reason_until_it_is_settled(full):
    clinician = web.client(full.store, "clinician")
    page = clinician.get("/api/v1/studies?attention=true").json()
    assert page["attention"] == 2
    held, failed = (study["problems"][0] for study in page["items"])
    assert "another patient" in held
    assert "damaged" in failed
    for study_id in (full.held, full.failed):
        study = clinician.get(f"/api/v1/studies/{study_id}").json()
        captures = study["findings"]["failed"] + [capture["id"] for capture in study["held"]]
        body = {"decision": "withdraw", "captures": captures}
        assert clinician.post(f"/api/v1/studies/{study_id}/settle", json=body).status_code == 204
    assert found(clinician, attention=True) == []


def test_a_study_of_which_nothing_was_analysed_has_no_lesion_count(site):
    blurred = clinic.FrameResult(clinic.Status.SKIPPED, "blurred")
    examine(site, "Example", "A", (scene(0)[0], blurred))
    reader = web.client(site, "reader")
    assert reader.get("/api/v1/studies").json()["items"][0]["lesion_count"] is None
    assert "Not analysed" in reader.get("/").text


def test_the_second_of_two_edits_from_one_version_is_refused(site):
    path = f"/api/v1/studies/{examine(site, 'Example', 'A', scene(0, TINY))}"
    clinician = web.client(site, "clinician")
    version = clinician.get(path).json()["version"]
    for size_mm, status in ((3, 200), (9, 409)):
        body = {"version": version, "edits": [{"kind": "size", "lesions": [1], "size_mm": size_mm}]}
        assert clinician.post(f"{path}/edits", json=body).status_code == status
    assert clinician.get(path).json()["findings"]["lesions"][0]["size_mm"] == 3


def test_after_any_edits_the_study_and_the_live_view_can_be_shown(site):
    scenes = scene(1, ADENOMA, malignancy=0.9), scene(2, ADENOMA), scene(4, *clinic.CLUSTER, look=1)
    study_id = examine(site, "Example", "A", *scenes, sender="TOWER")
    clinician, chance, saved = web.client(site, "clinician"), random.Random(0), 0

    def some():
        return chance.sample(range(1, 7), chance.randint(1, 2))

    for _ in range(60):
        frame, [number, *_] = chance.randint(1, 3), some()
        edit = chance.choice(
            [
                {"kind": "site", "lesions": some(), "site": chance.choice([*Site, None])},
                {"kind": "size", "lesions": some(), "size_mm": chance.choice([2.5, 300, None])},
                {"kind": "merge", "lesions": some()},
                {"kind": "split", "findings": some()},
                {"kind": "separate", "lesion": number},
                {"kind": "reject", "findings": some(), "rejected": chance.random() < 0.6},
                {"kind": "add", "frame": frame, "box": [0, 0, chance.choice([0, 1, 640]), 360]},
                {"kind": "mark", "frame": frame, "mark": chance.choice([*Mark, None])},
                {"kind": "pathology", "lesion": number, "histology": chance.choice([*Histology])},
            ]
        )
        body = {"version": saved, "edits": [edit]}
        answer = clinician.post(f"/api/v1/studies/{study_id}/edits", json=body)
        assert answer.status_code in (200, 400, 404), edit
        if answer.is_success:
            saved += 1
            for path in (f"/studies/{study_id}", f"/live/panel?room=TOWER&newest=3&frame={frame}"):
                assert clinician.get(path).is_success, (path, edit)
    assert saved > 25


def test_only_an_administrator_moves_a_matched_jar(full):
    study = "/api/v1/studies?q=A-1"
    clinician, administrator = (web.client(full.store, r) for r in ("clinician", "administrator"))
    study_id = clinician.get(study).json()["items"][0]["id"]
    [jar] = clinician.get(f"/api/v1/studies/{study_id}").json()["jars"]
    path, away = f"/api/v1/pathology/jars/{jar['id']}/match", {"study_id": None, "lesions": []}
    assert clinician.post(path, json=away).status_code == 400
    away["rematch_reason"] = "Another patient's jar"
    assert clinician.post(path, json=away).status_code == 403
    assert administrator.post(path, json=away).status_code == 204


def test_a_picture_shows_the_field_of_view_in_its_own_colours(site):
    picture, _ = shown = scene(1, ADENOMA)
    examine(site, "Example", "A", shown)
    x, y, width, height = phantom.field(clinic.SIZE)
    reader = web.client(site, "reader")

    def pixels(path):
        return cv2.imdecode(np.frombuffer(reader.get(path).content, np.uint8), cv2.IMREAD_COLOR_RGB)

    plain = pixels("/api/v1/frames/1/picture")
    assert np.abs(plain.astype(int) - picture[y : y + height, x : x + width]).mean() < 4
    assert pixels("/api/v1/frames/1/picture?heat_map=true").mean() < 0.9 * plain.mean()
    assert pixels("/api/v1/findings/1/picture?side=64").shape == (64, 64, 3)


def test_an_explanation_whose_file_is_lost_is_drawn_again(site):
    examine(site, "Example", "A", scene(1, ADENOMA))
    with site.write() as session:
        session.get_one(Frame, 1).explanation = "00/lost.png"
    assert web.client(site, "reader").get("/api/v1/frames/1/explanation").status_code == 202
    with site.read() as session:
        assert session.get_one(Frame, 1).explanation is None


def test_a_pathology_file_may_be_larger_than_other_bodies(site):
    file = {"file": b"accession,histology\nA,HP\n" + (b" " * 1023 + b"\n") * 2048}
    answer = web.client(site, "clinician").post("/api/v1/pathology/imports", files=file)
    assert answer.json()["counts"]["waiting"] == 1


def test_the_audit_log_says_who_saw_and_changed_what_and_names_no_patient(site):
    study_id = examine(site, "Secretname", "A", scene(0, TINY))
    reader, administrator = web.client(site, "reader"), web.client(site, "administrator")
    for path in ("/?q=Secretname", *[f"/studies/{study_id}"] * 2, "/api/v1/frames/1/picture"):
        reader.get(path)
    web.client(site, "clinician").post(f"/api/v1/studies/{study_id}/end")
    lines = administrator.get(f"/api/v1/audit?study_id={study_id}").json()["items"]
    assert [(line["who"], line["what"]) for line in lines] == [
        ("clinician", "Ended the procedure."),
        ("reader", "Saw the study's pictures."),
        ("reader", "Saw the study."),
    ]
    export = administrator.get("/api/v1/audit.csv").text
    assert "Searched the worklist." in export
    assert "Secretname" not in export


def test_a_formula_stays_text_in_the_export(full):
    export = web.client(full.store, "reader").get("/api/v1/gate/cases.csv")
    rows = list(csv.DictReader(io.StringIO(export.content.decode("utf-8-sig"))))
    assert [row["outcome"] for row in rows if row["accession"] == "A-1"] == ["miss"]
    assert "'=2+2" in [row["accession"] for row in rows]


@given(st.text(st.sampled_from("=+-@\t\r\n ,;\"'a1")))
def test_no_exported_cell_is_a_formula_and_none_loses_its_text(text):
    lines = "".join(csv_lines(Entry, [Entry(None, text, "access", "", None, None, "")]))
    [row] = csv.DictReader(io.StringIO(lines, newline=""))
    assert row["who"] in (text, f"'{text}")
    assert not row["who"].strip().startswith(tuple("=+-@"))


@given(st.lists(st.floats(0, 1e12), max_size=30), st.integers(1, 5000), st.integers(0, 300))
def test_the_plot_stays_within_its_axes(evidence, stride, needed):
    points = [Point(date.min, n * stride, e, 0, False) for n, e in enumerate(evidence, 1)]
    drawn = plot.plot(points, 20, needed)
    assert all(plot.LEFT <= x <= plot.RIGHT and plot.TOP <= y <= plot.BOTTOM for x, y in drawn.line)
    assert 2 <= len(drawn.across) <= 8
    assert all(
        (y <= drawn.threshold)
        for (_, y), e in zip(drawn.line[1:], evidence, strict=True)
        if e >= 20
    )


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(full, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    known = {"study_id": full.polyps, "frame_id": 72, "finding_id": 72, "capture_id": 72}
    lines = (f'"path.{name}" = {value}' for name, value in known.items())
    (tmp_path / "schemathesis.toml").write_text("\n".join(("[parameters]", *lines)))
    done = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run"),
            f"{address(full.store.settings)}/api/v1/openapi.json",
            *("--header", f"Authorization: Bearer {web.token(full.store, 'administrator')}"),
            *("--checks", checks, "--phases", "fuzzing", "--generation-deterministic"),
            *("--max-examples", "12"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed" in done.stdout
