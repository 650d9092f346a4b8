"""The schema's history. Every command brings the database up to date before it uses it."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, text

from service.errors import UserError
from service.store.database import Store

_POSTGRESQL_LOCK = 0x436F6C6F


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(store: Store) -> None:
    """Migrate in one transaction, under a lock, so that processes may start together."""
    with store.write() as session:
        connection = session.connection()
        if connection.dialect.name == "postgresql":
            connection.execute(text("SELECT pg_advisory_xact_lock(:id)"), {"id": _POSTGRESQL_LOCK})
        try:
            command.upgrade(alembic_config(connection), "heads")
        except CommandError as error:
            raise UserError(
                f"The database was written by a newer Colosight ({error}). Install that version."
            ) from error
