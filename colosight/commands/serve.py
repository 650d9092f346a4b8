"""`colosight serve`: the DICOM port, the pages, and the workers that go with them."""

from typing import Annotated

import typer

from colosight.options import (
    AeTitle,
    Config,
    DataDir,
    Destinations,
    Device,
    DicomPort,
    HttpPort,
    Weights,
    open_store,
)

app = typer.Typer()


@app.command()
def serve(
    config: Config = None,
    data_dir: DataDir = None,
    dicom_port: DicomPort = None,
    http_port: HttpPort = None,
    ae_title: AeTitle = None,
    destination: Destinations = None,
    quiet_seconds: Annotated[
        float | None, typer.Option(help="Report a study after this silence.", show_default="15")
    ] = None,
    device: Device = None,
    weights: Weights = None,
) -> None:
    """Receive captures, report on them and serve the review pages."""
    import gc
    import logging

    from colosight.configuration import load_settings
    from models.weights import describe
    from service import logs
    from service.actions.accounts import address, first_start_link
    from service.dicom.receive import Receiver
    from service.web import access
    from workers.startup import take_charge
    from workers.supervisor import Supervisor

    settings = load_settings(
        config,
        data_dir=data_dir,
        dicom_port=dicom_port,
        http_port=http_port,
        ae_title=ae_title,
        destinations=destination or None,
        quiet_seconds=quiet_seconds,
        device=device,
        weights=weights,
    )
    logs.configure(settings, "serve")
    access.check_exposure(settings)
    store = open_store(settings)
    roles = ["results", "web"] if settings.broker_url else ["analysis", "results", "web"]
    with take_charge(store, describe(settings.weights).digest):
        # Or the first-start link below would lead to whoever has the port.
        access.listen(settings).close()
        receiver = Receiver(store)
        with Supervisor(store, roles) as supervisor:
            try:
                dicom = f"{settings.ae_title}@{settings.dicom_host}:{settings.dicom_port}"
                print(f"DICOM: {dicom}\nPages: {address(settings)}", flush=True)
                if link := first_start_link(store):
                    print(f"Create the first administrator, once, at {link}", flush=True)
                if not settings.destinations and not settings.shadow:
                    logging.getLogger(__name__).warning("No --destination: results won't be sent")
                # Or each full collection would walk all that is imported, in mid-transfer.
                gc.freeze()
                supervisor.watch()
            finally:
                receiver.stop()
