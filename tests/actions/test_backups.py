import itertools
import threading

import pytest
from sqlalchemy import select

from colosight.options import open_store
from service.actions import backups, erasure, gate
from service.actions.moving import move_site
from service.errors import UserError
from service.settings import Destination
from service.store import copying, files, pairing
from service.store.tables.studies import Capture
from tests.support.evidence import examine, open_gate
from tests.support.stores import new_store
from tests.support.studies import add_study, captures, finding, receive, seen


@pytest.fixture
def new_site(tmp_path, request):
    made = []

    def new(name, postgresql=False):
        url = request.getfixturevalue("postgres").new_database() if postgresql else None
        made.append(new_store(tmp_path / name, database_url=url))
        return made[-1]

    yield new
    for store in made:
        store.close()


def fill(store, patients=0):
    pacs = Destination.model_validate("PACS@127.0.0.1:104")
    store.settings = store.settings.model_copy(update={"destinations": (pacs,)})
    add_study(store, seen(finding(0.98)), seen(), PatientName="Müller^Jürgen")
    if patients:
        open_gate(store, patients)
        gate.enable(store, "Head of endoscopy")


def back_up(store, folder):
    return backups.back_up(store, folder, open_store, "cron")


def restore(folder, store):
    return backups.restore(folder, store, open_store, "administrator")


def contents(store):
    """Every row, but for the two tables that record the backup itself, and every named file."""
    with store.read() as session:
        tables = {
            name: session.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in store.metadata.tables.items()
            if name not in ("edits", "site_values")
        }
        names = {name for shard in files.SHARDS for name in files.named(session, shard)}
    return tables | {name: store.spool.path(name).read_bytes() for name in names}


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_restored_backup_gives_the_same_reports_and_gate(new_site, tmp_path, on_postgresql):
    store = new_site("site", on_postgresql)
    fill(store, patients=43)
    assert any(stratum.gate.open for stratum in gate.status(store).strata)
    back_up(store, tmp_path / "backup")

    for to_postgresql in (False, True):
        restored = new_site(f"restored-{to_postgresql}", to_postgresql)
        restore(tmp_path / "backup", restored)
        pairing.check_paired(restored)
        assert contents(restored) == contents(store)
        assert gate.status(restored) == gate.status(store)
        assert examine(restored, "NEXT") == 45


def test_backup_of_a_busy_site_is_of_one_moment(any_store, new_site, tmp_path):
    [capture], stop = captures(), threading.Event()

    def push():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            capture.StudyInstanceUID = capture.SOPInstanceUID = f"2.25.{number}"
            receive(any_store, capture)

    pairing.pair(any_store)
    pusher = threading.Thread(target=push)
    pusher.start()
    try:
        done = back_up(any_store, tmp_path / "backup")
    finally:
        stop.set()
        pusher.join()
    restore(tmp_path / "backup", restored := new_site("restored"))
    held = contents(restored)
    assert len(held["studies"]) == len(held["captures"]) == len(held["jobs"]) == done.files > 0


def test_next_backup_copies_only_new_files_and_drops_the_erased(store, tmp_path):
    folder = tmp_path / "backup"
    fill(store)
    add_study(store, seen(), PatientID="ERASED-1")
    back_up(store, folder)
    before = {path: path.stat().st_mtime_ns for path in folder.glob("files/*/*")}
    erasure.erase_patient(store, erasure.find_patient(store, "ERASED-1").id, "officer")
    add_study(store, seen(), PatientID="NEW")

    done = back_up(store, folder)

    after = {path: path.stat().st_mtime_ns for path in folder.glob("files/*/*")}
    assert (done.studies, done.files) == (2, len(after))
    assert after.keys() - before.keys()
    assert {before[path] == after[path] for path in before.keys() & after.keys()} == {True}
    assert not any(b"ERASED-1" in f.read_bytes() for f in folder.rglob("*") if f.is_file())


def test_file_removed_during_a_backup_makes_it_take_a_newer_snapshot(store, tmp_path, monkeypatch):
    add_study(store, seen(), PatientID="ERASED-1")
    copy_tables, patients = copying.copy_tables, [erasure.find_patient(store, "ERASED-1")]

    def then_erase(source, target):
        copy_tables(source, target)
        if patients:
            erasure.erase_patient(store, patients.pop().id, "officer")

    monkeypatch.setattr(copying, "copy_tables", then_erase)
    assert back_up(store, tmp_path / "backup") == backups.Backup(studies=0, files=0, missing=0)


def test_lost_file_is_counted_and_the_rest_is_backed_up(store, tmp_path):
    pairing.pair(store)
    add_study(store, seen(), seen())
    with store.read() as session:
        store.spool.remove(session.get(Capture, 1).path)
    assert back_up(store, tmp_path / "backup") == backups.Backup(studies=1, files=1, missing=1)


@pytest.mark.parametrize("pattern", ["files/*/*", "backup.db"])
def test_damaged_backup_is_refused(store, new_site, tmp_path, pattern):
    fill(store)
    back_up(store, tmp_path / "backup")
    damaged = next((tmp_path / "backup").glob(pattern))
    damaged.write_bytes(damaged.read_bytes()[: damaged.stat().st_size // 2])
    with pytest.raises(UserError, match="damaged"):
        restore(tmp_path / "backup", restored := new_site("restored"))
    assert contents(restored)["studies"] == []


def test_nothing_is_written_over(store, new_site, tmp_path):
    fill(store)
    back_up(store, tmp_path / "backup")
    add_study(other := new_site("other"), seen())
    before = contents(other)
    with pytest.raises(UserError, match="another site's backup"):
        back_up(other, tmp_path / "backup")
    with pytest.raises(UserError, match="holds other things"):
        back_up(other, store.settings.data_dir)
    with pytest.raises(UserError, match="already holds a site"):
        restore(tmp_path / "backup", other)
    with pytest.raises(UserError, match="another site's files"):
        restore(tmp_path / "backup", new_site("other", postgresql=True))
    assert contents(other) == before


def test_restore_over_a_surviving_spool_sets_later_captures_aside(new_site, tmp_path):
    store = new_site("site", postgresql=True)
    add_study(store, seen())
    back_up(store, tmp_path / "backup")
    add_study(store, seen(), PatientID="LATER")

    done = restore(tmp_path / "backup", new_site("site", postgresql=True))

    [aside] = (tmp_path / "site" / backups.AFTER_BACKUP).iterdir()
    assert done == backups.Restored(studies=1, files=1, set_aside=1)
    assert b"LATER" in aside.read_bytes()


def test_moved_site_is_the_same_and_its_old_database_is_retired(store, new_site):
    fill(store, patients=3)
    before, target = contents(store), new_site("site", postgresql=True)
    with pairing.sole_use(store), pytest.raises(UserError, match="is using"):
        move_site(store, target, "administrator")

    move_site(store, target, "administrator")

    assert contents(target) == before
    assert add_study(target, seen(finding())) == 5
    pairing.pair(target)
    with pytest.raises(UserError, match="database_url"):
        pairing.pair(new_site("site"))


def test_unmounted_spool_is_refused(new_site, tmp_path):
    store = new_site("site", postgresql=True)
    pairing.pair(store)
    add_study(store, seen())
    elsewhere = open_store(store.settings.model_copy(update={"data_dir": tmp_path / "empty"}))
    with pytest.raises(UserError, match="not the data folder"):
        pairing.pair(elsewhere)
    elsewhere.close()
