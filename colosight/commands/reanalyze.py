"""`colosight reanalyze`: replay kept captures through the weights in force, as evidence."""

import typer

from colosight.options import By, Config, DataDir, open_site

app = typer.Typer()


@app.command()
def reanalyze(by: By, config: Config = None, data_dir: DataDir = None) -> None:
    """Give new weights their evidence from past examinations. No report changes.

    Start the service with the new weights first. Run this again to see how far it has got.
    """
    from service.actions.replay import start_replay

    started, remaining = start_replay(open_site(config, data_dir), by)
    if not remaining:
        print("No examination was analysed with other weights than those in force.")
    else:
        state = "has begun" if started else "is under way"
        print(f"The replay {state}. Examinations to go: {remaining}.")
        print("The service runs it behind other work. `colosight gate status` shows the evidence.")
