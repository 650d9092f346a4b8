"""`colosight user`: manage accounts and tokens."""

import json
import sys
from typing import Annotated, Literal

import typer

from colosight.options import By, Config, DataDir, Json, open_site
from colosight.printing import print_table

app = typer.Typer(help="Manage accounts and tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account's user name.")]
RoleName = Literal["reader", "clinician", "administrator"]


@app.command()
def add(
    name: Name,
    by: By,
    role: Annotated[RoleName, typer.Option(help="What the account may do.")] = "reader",
    link: Annotated[
        bool, typer.Option(help="Print a link to set its password. A program needs none.")
    ] = True,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Add an account, and print the one-time link with which its owner chooses a password."""
    from service.actions import accounts
    from service.store.tables.accounts import Role

    store = open_site(config, data_dir)
    accounts.add_account(store, name, Role(role), by)
    print(f"Added {name} as {role}.", file=sys.stderr)
    if link:
        _print_link(accounts.password_link(store, name, by))


@app.command("list")
def list_accounts(config: Config = None, data_dir: DataDir = None, as_json: Json = False) -> None:
    """List the accounts."""
    from sqlalchemy import func, select

    from service.store.tables.accounts import Account, Credential, CredentialKind

    tokens = select(func.count()).where(
        Credential.account_id == Account.id, Credential.kind == CredentialKind.TOKEN
    )
    found = select(Account, tokens.scalar_subquery()).order_by(Account.name)
    with open_site(config, data_dir).read() as session:
        rows = [
            {"name": one.name, "role": one.role, "password": bool(one.password_hash), "tokens": n}
            for one, n in session.execute(found)
        ]
    if as_json:
        print(json.dumps({"accounts": rows}))
    elif rows:
        print_table(
            ("Name", "Role", "Password", "Tokens"),
            ((r["name"], r["role"], "set" if r["password"] else "none", r["tokens"]) for r in rows),
        )
    else:
        print("No accounts yet. See `colosight user add`.")


@app.command()
def role(
    name: Name, role: RoleName, by: By, config: Config = None, data_dir: DataDir = None
) -> None:
    """Change an account's role. It holds from the next request."""
    from service.actions import accounts
    from service.store.tables.accounts import Role

    accounts.set_role(open_site(config, data_dir), name, Role(role), by)
    print(f"The role of {name} is now {role}.")


@app.command()
def reset(name: Name, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Withdraw a password, and print a one-time link to choose another."""
    from service.actions import accounts

    _print_link(accounts.password_link(open_site(config, data_dir), name, by))


@app.command()
def token(
    name: Name,
    by: By,
    days: Annotated[
        float | None, typer.Option(min=0, max=36500, help="Its lifetime.", show_default="no end")
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print a new token for the API or STOW-RS. It has the account's role, and is shown once."""
    from service.actions import accounts

    print(accounts.new_token(open_site(config, data_dir), name, by, days))


@app.command()
def revoke(name: Name, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """End an account's tokens, links and logins. Its password stays."""
    from service.actions import accounts

    accounts.revoke(open_site(config, data_dir), name, by)
    print(f"The tokens, links and logins of {name} no longer work.")


@app.command()
def remove(name: Name, by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Remove an account. Its lines in the audit log stay."""
    from service.actions import accounts

    accounts.remove_account(open_site(config, data_dir), name, by)
    print(f"Removed {name}.")


@app.command()
def audit(
    name: Annotated[str, typer.Argument(help="Only this person's lines.")] = "",
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print the audit log as CSV, the newest line first."""
    from service.store.audit import Entry, entries
    from service.web.spreadsheet import csv_lines

    sys.stdout.writelines(csv_lines(Entry, entries(open_site(config, data_dir), name)))


def _print_link(link: str) -> None:
    from service.actions import accounts

    days = accounts.LINK_LIFETIME.days
    print(f"This link sets the password. It works once, within {days} days:", file=sys.stderr)
    print(link)
