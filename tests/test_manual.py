"""The manual's links lead somewhere, and the tests and commands that it names exist."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/weights/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_tests_that_are_named_exist():
    source = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    assert named
    assert named - set(re.findall(r"def (test_\w+)", source)) == set()


@each_page
def test_commands_have_the_options_that_are_shown(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"^(?:\.venv/bin/)?colosight ([a-z].*)", text, re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        command = get_command(import_module(f"colosight.commands.{name}").app)
        if hasattr(command, "commands"):
            command = command.commands[words[0]]
        known = {option for p in command.params for option in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"(?<!\S)\[?(--[a-z-]+)", " ".join(words))) <= known, line
