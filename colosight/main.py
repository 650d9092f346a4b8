"""The `colosight` command. It imports a subcommand only when that one is called."""

import os
import sys
from difflib import get_close_matches
from importlib import import_module

COMMANDS = {
    "demo": "Run the service and a stand-in PACS on one study, and show the results.",
    "analyze": "Analyse DICOM files, images, videos or folders, with no service.",
    "serve": "Receive captures, report on them and serve the review pages.",
    "worker": "Analyse captures for a service that runs on PostgreSQL and Redis.",
    "doctor": "Check the settings, the weights and every peer.",
    "study": "See where a study stands, settle a held one, or retry it.",
    "lesion": "Record a lesion's site and size, and a patient's exclusions.",
    "pathology": "Import and match the laboratory's results.",
    "gate": "Show, enable or suspend diagnose-and-leave.",
    "backfill": "Pull past colonoscopies from the PACS, as evidence.",
    "reanalyze": "Replay kept captures through new weights, as evidence.",
    "user": "Manage accounts and tokens.",
    "export": "Write the site's captures and pathology as a training manifest.",
    "train": "Train a network.",
    "evaluate": "Measure weights on labelled images.",
    "backup": "Copy a running site to a folder.",
    "restore": "Make a site from a backup.",
    "move": "Move an embedded site's data to PostgreSQL.",
    "erase": "Remove one patient's data.",
}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("--help", "-h"):
        print("Usage: colosight COMMAND [OPTIONS]\n")
        print("Colonoscopy decision support over DICOM. Not a certified medical device.\n")
        print(*(f"  {command:<11}{summary}" for command, summary in COMMANDS.items()), sep="\n")
        print("\n`colosight COMMAND --help` lists a command's options.")
    elif name == "--version":
        print(import_module("importlib.metadata").version("colosight"))
    elif name in COMMANDS:
        _run(name, arguments)
    else:
        close = get_close_matches(name, COMMANDS, 1)
        hint = f"Did you mean {close[0]}?" if close else "See `colosight --help`."
        print(f"colosight has no command {name!r}. {hint}", file=sys.stderr)
        sys.exit(2)


def _run(name: str, arguments: list[str]) -> None:
    from typer.main import get_command

    from models.errors import ModelError
    from service.errors import UserError

    # What we write holds patient data.
    os.umask(0o077)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app = import_module(f"colosight.commands.{name}").app
        app._add_completion = False
        get_command(app).main(arguments, prog_name=f"colosight {name}")
    except (UserError, ModelError) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename or 'a system call failed'}: {error.strerror or error}.")
    except Exception as error:
        # Only here, since `--help` and a mistyped option shouldn't wait for SQLAlchemy.
        from sqlalchemy.exc import OperationalError

        from service.logs import cause

        if isinstance(error, OperationalError):
            sys.exit(f"Error: The database failed: {cause(error)}. See `colosight doctor`.")
        raise
