"""Health, metrics and retention's search at 100,000 studies: `python -m benchmarks.upkeep`.

One real study is copied row by row, with 10 captures each and no files.
"""

import time
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy import Text, cast, insert, literal, select, text, true, update

from benchmarks.measure import scratch, show
from service.store import retention
from service.store.database import Store
from service.store.health import read_health
from service.store.metrics import exposition
from service.store.tables.base import now
from service.store.tables.reports import Delivery, DeliveryState
from tests.support.servers import Postgres
from tests.support.stores import new_store
from tests.support.studies import add_study, finding, seen

STUDIES, CAPTURES = 100_000, 10
STEPS = {"studies": 1, "captures": CAPTURES, "frames": CAPTURES, "findings": 1}
STEPS |= {"reports": 1, "deliveries": 1}


def multiply(store: Store) -> None:
    add_study(store, seen(finding()), *[seen()] * (CAPTURES - 1))
    numbers = select(literal(1).label("n")).cte(recursive=True)
    numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < STUDIES - 1))
    with store.write() as session:
        if store.settings.database_url:
            # Checking a foreign key for each of millions of rows would take minutes.
            session.execute(text("SET LOCAL session_replication_role = replica"))
        session.execute(update(Delivery).values(state=DeliveryState.DELIVERED))
        session.execute(text("UPDATE reports SET wording = '{}'"))
        session.execute(text("UPDATE frames SET heat_map = NULL"))
        for name in STEPS:
            table, values = store.metadata.tables[name], []
            for column in table.columns:
                owner = next((key.column.table.name for key in column.foreign_keys), None)
                if step := STEPS.get(name if column.primary_key else owner or ""):
                    values.append(column + numbers.c.n * step)
                else:
                    values.append(column + cast(numbers.c.n, Text) if column.unique else column)
            copies = select(*values).select_from(table.join(numbers, true()))
            session.execute(insert(table).from_select(list(table.columns), copies))
        if store.settings.database_url:
            session.execute(text("ANALYZE"))


def measure(what: str, call: Callable[[], object]) -> None:
    times = []
    for _ in range(7):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    show(what, times, "ms")


def measure_site(name: str, store: Store) -> None:
    def search() -> None:
        with store.read() as session:
            assert len(retention.expired(session, range(500, 550), now() + timedelta(1))) == 50

    multiply(store)
    measure(f"{name}: health", lambda: read_health(store))
    measure(f"{name}: metrics", lambda: exposition(store))
    measure(f"{name}: retention, looking through 50 studies", search)
    store.close()


def main() -> None:
    with scratch() as folder, Postgres("-F") as server:
        for name, url in (("SQLite", None), ("PostgreSQL", server.new_database())):
            peers = ["PACS@127.0.0.1:104"]
            measure_site(name, new_store(folder / name, database_url=url, destinations=peers))


if __name__ == "__main__":
    main()
