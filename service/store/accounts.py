"""Find accounts, and hand out and look up their secrets."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from service.store.tables.accounts import Account, Credential, CredentialKind
from service.store.tables.base import now


def account_name(typed: str) -> str:
    """A tablet's keyboard capitalises the first letter and adds a space."""
    return typed.strip().lower()


def named(session: Session, name: str) -> Account | None:
    return session.scalar(select(Account).where(Account.name == account_name(name)))


def digest(secret: str) -> str:
    """Enough for a secret of 256 random bits, which needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(
    session: Session, kind: CredentialKind, account: Account | None, lifetime: timedelta | None
) -> str:
    session.execute(delete(Credential).where(Credential.expires_at < now()))
    secret = secrets.token_urlsafe(32)
    expires_at = None if lifetime is None else now() + lifetime
    session.add(
        Credential(digest=digest(secret), kind=kind, account=account, expires_at=expires_at)
    )
    return secret


def credential(session: Session, kind: CredentialKind, secret: str) -> Credential | None:
    """The credential that a secret stands for, unless it has expired or been revoked."""
    return session.scalar(
        select(Credential).where(
            Credential.digest == digest(secret),
            Credential.kind == kind,
            or_(Credential.expires_at.is_(None), Credential.expires_at > now()),
        )
    )


def revoke(session: Session, account: Account, *kinds: CredentialKind) -> None:
    owned = Credential.account_id == account.id
    session.execute(delete(Credential).where(owned, Credential.kind.in_(kinds)))
