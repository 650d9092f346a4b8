"""Manage accounts, tokens and one-time links. No account ever has a default password."""

import re
from datetime import timedelta
from urllib.parse import urlencode

from sqlalchemy import select
from sqlalchemy.orm import Session

from service.errors import NotFoundError, UserError
from service.settings import Settings
from service.store import accounts, site
from service.store.database import Store
from service.store.tables.accounts import Account, CredentialKind, Role
from service.store.tables.studies import Edit

LINK_LIFETIME = timedelta(days=3)
ADDRESS = "web_address"
"""The site value in which the server leaves its address, for commands that lack its flags."""


def address(settings: Settings) -> str:
    """Where a browser finds the pages."""
    if settings.web.url:
        return str(settings.web.url).rstrip("/")
    host = {"0.0.0.0": "localhost", "::": "localhost"}.get(settings.http_host, settings.http_host)
    host = f"[{host}]" if ":" in host else host
    return f"{'https' if settings.tls.http else 'http'}://{host}:{settings.http_port}"


def first_start_link(store: Store, then: str = "/") -> str | None:
    """A link that makes the first administrator and leads to `then`, while there is no account."""
    with store.write() as session:
        if has_accounts(session):
            return None
        key = accounts.issue(session, CredentialKind.LINK, None, LINK_LIFETIME)
    query = "" if then == "/" else f"?{urlencode({'then': then}, safe='/')}"
    return f"{address(store.settings)}/welcome/{key}{query}"


def has_accounts(session: Session) -> bool:
    return session.scalar(select(Account.id).limit(1)) is not None


def create(session: Session, name: str, role: Role, who: str) -> Account:
    name = accounts.account_name(name)
    if not re.fullmatch(r"\w[\w.@\\' -]{0,63}", name):
        raise UserError(
            f"{name!r} can't be a user name. Use up to 64 letters, digits, spaces and . - _ @"
        )
    if accounts.named(session, name):
        raise UserError(f"There is already an account named {name}. Choose another name.")
    account = Account(name=name, role=role)
    session.add_all([account, Edit(who=who, what=f"Added the account {name} as {role}.")])
    return account


def add_account(store: Store, name: str, role: Role, who: str) -> None:
    with store.write() as session:
        create(session, name, role, who)


def password_link(store: Store, name: str, who: str) -> str:
    """A link with which the person chooses a password. Their old one stops working now."""
    with store.write() as session:
        account = _change(session, name, who, "Made a link to set the password of {}.")
        account.password_hash = None
        accounts.revoke(session, account, CredentialKind.LOGIN, CredentialKind.LINK)
        key = accounts.issue(session, CredentialKind.LINK, account, LINK_LIFETIME)
        return f"{site.get(session, ADDRESS) or address(store.settings)}/welcome/{key}"


def new_token(store: Store, name: str, who: str, days: float | None = None) -> str:
    with store.write() as session:
        account = _change(session, name, who, "Made a token for {}.")
        lifetime = None if days is None else timedelta(days=days)
        return accounts.issue(session, CredentialKind.TOKEN, account, lifetime)


def revoke(store: Store, name: str, who: str) -> None:
    with store.write() as session:
        account = _change(session, name, who, "Revoked the tokens, links and logins of {}.")
        accounts.revoke(session, account, *CredentialKind)


def set_role(store: Store, name: str, role: Role, who: str) -> None:
    with store.write() as session:
        _change(session, name, who, f"Set the role of {{}} to {role}.").role = role


def remove_account(store: Store, name: str, who: str) -> None:
    with store.write() as session:
        session.delete(_change(session, name, who, "Removed the account {}."))


def _change(session: Session, name: str, who: str, what: str) -> Account:
    account = accounts.named(session, name)
    if account is None:
        raise NotFoundError(f"There is no account named {name}. See `colosight user list`.")
    session.add(Edit(who=who, what=what.format(account.name)))
    return account
