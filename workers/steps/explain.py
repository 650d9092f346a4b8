"""Draw a frame's Guided Grad-CAM, which needs a backward pass, and so torch, and so a child."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from service.media.stored import open_frame
from service.store import jobs
from service.store.database import Store
from service.store.tables.findings import Frame
from service.store.tables.work import Job


def explain(store: Store, job: Job) -> None:
    with store.read() as session:
        frame = session.get(Frame, int(job.subject))
    picture = _draw(store, frame) if frame and not frame.explanation else None
    names = store.spool.write([picture] if picture else [], ".png")
    with store.write() as session:
        jobs.finish(session, [job])
        if names and (frame := session.get(Frame, int(job.subject))):
            frame.explanation = names.pop()
    # Its patient may have been erased meanwhile.
    store.spool.remove(*names)


def _draw(store: Store, frame: Frame) -> bytes:
    settings = store.settings
    with TemporaryDirectory(dir=store.spool.incoming) as folder:
        source, drawn = Path(folder, "frame.bmp"), Path(folder, "explained.png")
        Image.fromarray(open_frame(store, frame.capture_id, frame.number).rgb()).save(source)
        weights = [settings.weights] if settings.weights else []
        command = [sys.executable, "-P", "-m", "models.explain", source, drawn, *weights]
        subprocess.run([*map(str, command)], check=True, timeout=settings.lease_seconds * 0.8)
        return drawn.read_bytes()
