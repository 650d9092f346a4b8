"""Logs that hold no patient details: ours name rows by id, and libraries' are kept out."""

import json
import logging
import traceback
import warnings
from datetime import datetime

from sqlalchemy.exc import OperationalError

from service.errors import UserError
from service.settings import Settings

# These quote the attribute values that they complain of.
_QUOTING = ("pydicom", "pynetdicom", "highdicom")
_OURS = ("colosight", "migrations", "models", "service", "workers")


def configure(settings: Settings, process: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(process, settings.log_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in _OURS:
        logging.getLogger(name).setLevel(settings.log_level.upper())
    for name in _QUOTING:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")


def cause(error: BaseException) -> str:
    """An error in a few words. Only some kinds' messages are known never to quote a patient."""
    if isinstance(error, OperationalError):
        return str(error.orig).strip().partition("\n")[0]
    if isinstance(error, OSError | UserError):
        return str(error)
    return type(error).__name__


class _Formatter(logging.Formatter):
    def __init__(self, process: str, as_json: bool) -> None:
        super().__init__()
        self._process = process
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created).astimezone()
        entry = {
            "time": at.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = "".join(traceback.format_tb(error.__traceback__)) + cause(error)
        if self._as_json:
            return json.dumps(entry)
        line = "{time} {level:<7} {process:<8} {message}".format(**entry)
        return f"{line}\n{entry['error']}" if "error" in entry else line
