"""A stand-in PACS: it takes results by C-STORE on loopback, and saves them with their pictures."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from PIL import Image
from pydicom import dcmread
from pydicom.encaps import get_frame
from pydicom.uid import ExplicitVRLittleEndian, JPEGBaseline8Bit
from pynetdicom import AE, evt

from service.dicom.results import sop_classes
from service.errors import UserError
from service.settings import ResultKind

AE_TITLE = "DEMO_PACS"
_OURS = re.compile(r"\d{3,}-[a-z0-9-]+\.(dcm|png|pdf)")


@contextmanager
def stand_in(received: dict[str, bytes]) -> Iterator[int]:
    """Gives its port, and fills `received` with Part 10 files by UID."""

    def keep(event: evt.Event) -> int:
        received[event.file_meta.MediaStorageSOPInstanceUID] = event.encoded_dataset()
        return 0

    node = AE(AE_TITLE)
    node.maximum_pdu_size = 0
    for kind in ResultKind:
        for sop_class in sop_classes(kind):
            node.add_supported_context(sop_class, [JPEGBaseline8Bit, ExplicitVRLittleEndian])
    server = node.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    assert server is not None
    try:
        yield int(server.server_address[1])
    finally:
        node.shutdown()


def clear(out: Path) -> None:
    """Remove an earlier run's files, which could be read as this one's. Others' files stay."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        for file in (*out.glob("*"), *out.glob("study-*/*")):
            if _OURS.fullmatch(file.name):
                file.unlink()
    except OSError as error:
        raise UserError(
            f"{out} can't be written: {error.strerror}. Name another with --out."
        ) from error


def save(files: Collection[bytes], out: Path) -> list[Path]:
    """Each object as received, and beside it what a viewer would show. Gives the latter."""
    out.mkdir(exist_ok=True)
    shown = []
    for number, file in enumerate(files, 1):
        dataset = dcmread(BytesIO(file))
        title = dataset.get("ImageComments") or dataset.SeriesDescription.partition(":")[2]
        stem = out / f"{number:03}-{'-'.join(re.findall('[a-z0-9]+', title.lower()))}"
        stem.with_suffix(".dcm").write_bytes(file)
        if "PixelData" in dataset:
            shown.append(stem.with_suffix(".png"))
            picture = Image.open(BytesIO(get_frame(dataset.PixelData, 0)))
            picture.save(shown[-1], compress_level=1)
        elif "EncapsulatedDocument" in dataset:
            shown.append(stem.with_suffix(".pdf"))
            shown[-1].write_bytes(
                dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength]
            )
    return shown
