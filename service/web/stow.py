"""STOW-RS in, as in PS3.18 section 10.5. Each part goes to the spool's volume as it arrives."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from io import BufferedWriter
from pathlib import Path
from xml.etree import ElementTree

from fastapi import APIRouter, HTTPException, Request
from pydicom import Dataset
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from service.dicom import intake
from service.dicom.header import HeaderError, read_header
from service.store.database import Store
from service.web.guard import AppStore, Clinician

router = APIRouter(prefix="/dicom-web", include_in_schema=False)

_DICOM, _JSON, _XML = "application/dicom", "application/dicom+json", "application/dicom+xml"
_OUT_OF_RESOURCES, _CANNOT_UNDERSTAND, _OTHER_STUDY = 0xA700, 0xC000, 0xC409
MOST_PARTS = 10_000


class _StopError(Exception):
    """The rest of the request isn't read."""

    def __init__(self, http_status: int, status: int, comment: str) -> None:
        self.http_status, self.status, self.comment = http_status, status, comment


class _Upload:
    """The parts of one request, and what became of each."""

    def __init__(self, store: Store, sender: str, study_uid: str | None) -> None:
        self.store, self.sender, self.study_uid = store, sender, study_uid
        self.stored: list[Dataset] = []
        self.failed: list[Dataset] = []
        self.complete = False
        self._path = Path()
        self._file: BufferedWriter | None = None

    def begin(self) -> None:
        if len(self.stored) + len(self.failed) >= MOST_PARTS:
            raise _StopError(413, _OUT_OF_RESOURCES, f"Over {MOST_PARTS} parts in one request")
        self._path = self.store.spool.incoming / uuid.uuid4().hex
        self._file = self._path.open("xb")

    def write(self, data: bytes, start: int = 0, end: int | None = None) -> None:
        assert self._file
        self.store.check_room()
        self._file.write(memoryview(data)[start:end])
        if self._file.tell() > (limit := self.store.settings.limits.object_mb) << 20:
            # Intake refuses it too, and records it, so that the report doesn't pass over it.
            self.end()
            raise _StopError(413, _OUT_OF_RESOURCES, f"Larger than the limit of {limit} MiB")

    def end(self) -> None:
        assert self._file
        self._file.close()
        if not self._is_of_another_study():
            receipt = intake.accept(self.store, self._path, self.sender)
            self.note(receipt.status, receipt.comment, receipt.sop_class, receipt.uid)
        self.discard()

    def finish(self) -> None:
        self.complete = True

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._path.unlink(missing_ok=True)
            self._file = None

    def note(
        self, status: int, comment: str | None, sop_class: str | None = "", uid: str | None = ""
    ) -> None:
        item = Dataset()
        if uid:
            item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, uid
        if status == 0 or status >> 12 == 0xB:
            # We are no archive, so nothing can be retrieved from us.
            item.RetrieveURL = ""
            if status:
                item.WarningReason = status
            self.stored.append(item)
        else:
            item.FailureReason, item.ErrorComment = status, (comment or "")[:64]
            self.failed.append(item)

    def _is_of_another_study(self) -> bool:
        with suppress(HeaderError):  # Intake gives the answer for such a file.
            if self.study_uid and (header := read_header(self._path)).study_uid != self.study_uid:
                comment = "It belongs to another study than the URL names"
                self.note(_OTHER_STUDY, comment, header.sop_class, header.uid)
                return True
        return False

    def http_status(self) -> int:
        if self.stored:
            return 202 if self.failed or any("WarningReason" in s for s in self.stored) else 200
        return 503 if any(f.FailureReason == _OUT_OF_RESOURCES for f in self.failed) else 409

    def response(self) -> Dataset:
        """The Store Instances Response Module, PS3.18 annex I."""
        module = Dataset()
        module.RetrieveURL = ""
        for keyword, items in {
            "FailedSOPSequence": [f for f in self.failed if "ReferencedSOPInstanceUID" in f],
            "ReferencedSOPSequence": self.stored,
            "OtherFailuresSequence": [f for f in self.failed if "ReferencedSOPClassUID" not in f],
        }.items():
            if items:
                setattr(module, keyword, items)
        return module


