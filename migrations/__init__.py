"""The schema's history. Every command brings the database up to date before it uses it."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from service.errors import UserError
from service.store.database import Store

_FOLDER = Path(__file__).parent
_POSTGRESQL_LOCK = 0x436F6C6F


def upgrade(store: Store) -> None:
    """Migrate in one transaction, under a lock, so that processes may start together."""
    with store.read() as session:
        if _is_current(session.connection()):
            return

    # Alembic takes longer to import than most commands take to run.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    with store.write() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(:id)"), {"id": _POSTGRESQL_LOCK})
        else:
            _stop_cascades(connection)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise UserError(
                f"The database was written by a newer Colosight ({error}). Install that version."
            ) from error


def _stop_cascades(connection: Connection) -> None:
    """SQLite alters a table by copying and dropping it, which would delete all that refers to it.

    The pragma works only between transactions, and the connection is never used again.
    """
    connection.detach()
    for statement in ("COMMIT", "PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE"):
        connection.exec_driver_sql(statement)


def _is_current(connection: Connection) -> bool:
    """Each migration's file begins with its revision, and they count upward."""
    latest = max(file.name for file in _FOLDER.glob("versions/[0-9]*.py")).partition("_")[0]
    return (
        inspect(connection).has_table("alembic_version")
        and connection.scalar(text("SELECT version_num FROM alembic_version")) == latest
    )
