"""Accounts, passwords and how long a login lasts."""

import json
import subprocess
from datetime import timedelta

import pytest
from sqlalchemy import update

from service.actions import accounts, logins
from service.errors import UserError
from service.store import audit
from service.store.tables.accounts import Credential, LoginAttempt, Role
from service.store.tables.base import now
from tests.support import web
from tests.support.service import COLOSIGHT

CHOICE = {"password": web.PASSWORD, "again": web.PASSWORD}


def log_in(store, name, password=web.PASSWORD, then="/", **options):
    visitor = web.client(store, **options)
    return visitor, web.submit(visitor, f"/login?then={then}", name=name, password=password)


def test_the_first_link_works_once_and_ends_the_others(site):
    first, second = (accounts.first_start_link(site, then="/status") for _ in range(2))
    visitor = web.client(site)
    assert (
        web.submit(visitor, first, name="ana", password="short", again="short").status_code == 400
    )
    assert web.submit(visitor, first, name="ana", password=web.PASSWORD).status_code == 400
    assert web.submit(visitor, first, name="ana", **CHOICE).headers["Location"] == "/status"
    assert visitor.get("/audit").status_code == 200
    assert [web.client(site).get(link).status_code for link in (first, second)] == [404, 404]
    assert accounts.first_start_link(site) is None


def test_the_first_link_dies_when_an_account_is_made_another_way(site):
    link = accounts.first_start_link(site)
    web.account(site, "reader")
    assert web.client(site).get(link).status_code == 404


def test_an_account_without_a_password_cannot_log_in(site):
    web.account(site, "reader")
    assert [log_in(site, name, "")[1].status_code for name in ("reader", "nobody")] == [400, 400]


def test_logging_in_leads_only_to_our_own_pages(site):
    web.with_password(site, "reader")
    for then, lands in (("/gate", "/gate"), ("//a.example", "/"), ("/%5Ca.example", "/")):
        assert log_in(site, " Reader ", then=then)[1].headers["Location"] == lands


def test_a_bookmarked_room_is_reached_through_the_login(site):
    web.with_password(site, "reader")
    visitor = web.client(site)
    form = visitor.get("/live?room=A%26B", headers={"Accept": "text/html"}).headers["Location"]
    answer = web.submit(visitor, form, name="reader", password=web.PASSWORD)
    assert answer.headers["Location"] == "/live?room=A%26B"


def test_failed_logins_are_limited_and_logged_without_what_was_typed(site):
    web.with_password(site, "reader")
    log_in(site, "my secret password")
    assert [log_in(site, "reader", "wrong")[1].status_code for _ in range(5)] == [400] * 5
    assert log_in(site, "reader")[1].status_code == 429
    assert log_in(site, "reader", source="127.0.0.2")[1].status_code == 303
    with site.write() as session:
        session.execute(update(LoginAttempt).values(at=now() - timedelta(minutes=16)))
    assert log_in(site, "reader")[1].status_code == 303
    failures = [entry.who for entry in audit.entries(site) if entry.what == "Failed to log in."]
    assert failures == ["reader"] * 5 + ["(no such account)"]


def expire(store):
    with store.write() as session:
        session.execute(update(Credential).values(expires_at=now()))


@pytest.mark.parametrize(
    "end",
    [
        expire,
        lambda store: accounts.revoke(store, "reader", "test"),
        lambda store: accounts.remove_account(store, "reader", "test"),
    ],
)
def test_logins_and_tokens_end(site, end):
    people = web.with_password(site, "reader"), web.client(site, "reader")
    assert [person.get("/").status_code for person in people] == [200, 200]
    end(site)
    assert [person.get("/").status_code for person in people] == [401, 401]


def test_a_copied_cookie_is_useless_after_logging_out(site):
    person = web.with_password(site, "reader")
    token, copy = web.csrf(person.get("/")), web.client(site, cookies=dict(person.cookies))
    assert copy.get("/").status_code == 200
    person.post("/logout", data={"csrf": token})
    assert copy.get("/").status_code == 401


def test_a_new_password_needs_the_old_and_ends_other_logins(site):
    person, new = web.with_password(site, "reader"), dict.fromkeys(CHOICE, "another long one")
    elsewhere, _ = log_in(site, "reader")
    assert web.submit(person, "/password", old="wrong", **new).status_code == 400
    assert web.submit(person, "/password", old=web.PASSWORD, **new).status_code == 303
    assert (person.get("/").status_code, elsewhere.get("/").status_code) == (200, 401)


def test_accounts_work_on_both_databases_and_keep_no_secret(any_store):
    accounts.add_account(any_store, "Ana", Role.READER, "test")
    with pytest.raises(UserError, match="already"):
        accounts.add_account(any_store, "ANA ", Role.READER, "test")
    key = accounts.password_link(any_store, "ana", "test").rpartition("/")[2]
    logins.use_link(any_store, key, "", web.PASSWORD, "here")
    with pytest.raises(UserError, match="wrong"):
        logins.log_in(any_store, "ana", "mistyped", "here")
    secrets = [logins.log_in(any_store, "ana", web.PASSWORD, "here"), web.token(any_store, "ana")]
    with any_store.read() as session:
        stored = repr([session.execute(t.select()).all() for t in any_store.metadata.sorted_tables])
    assert not [secret for secret in (*secrets, web.PASSWORD) if secret in stored]
    kinds = [entry.kind for entry in audit.entries(any_store, "ana")]
    assert sorted(kinds) == ["access"] * 3 + ["change"]


def test_the_user_command_manages_accounts(site):
    def user(*arguments):
        command = [*COLOSIGHT, "user", *arguments, "--data-dir", site.settings.data_dir]
        return subprocess.run(command, capture_output=True, text=True)

    key = user("add", "ana").stdout.strip().rpartition("/")[2]
    person = web.client(site)
    web.submit(person, f"/welcome/{key}", **CHOICE)
    assert person.get("/audit").status_code == 403
    user("role", "ana", "administrator", "--by", "=boss")
    assert person.get("/audit").status_code == 200
    bearer = {"Authorization": f"Bearer {user('token', 'ana').stdout.strip()}"}
    assert web.client(site).get("/api/v1/status", headers=bearer).status_code == 200
    assert json.loads(user("list", "--json").stdout)["accounts"] == [
        {"name": "ana", "role": "administrator", "password": True, "tokens": 1}
    ]
    assert '"\'=boss","change","Set the role of ana to administrator."' in user("audit").stdout
    assert user("remove", "bob").stderr.startswith("Error: There is no account named bob.")
