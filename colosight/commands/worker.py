"""`colosight worker`: one more analysis process for a site on PostgreSQL and Redis."""

import typer

from colosight.options import Config, DataDir, Device, Weights, open_store
from service.errors import UserError

app = typer.Typer()


@app.command()
def worker(
    config: Config = None, data_dir: DataDir = None, device: Device = None, weights: Weights = None
) -> None:
    """Analyse captures. Run one for each GPU, or for each machine that has none."""
    from colosight.configuration import load_settings
    from service import logs
    from workers.startup import check_spool
    from workers.supervisor import Supervisor

    settings = load_settings(config, data_dir=data_dir, device=device, weights=weights)
    if not settings.broker_url:
        raise UserError(
            "A worker needs the site's database_url and broker_url. "
            "Without them, `colosight serve` analyses by itself."
        )
    logs.configure(settings, "worker")
    store = open_store(settings)
    check_spool(store)
    with Supervisor(store, ["analysis"]) as supervisor:
        supervisor.watch()