@router.post("/studies")
@router.post("/studies/{study_uid}")
async def store_instances(request: Request, store: AppStore, user: Clinician) -> Response:
    if user.by != "token":
        raise HTTPException(403, "STOW-RS needs a token. See `colosight user token`.")
    # An account named like a caller's AE title has that caller's settings, such as `live`.
    titles = (caller.ae_title for caller in store.settings.callers)
    sender = next((title for title in titles if title.lower() == user.name), user.name)
    upload = _Upload(store, sender, request.path_params.get("study_uid"))

    under_way: set[_Upload] = request.app.state.uploads
    if len(under_way) >= store.settings.limits.associations:
        raise HTTPException(503, "Too many uploads at once.", {"Retry-After": "10"})
    under_way.add(upload)
    try:
        await _receive(request, upload)
        status = upload.http_status()
    except _StopError as stop:
        upload.note(stop.status, stop.comment)
        status = stop.http_status
    finally:
        under_way.remove(upload)
        upload.discard()

    headers = {"Retry-After": "60"} if status == 503 else {}
    accepted = request.headers.get("Accept", "")
    if "xml" in accepted and "json" not in accepted:
        root = _as_xml(upload.response(), ElementTree.Element("NativeDicomModel"))
        return Response(
            ElementTree.tostring(root, "utf-8", xml_declaration=True), status, headers, _XML
        )
    return Response(upload.response().to_json(), status, headers, _JSON)


async def _receive(request: Request, upload: _Upload) -> None:
    kind, options = parse_options_header(request.headers.get("Content-Type"))
    multipart = kind.lower() == b"multipart/related"
    if (options.get(b"type", _DICOM.encode()) if multipart else kind).lower() != _DICOM.encode():
        raise HTTPException(415, f'Send multipart/related; type="{_DICOM}".')
    if multipart and not options.get(b"boundary"):
        raise HTTPException(400, "The Content-Type header has no boundary.")
    try:
        if multipart:
            parser = MultipartParser(
                options[b"boundary"],
                {
                    "on_headers_finished": upload.begin,
                    "on_part_data": upload.write,
                    "on_part_end": upload.end,
                    "on_end": upload.finish,
                },
            )
            await _pour(request, parser.write, upload.store.settings.peer_timeout_seconds)
            if not (upload.complete and (upload.stored or upload.failed)):
                raise _StopError(400, _CANNOT_UNDERSTAND, "The body is empty or cut short")
        else:
            await run_in_threadpool(upload.begin)
            await _pour(request, upload.write, upload.store.settings.peer_timeout_seconds)
            await run_in_threadpool(upload.end)
    except (FormParserError, ClientDisconnect) as error:
        raise _StopError(400, _CANNOT_UNDERSTAND, "The body is no whole multipart") from error
    except TimeoutError as error:
        raise _StopError(408, _CANNOT_UNDERSTAND, "The sender fell silent") from error
    except OSError as error:
        raise _StopError(503, _OUT_OF_RESOURCES, error.strerror or "Not written") from error


async def _pour(request: Request, write: Callable[[bytes], object], patience: float) -> None:
    chunks = request.stream()
    while chunk := await asyncio.wait_for(anext(chunks, b""), patience):
        await run_in_threadpool(write, chunk)


def _as_xml(dataset: Dataset, parent: ElementTree.Element) -> ElementTree.Element:
    """The Native DICOM Model of PS3.19, for the plain values and sequences that a response has."""
    for element in dataset:
        names = {"tag": f"{element.tag:08X}", "vr": element.VR, "keyword": element.keyword}
        attribute = ElementTree.SubElement(parent, "DicomAttribute", names)
        if element.VR == "SQ":
            for number, item in enumerate(element.value, 1):
                _as_xml(item, ElementTree.SubElement(attribute, "Item", number=str(number)))
        elif not element.is_empty:
            ElementTree.SubElement(attribute, "Value", number="1").text = str(element.value)
    return parent
