"""What the supervisor starts: `python -P -m workers.child ROLE NAME`, with settings on stdin."""

import faulthandler
import logging
import os
import signal
import sys
import threading

from sqlalchemy.exc import OperationalError

from models.errors import ModelError
from service import logs
from service.errors import UserError
from service.settings import Settings
from service.store.database import Store

REFUSED = os.EX_CONFIG
"""The exit status of a child that would fail in the same way if it were started again."""


def main(role: str, name: str) -> None:
    # Where each thread stood, after a crash or a hang: files and lines, and no values.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    settings = Settings.model_validate_json(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    logs.configure(settings, role)
    try:
        _run(role, name, Store(settings))
    except (UserError, ModelError) as error:
        logging.getLogger("workers").error("%s", error)
        sys.exit(REFUSED)
    except OperationalError as error:
        logging.getLogger("workers").error("The database is away: %s", logs.cause(error))
        sys.exit(1)
    except Exception:
        logging.getLogger("workers").exception("The %s process failed", role)
        sys.exit(1)


def _run(role: str, name: str, store: Store) -> None:
    if role == "web":
        from service.web import server

        server.run(store)
    elif role == "results":
        from workers.worker import run_results

        run_results(store, name)
    else:
        from workers.worker import run_analysis

        # Receiving and the pages are quick, and someone is waiting: they go first.
        os.nice(5)
        run_analysis(store, name)


def _end_with_parent() -> None:
    """The pipe closes however the parent ends. Whatever this child started goes with it."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
