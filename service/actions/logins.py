"""Log in and out, and choose a password."""

import threading
from datetime import timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from service.actions.accounts import create, has_accounts
from service.errors import NotFoundError, UserError
from service.store import accounts
from service.store.database import Store
from service.store.tables.accounts import (
    Access,
    Account,
    Credential,
    CredentialKind,
    LoginAttempt,
    Role,
)
from service.store.tables.base import now
from service.store.tables.studies import Edit

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
ATTEMPT_WINDOW = timedelta(minutes=15)
ATTEMPTS_BY_PAIR, ATTEMPTS_BY_NAME, ATTEMPTS_BY_ADDRESS = 5, 25, 50
"""The limit by name is the looser, so that one machine can't lock a clinician out of a room."""

_hasher = PasswordHasher()
# A hash takes 64 MiB and the cores that analysis needs.
_one_hash_at_a_time = threading.Lock()


class TooManyAttemptsError(UserError):
    pass


def log_in(store: Store, name: str, password: str, address: str) -> str:
    """The secret of a new login."""
    attempt = {"name_digest": accounts.digest(accounts.account_name(name)), "address": address}
    with store.write() as session:
        # Counted before the password is checked, so that attempts made together all count.
        _count_attempt(session, LoginAttempt(**attempt))
        account = accounts.named(session, name)
    right = _verify(account.password_hash if account else None, password)
    with store.write() as session:
        current = account and session.get(Account, account.id)
        if right and account and current and current.password_hash == account.password_hash:
            session.execute(delete(LoginAttempt).filter_by(**attempt))
            return _start(store, session, current, address)
        who = account.name if account else "(no such account)"
        session.add(Access(who=who, address=address, what="Failed to log in."))
    raise UserError("The user name or the password is wrong.")


def log_out(store: Store, secret: str, who: str, address: str) -> None:
    with store.write() as session:
        session.execute(delete(Credential).where(Credential.digest == accounts.digest(secret)))
        session.add(Access(who=who, address=address, what="Logged out."))


def link_holder(store: Store, key: str) -> str | None:
    """The name of the account that a link is for, or None if it makes the first one."""
    with store.read() as session:
        account = _link(session, key).account
        return account.name if account else None


def use_link(store: Store, key: str, name: str, password: str, address: str) -> str:
    """Set the password, and log in. `name` counts only for the first account."""
    link_holder(store, key)
    password_hash = _hash(password)
    with store.write() as session:
        link = _link(session, key)
        account = link.account or create(
            session, name, Role.ADMINISTRATOR, accounts.account_name(name)
        )
        session.delete(link)
        session.execute(delete(Credential).where(Credential.account_id.is_(None)))
        return _set_password(store, session, account, password_hash, address)


def change_password(store: Store, name: str, old: str, new: str, address: str) -> str:
    """End all of the account's logins, and start a new one."""
    password_hash = _hash(new)
    proof = log_in(store, name, old, address)
    with store.write() as session:
        login = accounts.credential(session, CredentialKind.LOGIN, proof)
        if not (login and login.account):
            raise NotFoundError("This account has just been closed. Ask your administrator.")
        return _set_password(store, session, login.account, password_hash, address)


def _link(session: Session, key: str) -> Credential:
    link = accounts.credential(session, CredentialKind.LINK, key)
    if link is None or (link.account is None and has_accounts(session)):
        raise NotFoundError(
            "This link has been used or has expired. Log in, or ask your administrator for another."
        )
    return link


def _set_password(
    store: Store, session: Session, account: Account, password_hash: str, address: str
) -> str:
    account.password_hash = password_hash
    session.add(Edit(who=account.name, what="Chose a password."))
    session.flush()
    accounts.revoke(session, account, CredentialKind.LOGIN, CredentialKind.LINK)
    return _start(store, session, account, address)


def _start(store: Store, session: Session, account: Account, address: str) -> str:
    session.add(Access(who=account.name, address=address, what="Logged in."))
    lifetime = timedelta(minutes=store.settings.web.session_minutes)
    return accounts.issue(session, CredentialKind.LOGIN, account, lifetime)


def _count_attempt(session: Session, attempt: LoginAttempt) -> None:
    session.execute(delete(LoginAttempt).where(LoginAttempt.at < now() - ATTEMPT_WINDOW))
    same_name = LoginAttempt.name_digest == attempt.name_digest
    same_address = LoginAttempt.address == attempt.address
    earlier = session.execute(select(same_name, same_address).where(same_name | same_address)).all()
    if (
        sum(name and address for name, address in earlier) >= ATTEMPTS_BY_PAIR
        or sum(name for name, _ in earlier) >= ATTEMPTS_BY_NAME
        or sum(address for _, address in earlier) >= ATTEMPTS_BY_ADDRESS
    ):
        raise TooManyAttemptsError("Too many failed attempts. Try again in 15 minutes.")
    session.add(attempt)


def _hash(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise UserError(
            f"A password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters. "
            "A few unrelated words will do."
        )
    with _one_hash_at_a_time:
        return _hasher.hash(password)


def _verify(password_hash: str | None, password: str) -> bool:
    """Takes as long without an account as with one, so that the time gives away no name."""
    with _one_hash_at_a_time:
        try:
            return _hasher.verify(password_hash or _decoy(), password) and bool(password_hash)
        except VerifyMismatchError:
            return False


@cache
def _decoy() -> str:
    return _hasher.hash("")
