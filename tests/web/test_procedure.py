"""A whole procedure in a browser, with the real service, real networks and Orthanc."""

import re
from dataclasses import replace

from playwright.sync_api import expect
from sqlalchemy import select

from colosight.demo import phantom
from models.findings import Light
from models.weights import Network, open_set, write_weights
from service.store.tables.findings import Provenance
from tests.support import clinic, web
from tests.support.orthanc import Orthanc
from tests.support.real import images, on_monitor
from tests.support.service import Service

UID = "2.25.2.1"


def reassuring_weights(folder):
    """The shipped classifier, with thresholds by which it calls every polyp non-neoplastic."""
    folder.mkdir()
    shipped = open_set()[Network.CLASSIFIER]
    limits = dict.fromkeys(("neoplastic", "surely_neoplastic", "surely_non_neoplastic"), 1.0)
    card = replace(shipped.card, thresholds={**shipped.card.thresholds, **limits})
    write_weights(folder / shipped.path.name, card, shipped.tensors())
    return folder


def a_candidate(shared, service):
    """A real picture with one finding and no malignancy flag, and its light."""
    reader = web.client(service.store, "reader")
    for study_id, image in enumerate(images(shared, "polyp", 30, source="bkai-neopolyp"), 1):
        picture = on_monitor(image, phantom.HD)
        service.push(phantom.study([picture], PatientID=f"TRIAL-{study_id}"), "PACS")
        path = f"/api/v1/studies/{study_id}"
        service.wait_for(lambda path=path: reader.get(path).json()["revisions"])
        findings = reader.get(path).json()["findings"]
        tones = [lesion["call"]["tone"] for lesion in findings["lesions"]]
        if tones == ["non-neoplastic"] and not findings["malignancy"]["flagged"]:
            return picture, Light(findings["frames"][0]["light"])
    raise AssertionError("no picture gave one finding and no flag")


def test_from_the_first_login_to_the_gate_moving(tmp_path, shared, browser):
    callers = [{"ae_title": "TOWER", "live": True}, {"ae_title": "PACS"}]
    settings = {"callers": callers, "weights": reassuring_weights(tmp_path / "weights")}
    with (
        Orthanc() as pacs,
        Service(tmp_path, destinations=[pacs.address], quiet_seconds=0, **settings) as service,
        web.tab(browser, service.store) as page,
    ):
        service.wait_until_ready()
        page.goto(re.search(r"http://\S+/welcome/\S+", service.log.read_text())[0])
        page.get_by_label("User name").fill("ana")
        for field in page.locator("[type=password]").all():
            field.fill(web.PASSWORD)
        page.get_by_role("button", name="Save and log in").click()
        page.get_by_text("ana", exact=True).click()
        page.get_by_role("button", name="Log out").click()
        page.goto("/live")
        page.get_by_label("User name").fill("ana")
        page.get_by_label("Password").fill(web.PASSWORD)
        page.keyboard.press("Enter")

        picture, light = a_candidate(shared, service)
        with service.store.read() as session:
            model_set = session.scalars(select(Provenance)).one().model_set
        clinic.prove(service.store, 43, light, model_set)

        page.get_by_role("link", name="TOWER").click()
        expect(page.get_by_text("Ready for the next patient")).to_be_visible()
        service.push(phantom.study([picture], StudyInstanceUID=UID, AccessionNumber="A1"), "TOWER")
        expect(page.get_by_role("heading", name="Phantom, Synthetic")).to_be_visible()
        expect(page.locator(".stage figure polygon")).to_be_visible()
        expect(page.locator(".news .call")).to_have_text("Non-neoplastic appearance")
        expect(page.locator(".verdict.leave")).to_have_count(0)
        page.wait_for_timeout(450)
        page.get_by_role("button", name="Sigmoid", exact=True).click()
        page.get_by_role("button", name="4", exact=True).click()
        expect(page.locator(".verdict.leave")).to_contain_text("may be left")
        assert pacs.count(UID) == 0

        details = page.get_by_role("link", name="Details").get_attribute("href")
        page.get_by_role("button", name="End procedure").click()
        page.get_by_role("dialog").get_by_role("button", name="End procedure").click()
        [first] = service.wait_for(lambda: pacs.files(UID, Modality="SR"))
        assert b"may be left" in first

        page.goto(details)
        page.get_by_label("Size in mm").fill("5")
        page.get_by_label("What was done").select_option("resected")
        page.get_by_role("button", name="Save and send").click()
        expect(page.get_by_text("Delivered to")).to_have_count(2)
        [second] = set(pacs.files(UID, Modality="SR")) - {first}
        assert b"Sigmoid colon, 5 mm" in second

        page.goto("/gate")
        expect(page.get_by_text("The gate is open")).to_be_visible()
        page.get_by_role("link", name="Upload pathology").click()
        results = b"Accession;Histology\r\nA1;Tubular adenoma\r\n"
        file = {"name": "laboratory.csv", "mimeType": "text/csv", "buffer": results}
        page.get_by_label("The laboratory’s file").set_input_files(file)
        expect(page.get_by_text("1 row matched")).to_be_visible()
        assert web.client(service.store, "reader").get("/api/v1/gate").json()["strata"][0]["open"]
        page.get_by_role("button", name="Import 1 result").click()
        page.get_by_role("link", name="See the evidence").click()
        expect(page.get_by_text("The gate is closed")).to_be_visible()
        expect(page.get_by_text("44 patients with pathology, 1 miss")).to_be_visible()
        page.get_by_role("link", name="Review the lesions").click()
        expect(page.get_by_role("link", name="Phantom, Synthetic")).to_be_visible()
