"""Fixtures for an empty site: `store` on SQLite, and `any_store` on each database in turn."""

import pytest

from migrations import upgrade
from service.settings import Settings
from service.store.database import Store
from tests.support.servers import Postgres, Redis


def new_store(folder, *, durable=False, **settings):
    settings = {"quiet_seconds": 0, **settings}
    store = Store(Settings(data_dir=folder, **settings), durable=durable)
    upgrade(store)
    return store


@pytest.fixture(scope="session")
def postgres():
    with Postgres("-F") as server:
        yield server


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def store(tmp_path):
    store = new_store(tmp_path / "site")
    yield store
    store.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def any_store(request, tmp_path):
    on_server = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_server else None
    store = new_store(tmp_path / "site", database_url=url)
    yield store
    store.close()
