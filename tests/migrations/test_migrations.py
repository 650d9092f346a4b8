import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import migrations
from migrations import upgrade
from service.errors import UserError
from tests.support.evidence import examine, shown


def test_migrations_make_the_tables(any_store):
    with any_store.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, any_store.metadata) == []


def test_migrations_keep_sqlite_from_reusing_ids(store):
    """Alembic's comparison doesn't see this."""
    with store.read() as session:
        query = text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
        made = set(session.scalars(query))
    tables = store.metadata.tables.values()
    assert made == {t.name for t in tables if t.dialect_options["sqlite"]["autoincrement"]}


def test_every_row_about_a_patient_goes_with_them(store):
    patients = {"patients", "studies", "captures", "frames", "lesions", "reports", "jars"}
    keys = [key for table in store.metadata.tables.values() for key in table.foreign_keys]
    assert [key for key in keys if key.column.table.name in patients and not key.ondelete] == []


def test_newer_database_is_refused(store):
    with store.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(UserError, match="newer Colosight"):
        upgrade(store)


REBUILD = """
from alembic import op
revision, down_revision = "9999", "{}"
def upgrade():
    with op.batch_alter_table("studies", recreate="always"):
        pass
"""


def test_migration_that_rebuilds_a_table_keeps_the_rows_that_refer_to_it(
    store, tmp_path, monkeypatch
):
    study = examine(store, "A")
    with store.read() as session:
        latest = session.scalar(text("SELECT version_num FROM alembic_version"))
    folder = shutil.copytree(migrations._FOLDER, tmp_path / "migrations")
    (folder / "versions/9999_rebuild.py").write_text(REBUILD.format(latest))
    monkeypatch.setattr(migrations, "_FOLDER", folder)
    upgrade(store)
    assert len(shown(store, study).lesions) == 1
    with store.write() as session:
        assert session.scalar(text("SELECT version_num FROM alembic_version")) == "9999"
        assert session.scalar(text("PRAGMA foreign_keys"))
