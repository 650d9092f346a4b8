import subprocess
from contextlib import closing
from importlib import import_module

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from colosight.commands import study, user
from colosight.main import COMMANDS
from colosight.options import open_site, open_store
from service.errors import UserError
from service.settings import Settings
from service.store import pairing
from tests.support.service import COLOSIGHT
from tests.support.studies import captures, receive, work


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_its_help(name):
    result = CliRunner().invoke(import_module(f"colosight.commands.{name}").app, ["--help"])
    assert (result.exit_code, "Usage" in result.output) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["analyse"], "Did you mean analyze?"),
        (["study", "list", "--data-dir", "mistyped"], "There is no Colosight site in"),
        (["serve", "--destination", "pacs:104"], "neither AET@host:port nor"),
        (["serve", "--config", "missing.toml"], "missing.toml can't be read"),
        (["evaluate", ".", "--config", "missing.toml"], "missing.toml can't be read"),
        (["worker"], "needs the site's database_url and broker_url"),
    ],
)
def test_mistake_gets_one_line_and_leaves_nothing_behind(tmp_path, arguments, message):
    done = subprocess.run([*COLOSIGHT, *arguments], capture_output=True, text=True, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert done.returncode != 0
    assert message in line
    assert list(tmp_path.iterdir()) == []


def test_administrator_finds_and_settles_a_held_study(store):
    def run(*arguments):
        options = ["--data-dir", str(store.settings.data_dir)]
        return CliRunner().invoke(study.app, [*arguments, *options], catch_exceptions=False).output

    first, second = captures(2, AccessionNumber="A1")
    second.update({"PatientID": "OTHER", "PatientName": "[bold]Other\x1b[2J"})
    receive(store, first)
    receive(store, second)

    assert "another patient" in run("list", "--state", "held")
    assert "[bold]Other" in (shown := run("show", "A1"))
    assert "\x1b" not in shown
    run("withdraw", "A1", "--by", "admin")
    work(store)
    assert "Withdrawn by admin" in run("show", "A1")
    assert "reported" in run("list")


def test_audit_log_names_the_person_behind_sudo(store):
    def run(*arguments):
        line = [*arguments, "--data-dir", str(store.settings.data_dir)]
        sudo = {"USER": "colosight", "LOGNAME": "colosight", "SUDO_USER": "k.berg"}
        return CliRunner().invoke(user.app, line, env=sudo, catch_exceptions=False).stdout

    assert "No accounts yet" in run("list")
    run("add", "r.lee")
    assert run("list").splitlines()[1].split() == ["r.lee", "reader", "none", "0"]
    assert "k.berg" in run("audit")


def test_command_refuses_an_empty_database_beside_a_sites_folder(store, postgres, monkeypatch):
    pairing.pair(store)
    monkeypatch.setenv("COLOSIGHT_DATABASE_URL", postgres.new_database())
    with pytest.raises(UserError, match="a site that this database doesn't hold"):
        open_site(None, store.settings.data_dir)


def test_database_that_fails_within_a_command_gets_one_line(tmp_path):
    with closing(open_store(Settings(data_dir=tmp_path))) as store, store.write() as session:
        session.execute(text("ALTER TABLE studies RENAME TO lost"))
    command = [*COLOSIGHT, "study", "list", "--data-dir", tmp_path]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "The database failed: no such table" in line
