"""Copy a site's tables from one database to another, of either kind."""

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from service.errors import UserError
from service.store import workers
from service.store.database import Store
from service.store.schema import metadata
from service.store.tables.evidence import Call, Jar
from service.store.tables.studies import Patient

_ROWS_AT_ONCE = 500


def check_empty(target: Store) -> None:
    """A site that has only been started counts as empty."""
    with target.read() as session:
        if any(session.scalar(select(table.id).limit(1)) for table in (Patient, Jar, Call)):
            where = "database_url" if target.settings.database_url else target.settings.data_dir
            raise UserError(
                f"The database in {where} already holds a site, which is left as it is. "
                "Name an empty database and data folder."
            )


def copy_tables(source: Store, target: Store) -> None:
    """Replace the target's rows with the source's as of one moment, in one transaction."""
    with source.engine.connect() as reading, target.write() as writing:
        if reading.dialect.name == "postgresql":
            reading.execution_options(isolation_level="REPEATABLE READ")
        for table in reversed(metadata.sorted_tables):
            writing.execute(delete(table))
        for table in metadata.sorted_tables:
            ordered = select(table).order_by(*table.primary_key)
            rows = reading.execute(ordered, execution_options={"yield_per": _ROWS_AT_ONCE})
            for some in rows.mappings().partitions():
                writing.execute(insert(table), [dict(row) for row in some])
        workers.bury(writing)
        if target.settings.database_url:
            _advance_sequences(writing)


def _advance_sequences(session: Session) -> None:
    for table in metadata.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            session.execute(select(func.setval(sequence, func.coalesce(func.max(column), 1))))
