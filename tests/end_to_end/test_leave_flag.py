"""From the first patient to the flag and back, with the real service, weights and Orthanc."""

import json
from datetime import date, timedelta
from itertools import count

import numpy as np
import pytest
from sqlalchemy import func, select

from colosight.demo import phantom
from models.pipeline import Pipeline
from service.clinical.leave import drawn_for_audit
from service.media.frames import open_frames
from service.report.canvas import COLOURS
from service.report.content import Tone
from service.store import gates, site
from service.store.tables.reports import Delivery, DeliveryState
from tests.support.orthanc import Orthanc
from tests.support.real import images, on_monitor
from tests.support.reports import content_items
from tests.support.service import Service

SIZE = (1280, 720)
FLAG = "met the criteria for diagnose-and-leave"


@pytest.fixture
def pacs():
    with Orthanc() as pacs:
        yield pacs


@pytest.fixture
def service(tmp_path, pacs):
    with Service(tmp_path, destinations=[pacs.address], quiet_seconds=0) as service:
        pacs.know("COLOSIGHT", service.dicom_port)
        yield service


def harmless_looking(shared, service):
    """A real picture of one polyp that the weights call non-neoplastic with high confidence."""
    pipeline, file = Pipeline(service.settings.weights), service.folder / "sample.dcm"
    for path in images(shared, "polyp", 115, source="bkai-neopolyp"):
        picture = on_monitor(path, SIZE)
        file.write_bytes(phantom.encode(phantom.capture(picture)))
        [result] = pipeline.analyse([open_frames(file, service.settings.limits).picture(1)])
        calls = [
            f.typing and (f.typing.neoplastic, f.typing.high_confidence) for f in result.findings
        ]
        scored = pipeline.model_set.malignancy(filter(None, [result.malignancy_probability]))
        if calls == [(False, True)] and not (scored and scored.flagged):
            return picture
    pytest.fail("The weights call no test image non-neoplastic with high confidence.")


def test_gate_opens_at_the_43rd_patient_flags_the_next_and_closes_on_a_correction(
    shared, service, pacs
):
    picture, patients = harmless_looking(shared, service), count(1)

    def examine(*uids):
        """Each goes from the PACS to the service, and its results come back."""
        for uid in uids:
            number = next(patients)
            day = date.today() - timedelta(days=max(0, 44 - number))
            identity = {"PatientID": f"P{number}", "AccessionNumber": f"A{number}"}
            header = {"StudyDate": f"{day:%Y%m%d}", "ImageComments": "sigmoid 4mm", **identity}
            pacs.upload(phantom.capture(picture, StudyInstanceUID=uid, **header))
            pacs.push(uid, "COLOSIGHT")

        def delivered():
            with service.store.read() as session:
                done = select(func.count()).where(Delivery.state == DeliveryState.DELIVERED)
                return session.scalar(done) == number

        service.wait_for(delivered)

    def gate_after(*rows):
        (file := service.folder / "lab.csv").write_text("\n".join(("accession,histology", *rows)))
        service.run("pathology", "import", file)
        [stratum] = json.loads(service.run("gate", "status", "--json").stdout)["strata"]
        return stratum

    def results(uid):
        """The SR's text, and whether the summary page bears the flag's green banner."""
        [report] = pacs.datasets(uid, Modality="SR")
        text = " ".join(item.get("TextValue", "") for item in content_items(report)).lower()
        pages = [page for page in pacs.datasets(uid) if "Secondary" in page.SOPClassUID.name]
        pixels = min(pages, key=lambda page: page.InstanceNumber).pixel_array.astype(int)
        return text, bool((np.abs(pixels - COLOURS[Tone.LEAVE]).max(axis=2) < 12).sum() > 5000)

    examine(*(f"2.25.{n}" for n in range(1, 43)))
    gate = gate_after(*(f"A{n},Hyperplastic polyp" for n in range(1, 43)))
    assert (gate["open"], gate["patients"], gate["misses"], gate["npv"]) == (False, 42, 0, 1)
    examine("2.25.43")
    assert gate_after("A43,HP")["open"]
    text, banner = results("2.25.43")
    assert (FLAG in text, banner) == (False, False)

    service.run("gate", "enable", "--by", "head of unit")
    with service.store.read() as session:
        key = site.get(session, gates.AUDIT_KEY)
    uids = [f"2.25.{n}" for n in range(100, 300)]
    flagged, after, *_ = (uid for uid in uids if not drawn_for_audit(key, uid, 5))
    audited = next(uid for uid in uids if drawn_for_audit(key, uid, 5))
    examine(flagged, audited)
    text, banner = results(flagged)
    assert (FLAG in text, banner) == (True, True)
    text, banner = results(audited)
    assert ("resect for audit" in text, FLAG in text, banner) == (True, False, False)

    gate = gate_after("A7,Tubular adenoma")
    assert (gate["open"], gate["patients"], gate["misses"]) == (False, 43, 1)
    assert [lesion["patient_id"] for lesion in gate["to_recall"]] == ["P44"]
    examine(after)
    text, banner = results(after)
    assert (FLAG in text, banner) == (False, False)
