"""Move an embedded site's database to PostgreSQL. The spool stays where it is."""

from pathlib import Path

from service.store import copying, pairing
from service.store.database import SQLITE_FILE, Store
from service.store.tables.studies import Edit

MOVED_FILE = f"{SQLITE_FILE}.moved"


def move_site(embedded: Store, target: Store, who: str) -> Path:
    """Returns the old database's file, renamed so that nobody runs a stale site by mistake."""
    folder = embedded.settings.data_dir
    with pairing.sole_use(embedded):
        pairing.pair(embedded)
        copying.check_empty(target)
        copying.copy_tables(embedded, target)
        with target.write() as session:
            session.add(Edit(who=who, what="Moved the site to PostgreSQL."))
        embedded.close()
        return (folder / SQLITE_FILE).rename(folder / MOVED_FILE)
