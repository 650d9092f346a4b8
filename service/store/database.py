"""A site's database and spool, opened the same way by every process."""

import errno
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from service.errors import UserError
from service.settings import Settings
from service.store import schema
from service.store.spool import Spool

SQLITE_FILE = "colosight.db"


class Store:
    """`durable=False` is for a temporary store, whose writes needn't outlive a power cut."""

    def __init__(self, settings: Settings, *, durable: bool = True) -> None:
        self.settings = settings
        self.metadata = schema.metadata
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.spool = Spool(settings.data_dir / "spool", durable=durable)
        except OSError as error:
            raise UserError(
                f"The data folder {settings.data_dir} can't be written: {error.strerror}. "
                "Fix its permissions, or name another with --data-dir."
            ) from error
        self._turn: AbstractContextManager[Any]
        if settings.database_url:
            self.engine = _postgresql(settings.database_url)
            self._turn = nullcontext()
        else:
            self.engine = _sqlite(settings, durable)
            # SQLite's own wait for a writer sleeps and polls. Threads queue faster on a lock.
            self._turn = threading.Lock()
        self._writer = self.engine.execution_options(writer=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction that commits on leaving. Keep it short: SQLite has one writer at a time."""
        with self._turn, Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def check_room(self) -> None:
        """Raise OSError under the disk watermark, which keeps room to finish accepted work."""
        if self.spool.free_bytes() < self.settings.limits.free_disk_mb << 20:
            raise OSError(errno.ENOSPC, "The disk is nearly full")

    def close(self) -> None:
        self.engine.dispose()


def upsert(session: Session, table: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has this database's `on_conflict_do_*`."""
    return upsert_in(session.get_bind().dialect.name, table)


def upsert_in(dialect: str, table: Any) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


def _postgresql(url: str) -> Engine:
    # Both ends probe, or a machine that lost its power would hold its locks for two hours.
    keepalives = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    engine = create_engine(
        make_url(url).set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 10, **keepalives},
        pool_pre_ping=True,
        max_overflow=15,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("; ".join(f"SET tcp_{name}={n}" for name, n in keepalives.items()))
        connection.commit()

    return engine


def _sqlite(settings: Settings, durable: bool) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE)),
        connect_args={"timeout": 60, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        synchronous = "FULL" if durable else "OFF"
        for pragma in ("journal_mode=WAL", f"synchronous={synchronous}", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA secure_delete=ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A transaction that reads first and writes later fails at once if another has written.
        writer = connection.get_execution_options().get("writer")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writer else "BEGIN")

    return engine
