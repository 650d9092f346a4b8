"""Time the gate, pathology and assessment on a large site: `python -m benchmarks.gate`.

The site has 100,000 lesions, each a candidate in an examination of a patient of its own, which is
the most work for the gate. Nine in ten have pathology. The import brings it for the other 10,000.
Commands are timed whole, with Python's start. The rest is timed inside one process.
"""

import random
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import insert

from benchmarks.measure import scratch, show
from service.actions import gate, jars
from service.clinical.gate import MISSES, Outcome, seconds
from service.clinical.terms import Histology, Site
from service.store import gates
from service.store.assessment import assess
from service.store.database import Store
from service.store.studies import load_study
from service.store.tables.evidence import Call, Jar, LesionRecord, Score
from service.store.tables.findings import Lesion
from service.store.tables.studies import Patient, Study
from tests.support.evidence import add_shots, examine, shot
from tests.support.stores import new_store
from tests.support.studies import MODEL_SET, finding

LESIONS, ROWS = 100_000, 10_000


def fill(store: Store) -> None:
    examine(store, "first")
    draw, start = random.Random(0).random, datetime.now() - timedelta(days=1000)
    rows: dict[type, list[dict[str, object]]] = {
        table: [] for table in (Patient, Study, Lesion, LesionRecord, Call, Score, Jar)
    }
    for n in range(2, LESIONS + 1):
        at, known, chance = start + timedelta(minutes=13 * n), n % 10 > 0, draw()
        histology = Histology.HYPERPLASTIC if chance > 0.03 else Histology.ADENOMA
        outcome = Outcome.MISS if histology.is_neoplastic else Outcome.RIGHT
        lesion = {"study_id": n, "number": 1}
        rows[Patient].append({"id": n, "identifier": f"P{n}"})
        rows[Study].append(
            {"id": n, "uid": f"1.{n}", "patient_id": n, "accession": f"A{n}", "examined_at": at}
        )
        rows[Lesion].append({"id": n, **lesion})
        facts = {"views": 1, "header_site": Site.RECTUM, "header_size_mm": 3}
        rows[LesionRecord].append({"lesion_id": n, **lesion, **facts})
        weights = {"weights": MODEL_SET.digest}
        call = {"stratum_id": 1, "neoplastic": False, "holds": True, "frozen": True, **weights}
        place = {"at": seconds(at), "patient": n, "outcome": outcome if known else Outcome.AWAITED}
        rows[Call].append({"lesion_id": n, "audit": n % 5 == 1, **lesion, **call, **place})
        rows[Score].append({"study_id": n, "score": draw(), "flagged": False, **weights})
        if known:
            jar = {"accession": f"A{n}", "study_id": n, "lesion_ids": [n], "settled": True}
            histology = Histology.CANCER if chance < 0.005 else histology
            rows[Jar].append({**jar, "text": histology, "histology": histology})
    with store.write() as session:
        for table, values in rows.items():
            session.execute(insert(table), values)


def timed(name: str, work: Callable[[], object], runs: int = 5) -> None:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    show(name, times, "ms")


def time_assessment(store: Store, captures: int) -> None:
    shots = [
        shot(finding(0.02 + n // 20 % 2 * 0.9, look=n // 20 % 64)) if n % 4 == 0 else shot()
        for n in range(captures)
    ]
    study_id = examine(store, f"live{captures}", shots[0], days_ago=0)
    add_shots(store, study_id, *shots[1:])
    with store.write() as session:
        study = load_study(session, study_id)
        timed(f"assess, {captures} captures", lambda: assess(session, study, store.settings))


def main() -> None:
    with scratch() as folder:
        store = new_store(Path(folder, "site"))
        fill(store)
        file = Path(folder, "results.csv")
        lines = (
            f"A{n},rectum,3,{'Hyperplastic polyp' if n % 300 else 'TA'}"
            for n in range(10, LESIONS + 1, 10)
        )
        file.write_text("\n".join(("accession,site,size_mm,histology", *lines)))

        def command(*arguments: object) -> Callable[[], object]:
            line = [
                sys.executable,
                "-m",
                "colosight",
                *arguments,
                "--data-dir",
                Path(folder, "site"),
            ]
            return lambda: subprocess.run([*map(str, line)], check=True, capture_output=True)

        def after_a_change() -> None:
            gates._gates.clear()
            gate.status(store)

        timed(f"colosight pathology import, {ROWS} rows", command("pathology", "import", file), 1)
        timed("the same file again", command("pathology", "import", file), 1)
        timed("colosight gate status", command("gate", "status"), 3)
        timed("status, after a change", after_a_change)
        timed("status, unchanged", lambda: gate.status(store))
        timed("malignancy figures", lambda: gate.malignancy_figures(store))
        timed("history, after a change", lambda: gate.history(store, 1), 1)
        timed("a page of misses", lambda: gate.cases(store, 1, MISSES, 0, 50))
        timed("a page of waiting jars", lambda: jars.waiting_jars(store))
        for captures in (4, 100, 1000):
            time_assessment(store, captures)


if __name__ == "__main__":
    main()
