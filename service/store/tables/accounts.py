"""Who may come in, and what they saw."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from service.store.tables.base import Base, now


class Role(StrEnum):
    """Each may do all that the one before it may."""

    READER = "reader"
    CLINICIAN = "clinician"
    ADMINISTRATOR = "administrator"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Account(Base):
    __tablename__ = "accounts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role]
    password_hash: Mapped[str | None]
    """None until one is set, and for good if it uses only tokens or the proxy's sign-on."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class CredentialKind(StrEnum):
    LOGIN = "login"
    TOKEN = "token"
    LINK = "link"
    """Sets a password, once."""


class Credential(Base):
    """A random secret that we handed out. Only its digest is kept."""

    __tablename__ = "credentials"

    digest: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[CredentialKind]
    account_id: Mapped[int | None] = mapped_column(
        ForeignKey("accounts.id", ondelete="CASCADE"), index=True
    )
    """None for the link that makes the first account."""
    expires_at: Mapped[datetime | None]

    account: Mapped[Account | None] = relationship(lazy="joined")


class LoginAttempt(Base):
    """A recent attempt that hasn't succeeded."""

    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    name_digest: Mapped[str]
    """Not the name itself, since people type their password there by mistake."""
    address: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)


class Access(Base):
    """What a person saw, and each login. With the edits, it is the audit log."""

    __tablename__ = "accesses"
    __table_args__ = (Index(None, "who", "at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now, index=True)
    who: Mapped[str]
    address: Mapped[str]
    what: Mapped[str]
    """One plain sentence with no patient details, since it outlives an erasure."""
    study_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="SET NULL"), index=True
    )
