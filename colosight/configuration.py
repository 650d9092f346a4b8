"""Read the settings. Flags win over COLOSIGHT_* variables, which win over the TOML file."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsError,
)

from service.errors import UserError
from service.settings import SECTIONS, Peer, Settings

DEFAULT_FILE = Path("colosight.toml")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """The settings in force. A flag that is None wasn't given."""
    named = config or os.environ.get("COLOSIGHT_CONFIG")
    path = Path(named or DEFAULT_FILE)
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")) if named or path.exists() else {}
    except (OSError, ValueError) as error:
        raise UserError(f"The settings file {path} can't be read: {error}") from error

    class Layered(Settings):
        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, InitSettingsSource(settings_cls, table)

    _check_variables()
    try:
        return Layered(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise UserError("\n".join(map(_explain, error.errors()))) from error
    except SettingsError as error:
        raise UserError(f"A COLOSIGHT_ variable must hold JSON: {error}") from error


def _check_variables() -> None:
    """A mistyped one would otherwise leave its default in force without a word."""
    nested = [f"{table}__{key}" for table, model in SECTIONS.items() for key in model.model_fields]
    for variable in os.environ:
        prefix, _, name = variable.lower().partition("_")
        if prefix != "colosight" or name.partition("__")[0] in Settings.model_fields:
            continue
        if meant := _closest(name, [*Settings.model_fields, *nested]):
            raise UserError(f"{variable} is no setting. Did you mean COLOSIGHT_{meant.upper()}?")


def _closest(name: str, known: Iterable[str]) -> str | None:
    return next(iter(get_close_matches(name, list(known), 1, 0.65 if len(name) < 5 else 0.8)), None)


def _suggestion(name: str, section: type[BaseModel]) -> str:
    if name in Settings.model_fields:
        return " It belongs at the top of the file, before the first [table]."
    if meant := _closest(name, section.model_fields):
        return f" Did you mean {meant}?"
    homes = [table for table, model in SECTIONS.items() if name in model.model_fields]
    return f" It belongs in the table {homes[0]}." if homes else ""


def _explain(problem: Mapping[str, Any]) -> str:
    """In the words of the file, where pydantic's are Python's."""
    first, *rest = place = problem["loc"] or ("",)
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    match problem["type"]:
        case "extra_forbidden":
            section = SECTIONS.get(first, Peer) if rest else Settings
            return f"{name} is no setting.{_suggestion(place[-1], section)}"
        case "tuple_type" | "frozen_set_type" if isinstance(problem["input"], dict):
            cause = f"there may be several, so head each with [[{first}]]"
        case "tuple_type" | "frozen_set_type":
            cause = "it is a list, so put it in [brackets]"
        case "path_not_file":
            cause = f"there is no file {problem['input']}"
        case "ip_any_network":
            cause = f"{problem['input']} is neither an address nor a network such as 10.0.7.0/24"
        case _:
            cause = problem["msg"].removeprefix("Value error, ")
    return f"Setting {name}".strip() + f": {cause}."
