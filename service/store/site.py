"""Values that all of a site's processes share."""

import secrets

from sqlalchemy.orm import Session

from service.errors import UserError
from service.store.database import upsert
from service.store.tables.work import SiteValue

WEIGHTS = "weights"
"""The digest of the weights in force. `serve` sets it, and workers must match it."""


def get(session: Session, name: str) -> str | None:
    row = session.get(SiteValue, name, populate_existing=True)
    return row.value if row else None


def put(session: Session, name: str, value: str) -> None:
    insert = upsert(session, SiteValue).values(name=name, value=value)
    session.execute(insert.on_conflict_do_update(index_elements=["name"], set_={"value": value}))


def check_weights(session: Session, digest: str) -> None:
    """Results of different weights must not mix: the gate's evidence is for one set."""
    if digest != (in_force := get(session, WEIGHTS)):
        raise UserError(
            f"This worker has weights {digest}, and the site's are {in_force or 'not set yet'}. "
            "Start `colosight serve` first, and give both the same version and `weights` setting."
        )


def secret(session: Session, name: str) -> str:
    """A random key, made on first use, which needs a writing session."""
    if (known := get(session, name)) is not None:
        return known
    insert = upsert(session, SiteValue).values(name=name, value=secrets.token_hex(32))
    session.execute(insert.on_conflict_do_nothing())
    return secret(session, name)
