"""Holds docs/settings.md to the code. Run as a module, it rewrites the page's tables."""

import json
import re
import tomllib
from pathlib import Path

from pydantic_core import to_jsonable_python

from service import settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
LISTS = ("callers", "destinations")
SECTIONS = {"Top level": settings.Settings} | {
    f"`[[{name}]]`" if name in LISTS else f"`[{name}]`": model
    for name, model in settings.SECTIONS.items()
}


def default(field):
    if field.is_required():
        return "required"
    value = sorted(field.default) if isinstance(field.default, frozenset) else field.default
    return "" if value in (None, "", (), {}) else f"`{json.dumps(to_jsonable_python(value))}`"


def tables():
    text = ""
    for title, model in SECTIONS.items():
        text += f"\n## {title}\n\n| setting | default | meaning |\n| --- | --- | --- |\n"
        for name, field in model.model_fields.items():
            if type(field.default) not in SECTIONS.values():
                assert field.description, name
                text += f"| `{name}` | {default(field)} | {field.description} |\n"
    return text


def expected_page():
    return PAGE.read_text().partition("\n## Top level")[0] + tables()


def test_page_lists_every_setting_as_the_code_has_it():
    assert PAGE.read_text() == expected_page(), f"run `python -m {__name__}`"


def test_example_is_valid():
    [example] = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert settings.Settings(**tomllib.loads(example)).destinations[0].name == "PACS"


if __name__ == "__main__":
    PAGE.write_text(expected_page())
