"""How long each page takes with 100,000 studies stored: `python -m benchmarks.pages`.

The site is the gate benchmark's, in which every study is evidence. Each study also gets a name,
three captures, a report and three lines in the audit log. One in 100 is flagged, one in 200 held
and one in 200 has a failed capture. Times are whole HTTP requests to `colosight serve`, with a
login cookie, and count each page's first request, which finds nothing cached.
"""

import random
import time
from datetime import datetime, timedelta

from sqlalchemy import insert, select, update

from benchmarks import gate
from benchmarks.measure import scratch, show
from service.store.database import Store
from service.store.tables.accounts import Access
from service.store.tables.base import now
from service.store.tables.findings import Frame
from service.store.tables.reports import Delivery, Report
from service.store.tables.studies import Capture, Study, fold
from tests.support import evidence, web
from tests.support.service import Service
from tests.support.stores import new_store
from tests.support.studies import finding

_SYLLABLES = ("an", "bé", "chi", "dor", "ek", "fa", "gul", "ho", "ix", "mü", "na", "son")


def fill(store: Store) -> None:
    gate.fill(store)
    rows: dict[type, list[dict[str, object]]] = {
        table: [] for table in (Capture, Frame, Report, Delivery, Access)
    }
    chance, studies, start = random.Random(0), [], now() - timedelta(days=1000)
    for n in range(2, gate.LESIONS + 1):
        at = start + timedelta(minutes=13 * n)
        name = "^".join("".join(chance.sample(_SYLLABLES, 3)).title() for _ in range(2))
        study = {"id": n, "patient_name": name, "name_key": fold(name), "flagged": n % 100 == 0}
        study |= {"state": "held" if n % 200 == 1 else "reported", "malignancy_score": 0.1}
        studies.append(study | {"lesion_count": 1, "sender": "TOWER", "last_capture_at": at})
        for key in range(3 * n, 3 * n + 3):
            status = "failed" if key % 600 == 6 else "analysed"
            capture = {"id": key, "study_id": n, "patient_id": n, "status": status}
            rows[Capture].append(capture | {"uid": str(key), "sop_class": "", "series_uid": ""})
            frame = {"capture_id": key, "number": 1, "provenance_id": 1, "status": status}
            rows[Frame].append(frame)
            seen = {"at": at, "who": f"user{key % 20}", "address": "", "study_id": n}
            rows[Access].append(seen | {"what": "Saw the study."})
        rows[Report].append({"id": n, "study_id": n, "revision": 1, "wording": {}, "digest": ""})
        rows[Delivery].append({"report_id": n, "destination": "PACS", "state": "delivered"})
    with store.write() as session:
        session.execute(update(Study), studies)
        for table, values in rows.items():
            session.execute(insert(table.__table__), values)


def main() -> None:
    with scratch() as folder:
        store = new_store(folder / "site")
        fill(store)
        shots = [
            evidence.shot(finding(look=n // 10)) if n % 5 == 0 else evidence.shot()
            for n in range(100)
        ]
        large = evidence.examine(store, "large", *shots, days_ago=0, sender="TOWER", origin="live")
        evidence.report(
            store, *(f"large,{n},TA" for n in range(12)), header="accession,jar,histology"
        )
        with store.read() as session:
            name = session.scalar(select(Study.patient_name).filter_by(id=500))
        pages = {
            "Worklist": "/",
            "Worklist, flagged first": "/?flagged_first=true",
            "Worklist, needs attention": "/?attention=true",
            "Worklist, page 1,000": "/?offset=50000",
            "Search by name": f"/?q={name.replace('^', ' ')}",
            "Search by accession": "/?q=A777",
            "Search by day": f"/?date={datetime.now() - timedelta(days=500):%Y-%m-%d}",
            "Search with no match, flagged first": "/?q=nobody&flagged_first=true",
            "Study of 100 captures and 10 lesions": f"/studies/{large}",
            "Patient": "/patients/500",
            "Rooms": "/live",
            "Live view of 100 captures": "/live/panel?room=TOWER",
            "Gate": "/gate",
            "Misses": "/gate/1/misses",
            "Awaiting pathology": "/gate/1/awaiting",
            "Pathology": "/pathology",
            "Status": "/status",
            "Audit log": "/audit",
            "Audit log of one person": "/audit?who=user7",
        }
        with Service(folder) as site:
            person = web.with_password(site.wait_until_ready().store, "administrator")
            for what, path in pages.items():
                times = []
                for _ in range(9):
                    start = time.perf_counter()
                    person.get(path).raise_for_status()
                    times.append(1000 * (time.perf_counter() - start))
                show(what, times, "ms")


if __name__ == "__main__":
    main()
