"""Sends files by STOW-RS (PS3.18 10.5).

It uses http.client, which follows no redirect and takes no proxy from the environment, so results
and credentials go to the configured URL and nowhere else.
"""

import base64
import http.client
import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from http import HTTPStatus
from io import BytesIO
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pydicom import Dataset

from service.dicom.association import PeerAwayError, unreachable
from service.dicom.outgoing import STORED, Fate, Outcome, Outgoing, outcome_of
from service.dicom.tls import client_context
from service.settings import Peer, Settings

_LONGEST_ANSWER = 4 << 20
_PROCESSING_FAILURE = 0x0110
_SYNTAX_NOT_SUPPORTED = 0xC122
_ABOUT_THE_FILES = (200, 202, 204, 400, 409, 413, 415, 422, 500)
"""Any other status would meet whatever we sent."""


class Answer(NamedTuple):
    status: int
    statuses: dict[str, int]
    """A C-STORE status for each instance that it names."""


def stow(
    peer: Peer, files: Sequence[Outgoing], settings: Settings, progress: Callable[[], None]
) -> dict[str, Outcome]:
    """All in one request. Those that the answer leaves in doubt then go one by one."""

    def contents() -> Iterator[bytes]:
        for file in files:
            progress()
            yield file.path.read_bytes()

    together = post(peer, settings, contents(), [file.path.stat().st_size for file in files])
    outcomes: dict[str, Outcome] = {}
    for file in files:
        answer = together
        if len(files) > 1 and _status(answer, file) is None:
            progress()
            answer = _post_one(peer, settings, file.path.read_bytes())
        unsupported = answer.status == 415 or _status(answer, file) == _SYNTAX_NOT_SUPPORTED
        if unsupported and file.syntax.is_compressed:
            progress()
            file.uncompressed().save_as(plain := BytesIO())
            answer = _post_one(peer, settings, plain.getvalue())
        outcomes[file.uid] = _outcome(answer, peer, file)
    return outcomes


def post(peer: Peer, settings: Settings, parts: Iterator[bytes], sizes: Sequence[int]) -> Answer:
    """One request. Raises PeerAwayError unless the answer is about its files."""
    url, boundary = urlsplit(str(peer.url)), uuid.uuid4().hex
    opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    closing_line = f"--{boundary}--\r\n".encode()
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Content-Length": str(sum(len(opening) + size + 2 for size in sizes) + len(closing_line)),
        "Accept": "application/dicom+json",
    }
    if peer.token:
        headers["Authorization"] = f"Bearer {peer.token.strip()}"
    elif url.username:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def body() -> Iterator[bytes]:
        yield from (opening + part + b"\r\n" for part in parts)
        yield closing_line

    path = url.path.rstrip("/").removesuffix("/studies") + "/studies"
    try:
        with closing(_connection(peer, settings)) as connection:
            try:
                connection.request("POST", path + (url.query and f"?{url.query}"), body(), headers)
            except (BrokenPipeError, ConnectionResetError):
                # A server that refuses a request may answer and hang up before its end.
                if connection.sock is None:
                    raise
            reply = connection.getresponse()
            content = reply.read(_LONGEST_ANSWER)
    except (OSError, UnicodeError, http.client.HTTPException) as error:
        raise unreachable(peer, error) from error
    if reply.status not in _ABOUT_THE_FILES:
        raise PeerAwayError(f"{peer.name} answered {_named(reply.status)}. {_advice(reply.status)}")
    if reply.status < 300 and content and reply.headers.get_content_type() == "text/html":
        raise PeerAwayError(f"{peer.name} answered with a web page. {_advice(404)}")
    return Answer(reply.status, _statuses(content))


def _post_one(peer: Peer, settings: Settings, content: bytes) -> Answer:
    return post(peer, settings, iter([content]), [len(content)])


def _connection(peer: Peer, settings: Settings) -> http.client.HTTPConnection:
    url, seconds = urlsplit(str(peer.url)), settings.peer_timeout_seconds
    host = url.netloc.rpartition("@")[2]
    if url.scheme == "https":
        return http.client.HTTPSConnection(host, timeout=seconds, context=client_context(settings))
    return http.client.HTTPConnection(host, timeout=seconds)


def _statuses(content: bytes) -> dict[str, int]:
    try:
        document = json.loads(content)
        answer = Dataset.from_json(document[0] if isinstance(document, list) else document)
        stored = {i.ReferencedSOPInstanceUID: 0 for i in answer.get("ReferencedSOPSequence") or ()}
        return stored | {
            item.ReferencedSOPInstanceUID: int(item.get("FailureReason") or _PROCESSING_FAILURE)
            for item in answer.get("FailedSOPSequence") or ()
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        return {}


def _status(answer: Answer, file: Outgoing) -> int | None:
    return answer.statuses.get(file.uid, 0 if answer.status in (200, 204) else None)


def _outcome(answer: Answer, peer: Peer, file: Outgoing) -> Outcome:
    if (status := _status(answer, file)) is not None:
        return outcome_of(status, peer, file)
    if answer.status == HTTPStatus.ACCEPTED:
        return STORED
    fate = Fate.LATER if answer.status >= 500 else Fate.FAILED
    message = f"{peer.name} answered {file.label} with {_named(answer.status)}. See its log."
    return Outcome(fate, message)


def _named(status: int) -> str:
    return f"HTTP {status} {http.client.responses.get(status, '')}".strip()


def _advice(status: int) -> str:
    if status in (401, 403):
        return "Check this destination's token."
    if 300 <= status < 400:
        return "Redirects aren't followed: give the final URL."
    if status in (404, 405):
        return "Check that the URL is its DICOMweb root."
    return "See its log."
