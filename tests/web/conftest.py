import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import clinic, web
from tests.support.programs import free_port
from tests.support.stores import new_store

LIVE = [{"ae_title": "TOWER", "live": True}]


@pytest.fixture
def serve(tmp_path):
    """Call it with any settings, for a store whose pages are being served."""
    with ExitStack() as stack:

        def start(**settings):
            store = new_store(tmp_path / "site", http_port=free_port(), callers=LIVE, **settings)
            stack.callback(store.close)
            stack.enter_context(web.serving(store))
            return store

        yield start


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture(scope="package")
def filled(tmp_path_factory):
    store = new_store(tmp_path_factory.mktemp("full"), callers=LIVE)
    ids = clinic.fill(store)
    store.close()
    return SimpleNamespace(folder=store.settings.data_dir, ids=ids)


@pytest.fixture
def full(filled, serve, tmp_path):
    """A copy of the full site, being served, and the ids of its studies."""
    shutil.copytree(filled.folder, tmp_path / "site")
    return SimpleNamespace(store=serve(), **vars(filled.ids))


# Playwright keeps an event loop running in this thread, so it must end with these tests.
@pytest.fixture(scope="package")
def browser():
    with web.chromium() as browser:
        yield browser
