import subprocess
from importlib import import_module

import pytest
from typer.testing import CliRunner

from colosight.commands import study
from colosight.main import COMMANDS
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
