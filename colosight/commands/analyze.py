"""`colosight analyze`: files in, findings out, with no service."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from colosight.options import Config, Device, Json, Weights
from colosight.printing import print_report, print_table, progress_bar, say
from colosight.signals import unwind_when_ended
from service.errors import UserError

if TYPE_CHECKING:
    from colosight.offline.run import Examined

app = typer.Typer()


@app.command()
def analyze(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files, images, videos or folders.")],
    as_json: Json = False,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Save the pictures, a PDF and the DICOM results here."),
    ] = None,
    config: Config = None,
    device: Device = None,
    weights: Weights = None,
) -> None:
    """Analyse files as the service would. Those that aren't DICOM count as one study."""
    from concurrent.futures import ThreadPoolExecutor

    # The decoders set environment variables as they load. If the runtime's threads were reading
    # the environment by then, the process could crash.
    import service.media.frames  # noqa: F401
    from colosight.configuration import load_settings
    from models.pipeline import Pipeline

    settings = load_settings(config, device=device, weights=weights, log_level="error")
    unwind_when_ended()
    with ThreadPoolExecutor(1) as background:
        pipeline = background.submit(
            Pipeline, settings.weights, settings.device, settings.cache_dir, settings.threads
        )
        from colosight.offline.document import document
        from colosight.offline.inputs import find_files
        from colosight.offline.run import examine, temporary_site
        from service import logs

        logs.configure(settings, "analyze")
        files = find_files(paths)
        if out:
            _prepare(out)
        with temporary_site(settings) as store, progress_bar("Analysing", len(files)) as progress:
            examined = examine(store, files, pipeline, progress)
            if out:
                from colosight.offline.saving import save

                save(store, examined, out)

    found = document(examined)
    if as_json:
        print(json.dumps(found))
    else:
        _print(examined, found)
    frames = [frame for study in found["studies"] for frame in study["frames"]]
    if all(frame["status"] == "failed" for frame in frames):
        sys.exit(f"Error: nothing could be analysed. {frames[0]['source']}: {frames[0]['reason']}")


def _prepare(out: Path) -> None:
    from colosight.offline.saving import holds_results

    out.mkdir(parents=True, exist_ok=True)
    if holds_results(out):
        raise UserError(f"{out} holds an earlier run's results. Remove them, or name another.")


def _print(examined: list["Examined"], found: dict[str, Any]) -> None:
    for one, study in zip(examined, found["studies"], strict=True):
        say(f"Study {one.uid}" if one.uid else "Files without a study")
        if study["reason"]:
            say(study["reason"])
        if one.wording:
            print_report(one.wording)
        rows = [
            (
                frame["source"],
                frame["frame_number"],
                f"{frame['status']}: {frame['reason']}"
                if frame["status"] != "analysed"
                else ", ".join(f"lesion {finding['lesion']}" for finding in frame["lesions"]),
            )
            for frame in study["frames"]
            if frame["lesions"] or frame["status"] != "analysed"
        ]
        if rows:
            print_table(("File", "Frame", ""), rows)
        say("")
    say(found["disclaimer"])
