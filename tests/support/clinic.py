"""A site with something of everything that the pages can show. All of it is synthetic."""

from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np

from colosight.demo import phantom
from models.findings import FrameResult, Light, Status
from service.actions import gate
from service.store import site
from service.store.gates import AUDIT_KEY
from tests.support import evidence
from tests.support.studies import MODEL_SET, finding, receive, seen, study_id, work

SIZE = (640, 360)
PROCESSOR = {"processor": "Colosight Phantom"}
ADENOMA, TINY = phantom.ADENOMA, phantom.HYPERPLASTIC
CLUSTER = [phantom.Polyp(x, y, 0.06, False) for x, y in ((0.3, 0.7), (0.62, 0.74), (0.76, 0.42))]
_HOT = np.outer(*[[0.1, 0.4, 0.9, 1, 0.6, 0.2, 0.1]] * 2) * 255


def outlined(polyp, look, size=SIZE):
    x, y, width, height = box = phantom.polyp_box(polyp, size)
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.c_[x + width * (1 + np.cos(turns)) / 2, y + height * (1 + np.sin(turns)) / 2]
    found = finding(0.97 if polyp.neoplastic else 0.02, look=look, box=box)
    return replace(found, outline=tuple(map(tuple, ring.astype(int).tolist())))


def scene(seed, *polyps, look=0, size=SIZE, **frame):
    """A picture, and what the models are to say of it."""
    result = seen(*(outlined(p, look + n, size) for n, p in enumerate(polyps)), **frame)
    heat_map = None if result.heat_map is None else _HOT.astype(np.uint8)
    picture = phantom.frame(seed, polyps, size=size, enhanced=result.light is Light.ENHANCED)
    return picture, replace(result, field=phantom.field(size), heat_map=heat_map)


def examine(store, name, accession, *scenes, sender="PACS", days_ago=0, **attributes):
    """The study's id, once its scenes have been received and analysed."""
    day = date.today() - timedelta(days=days_ago)
    identity = {"PatientName": name, "PatientID": f"P-{accession}", "AccessionNumber": accession}
    datasets = phantom.study(
        [picture for picture, _ in scenes],
        **identity | {"StudyDate": f"{day:%Y%m%d}"} | attributes,
    )
    for dataset in datasets:
        assert receive(store, dataset, sender).status == 0
    work(store, *(result for _, result in scenes))
    return study_id(store, datasets[0])


def prove(store, patients=43, light=Light.WHITE, model_set=MODEL_SET):
    """Right calls on the phantom's processor, and the strategy enabled."""
    for number in range(patients):
        shot = evidence.shot(finding(), capture=PROCESSOR, light=light, malignancy=0)
        study = {"days_ago": 300 - number, "state": "reported", "model_set": model_set}
        evidence.examine(store, f"R{number}", shot, **study)
    evidence.report(store, *(f"R{n},hyperplastic polyp" for n in range(patients)))
    with store.write() as session:
        # With this key the audit draws the study 2.25.1.1, and none of 2.25.2.1 to 2.25.9.1.
        site.put(session, AUDIT_KEY, "test")
    gate.enable(store, "administrator")


def fill(store, size=SIZE):
    """The store needs TOWER as a live caller."""

    def view(seed, *polyps, **options):
        return scene(seed, *polyps, size=size, **options)

    prove(store, 70)
    small = {"ImageComments": "rectum 3 mm"}
    examine(store, "Example^Miss", "A-1", view(3, TINY), days_ago=90, **small)
    examine(store, "Example^Awaited", "A-2", view(3, TINY), days_ago=60, **small)
    examine(store, "Example^Enhanced", "A-3", view(3, TINY, light=Light.ENHANCED), **small)
    blurred = (view(0)[0], FrameResult(Status.SKIPPED, "blurred"))
    broken = (view(0)[0], FrameResult(Status.FAILED, "The image data is damaged or cut short"))
    ids = SimpleNamespace(
        polyps=examine(
            store,
            "Müller^Renée",
            "A-4",
            *(view(0), view(1, ADENOMA), view(2, ADENOMA), blurred, view(3, TINY, look=1)),
            days_ago=1,
        ),
        earlier=examine(store, "Müller^Renée", "A-5", view(0), days_ago=900, PatientID="P-A-4"),
        flagged=examine(store, "Example^Flagged", "A-6", view(1, ADENOMA, malignancy=0.93)),
        failed=examine(store, "Example^Damaged", "A-7", view(0), broken, days_ago=2),
        script=examine(store, "<script>alert(1)</script>", "<b>", view(3, TINY), days_ago=3),
        formula=examine(store, "=1+1", "=2+2", view(3, TINY), days_ago=50, **small),
        held=examine(store, "Example^First", "A-8", view(0), StudyInstanceUID="2.25.8.1"),
        live=examine(
            store,
            "Example^Live",
            "A-9",
            *(view(0), view(1, ADENOMA), view(4, *CLUSTER, look=1)),
            sender="TOWER",
            StudyInstanceUID="2.25.9.1",
        ),
    )
    examine(store, "Example^Second", "A-10", view(1, ADENOMA), StudyInstanceUID="2.25.8.1")
    evidence.report(
        store,
        "A-1,,tubular adenoma",
        "A-4,A,hyperplastic polyp",
        "A-4,B,tubular adenoma with low-grade dysplasia",
        "A-6,,<i>see the addendum</i>",
        "X-404,,sessile serrated lesion",
        header="accession,jar,histology",
    )
    return ids
