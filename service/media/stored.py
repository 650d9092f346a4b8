"""The pixels of a capture that the site holds."""

from models.findings import Picture, UnreadableError
from service.media.frames import open_frames
from service.media.jpeg import JpegPicture, read_stream
from service.store.database import Store
from service.store.tables.findings import KeyFrame
from service.store.tables.studies import Capture


def open_frame(store: Store, capture_id: int, number: int) -> Picture:
    """A still, or a key frame of a clip. Raises UnreadableError."""
    with store.read() as session:
        capture = session.get(Capture, capture_id)
        if capture is None or capture.path is None:
            raise UnreadableError("The capture's pixels are no longer kept")
        if capture.clip and (key_frame := session.get(KeyFrame, (capture_id, number))):
            return JpegPicture(read_stream(key_frame.jpeg), ycbcr=True)
    return open_frames(store.spool.path(capture.path), store.settings.limits).picture(number)
