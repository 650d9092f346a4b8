"""Take in one received file, whichever way it came. Success means that it is stored."""

import logging
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

from sqlalchemy.exc import DBAPIError, IntegrityError

from service import logs
from service.dicom import routing
from service.dicom.header import Header, HeaderError, read_header
from service.dicom.origin import is_our_result
from service.dicom.rejection import rejected_instances
from service.media import compare
from service.media.syntaxes import is_clip
from service.settings import Limits
from service.store import arrivals
from service.store.database import Store
from service.store.tables.studies import Capture, CaptureStatus, Origin

log = logging.getLogger(__name__)


class Outcome(IntEnum):
    """C-STORE statuses. A PACS tries again after 0xA7xx, and gives up after the other failures."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000
    OVER_LIMIT = 0xC001


@dataclass(frozen=True)
class Receipt:
    status: Outcome
    comment: str = ""
    """Why it was refused or ignored."""
    uid: str = ""
    sop_class: str = ""
    study_uid: str = ""
    capture_id: int | None = None


def accept(store: Store, file: Path, sender: str, origin: Origin | None = None) -> Receipt:
    """Store a Part 10 file that lies in the spool's `incoming`. It is gone from there after."""
    receipt = Receipt(Outcome.SUCCESS)
    try:
        header = read_header(file)
        named = (header.uid, header.sop_class, header.text("StudyInstanceUID"))
        receipt = Receipt(Outcome.SUCCESS, "", *named)
        if is_our_result(header.dataset):
            return replace(receipt, comment="it is one of Colosight's own results")
        if rejected := rejected_instances(header):
            with store.write() as session:
                for study_uid, uid, reason in rejected:
                    arrivals.reject(session, study_uid, uid, reason)
            log.info("%s rejected %d instances", sender, len(rejected))
            return replace(receipt, comment="it is a rejection note")
        if not routing.is_capture(header):
            log.debug("Ignored an object of class %s from %s", header.sop_class, sender)
            return replace(receipt, comment="it is not an endoscopy capture")
        return _accept_capture(store, file, header, sender, origin, receipt)
    except HeaderError as error:
        log.warning("Refused an object from %s: %s", sender, error)
        return replace(receipt, status=Outcome.CANNOT_UNDERSTAND, comment=str(error))
    except (OSError, DBAPIError) as error:
        return replace(refuse_for_now(sender, error), uid=receipt.uid, sop_class=receipt.sop_class)
    finally:
        file.unlink(missing_ok=True)


def refuse_for_now(sender: str, error: OSError | DBAPIError) -> Receipt:
    log.error("Couldn't store a capture from %s, which must resend: %s", sender, logs.cause(error))
    cause = error.strerror if isinstance(error, OSError) else "The database is unavailable"
    return Receipt(Outcome.OUT_OF_RESOURCES, f"{cause}. Send it again later")


def _accept_capture(
    store: Store, file: Path, header: Header, sender: str, origin: Origin | None, receipt: Receipt
) -> Receipt:
    caller = store.settings.caller(sender)
    issuer, identifier = header.patient
    arrival = arrivals.Arrival(
        study_uid=header.study_uid,
        issuer=issuer,
        identifier=identifier,
        identity=header.identity(),
        examined_at=header.examined_at,
        age_years=header.age_years,
        history=header.history,
        sender=sender,
        station=header.text("StationName"),
        origin=origin or (Origin.LIVE if caller and caller.live else Origin.PUSHED),
    )
    capture = Capture(
        **header.capture(),
        size=file.stat().st_size,
        clip=is_clip(header.dataset),
        status=CaptureStatus.PENDING,
        colonoscopy=True,
    )
    if reason := routing.why_not_colonoscopy(header, sender, store.settings):
        capture.status, capture.reason, capture.colonoscopy = CaptureStatus.SKIPPED, reason, False
    elif reason := _over_limit(capture, store.settings.limits):
        # Refused, and yet recorded: the report must not pass over it in silence.
        log.warning("Refused a capture from %s: %s", sender, reason)
        capture.status, capture.reason = CaptureStatus.FAILED, reason
        receipt = replace(receipt, status=Outcome.OVER_LIMIT, comment=reason)
    else:
        store.check_room()
        capture.path = store.spool.keep(file)
    # If the commit fails, nobody knows whether it took effect, so the file stays for the sweep.
    try:
        capture_id = _record(store, arrival, capture)
    except IntegrityError:
        # Another association made the study first, which is found before the capture is touched.
        capture_id = _record(store, arrival, capture)
    return replace(receipt, capture_id=capture_id)


def _over_limit(capture: Capture, limits: Limits) -> str | None:
    if capture.size > limits.object_mb << 20:
        return f"it is over the limit of {limits.object_mb} MiB"
    if capture.width * capture.height > limits.pixels:
        return f"{capture.width} x {capture.height} pixels is over the limit"
    if capture.frame_count > limits.frames:
        return f"{capture.frame_count} frames is over the limit"
    return None


def _record(store: Store, arrival: arrivals.Arrival, capture: Capture) -> int:
    """File a capture as new, as a repeat, or as a good copy of one that failed."""
    alike: dict[int, bool] = {}
    while True:
        with store.write() as session:
            study = arrivals.open_study(session, arrival, store.settings)
            known = arrivals.namesakes(session, capture.uid)
            own = [
                other
                for other in known
                if other.study_id == study.id and arrivals.names_patient(arrival, other.patient)
            ]
            if all(other.id in alike for other in own):
                failed = next((o for o in own if o.status is CaptureStatus.FAILED), None)
                earlier = next((other for other in own if alike[other.id]), failed)
                if earlier is None:
                    arrivals.add_capture(session, study, arrival, capture, known, store.settings)
                    return capture.id
                spare = arrivals.repeat(session, study, arrival, earlier, capture, store.settings)
                break
        # Comparing may mean decoding, which mustn't hold up other writers.
        alike |= {other.id: same_picture(store, other, capture) for other in own}
    if spare:
        store.spool.remove(spare)
    return earlier.id


def same_picture(store: Store, one: Capture, other: Capture) -> bool:
    """Where either's pixels weren't kept, the UID is all there is to go by."""
    if one.path is None or other.path is None:
        return True
    paths = store.spool.path(one.path), store.spool.path(other.path)
    return all(map(Path.exists, paths)) and compare.same_picture(*paths, store.settings.limits)
