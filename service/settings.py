"""Every setting, once."""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    IPvAnyNetwork,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise ValueError(f"{text!r} is no AE title: use 1 to 16 ASCII characters, no backslash")
    return text.strip()


def _server_url(start: str, end: str, example: str) -> AfterValidator:
    """A driver that misreads a URL would quote part of the password as its host or port."""

    def check(url: str) -> str:
        if not re.fullmatch(rf"{start}(\[[^]@]+\]|[^@:/?#]*)(:\d{{1,5}})?{end}(\?.*)?", url):
            raise ValueError(f"write it like {example}, with @ / # ? in a password percent-encoded")
        return url

    return AfterValidator(check)


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
DatabaseUrl = Annotated[
    str,
    _server_url(
        r"postgres(ql)?(\+psycopg)?://([^:/]*(:[^@]*)?@)?",
        r"(/[^@?]*)?",
        "postgresql://user:password@host:5432/database",
    ),
]
BrokerUrl = Annotated[
    str, _server_url(r"rediss?://([^/?#]*@)?", r"(/\d*)?", "redis://:password@host:6379/0")
]
# Every span of time has a limit, since timers and dates overflow.
Seconds = Annotated[float, Field(le=1_000_000)]


class ResultKind(StrEnum):
    SECONDARY_CAPTURE = "sc"
    STRUCTURED_REPORT = "sr"
    PRESENTATION_STATE = "pr"
    PDF = "pdf"
    KEY_OBJECTS = "ko"


DEFAULT_RESULTS = frozenset(map(ResultKind, ("sc", "sr", "pr")))


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Peer(_Section):
    """A node that we call: by DIMSE (`AET@host:port`) or by DICOMweb (a URL)."""

    name: str = Field("", description="How pages and messages name it. Its address by default.")
    ae_title: AeTitle | None = Field(None, description="Its AE title.")
    host: str | None = Field(None, description="Its host name or address.")
    port: Port | None = Field(None, description="Its DICOM port.")
    tls: bool = Field(False, description="Call it over DICOM TLS.")
    url: HttpUrl | None = Field(None, description="Its DICOMweb root, to send by STOW-RS instead.")
    token: str | None = Field(None, repr=False, description="A bearer token for that URL.")

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, given: Any) -> Any:
        if isinstance(given, str):
            if match := re.fullmatch(r"(?!https?://)(.+)@\[?([^@\s]+?)\]?:(\d+)", given.strip()):
                given = dict(zip(("ae_title", "host", "port"), match.groups(), strict=True))
            elif "://" in given:
                given = {"url": given}
            else:
                raise ValueError(f"{given!r} is neither AET@host:port nor a DICOMweb URL")
        if isinstance(given, dict) and not given.get("name"):
            address = f"{given.get('ae_title')}@{given.get('host')}:{given.get('port')}"
            url = re.sub(r"//[^/]*@", "//", str(given.get("url") or ""))
            given = {**given, "name": url or address}
        return given

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        dimse = (self.ae_title, self.host, self.port)
        if any(dimse) if self.url else not all(dimse):
            raise ValueError("give either ae_title, host and port, or url")
        if self.tls and self.url and self.url.scheme != "https":
            raise ValueError("tls is set, but an http:// url isn't encrypted. Use https://")
        return self


class Destination(Peer):
    """A peer that receives results."""

    results: frozenset[ResultKind] = Field(
        DEFAULT_RESULTS,
        min_length=1,
        description="The kinds of result that it gets: `sc`, `sr`, `pr`, `pdf`, `ko`.",
    )
    commitment: bool = Field(False, description="Ask it for storage commitment.")
    reject_superseded: bool = Field(
        False, description="Send it a rejection note for each superseded revision."
    )

    @model_validator(mode="after")
    def _commits_by_dimse(self) -> Self:
        if self.commitment and self.url:
            raise ValueError("storage commitment needs ae_title, host and port, not a url")
        return self


class Caller(_Section):
    """A node that may send to us."""

    ae_title: AeTitle = Field(description="Its calling AE title.")
    addresses: tuple[IPvAnyNetwork, ...] = Field(
        (), description="The addresses or networks that it calls from. Loopback if none is given."
    )
    live: bool = Field(False, description="It sends each capture as it is taken.")
    analyse: bool = Field(True, description="If false, what it sends is accepted and ignored.")


class Routing(_Section):
    """Which captures count as colonoscopy, beyond the built-in rules."""

    only_body_parts: tuple[str, ...] = Field(
        (), description="Analyse only captures with one of these as BodyPartExamined."
    )
    only_descriptions: tuple[re.Pattern[str], ...] = Field(
        (), description="Analyse only where a study or series description matches one of these."
    )
    skip_descriptions: tuple[re.Pattern[str], ...] = Field(
        (), description="Ignore captures whose study or series description matches one of these."
    )


class Tls(_Section):
    """Our certificate, and whom we trust."""

    certificate: FilePath | None = Field(None, description="Our certificate chain, as PEM.")
    key: FilePath | None = Field(None, description="Its private key, as PEM.")
    authorities: FilePath | None = Field(
        None, description="The authorities that sign peers' certificates. The system's by default."
    )
    dicom: bool = Field(False, description="The DICOM port speaks TLS.")
    http: bool = Field(False, description="The HTTP port speaks TLS.")
    client_certificates: bool = Field(False, description="DICOM callers must show a certificate.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.dicom or self.http) and not (self.certificate and self.key):
            raise ValueError("TLS needs both certificate and key")
        if self.client_certificates and not (self.dicom and self.authorities):
            raise ValueError("client_certificates needs dicom = true and authorities")
        return self


class Limits(_Section):
    object_mb: int = Field(4096, gt=0, description="The largest object accepted, in MiB.")
    pixels: int = Field(8192 * 8192, gt=0, description="The most pixels in one frame.")
    frames: int = Field(500_000, gt=0, description="The most frames in one object.")
    associations: int = Field(64, gt=0, description="The most associations open at once.")
    free_disk_mb: int = Field(
        1024, ge=0, description="Captures are refused while the spool has less free, in MiB."
    )


class GateRules(_Section):
    """A site may tighten each number. None can go below the standard."""

    npv: float = Field(0.9, ge=0.9, lt=1, description="The NPV to be proved.")
    evidence: float = Field(20, ge=20, description="The evidence ratio that proves it.")
    drift: float = Field(4, gt=0, le=4, description="The CUSUM value that closes the gate.")
    recent_trials: int = Field(10, ge=10, description="Trials needed from the last 12 months.")
    audit_one_in: int = Field(5, ge=1, le=5, description="One in so many is drawn for audit.")
    audits_missing: int = Field(
        2, ge=0, le=2, description="How many of the last 20 audits may lack a result."
    )
    wait_days: int = Field(
        30,
        ge=30,
        le=365,
        description="How long right calls wait for an earlier result. "
        "Set it above your laboratory's slowest.",
    )
    size_mm: float = Field(5, gt=0, le=5, description="The largest polyp that may be left.")


class Web(_Section):
    proxies: tuple[IPvAnyNetwork, ...] = Field(
        (), description="Reverse proxies that end TLS for us, by address or network."
    )
    proxy_user_header: str | None = Field(
        None, description="The header in which those proxies name the signed-on user."
    )
    url: HttpUrl | None = Field(None, description="The address that people open, behind a proxy.")
    session_minutes: int = Field(
        480, gt=0, le=1_000_000, description="A login ends after this long."
    )
    live_idle_seconds: Seconds = Field(
        600, gt=0, description="The live view goes blank this long after the last capture."
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="COLOSIGHT_", env_nested_delimiter="__", env_ignore_empty=True, frozen=True
    )

    data_dir: Folder = Field(
        Path("colosight-data"), description="Holds the spool and the embedded database."
    )
    database_url: DatabaseUrl | None = Field(
        None, repr=False, description="A `postgresql://` URL. SQLite in the data folder by default."
    )
    broker_url: BrokerUrl | None = Field(
        None,
        repr=False,
        description="A `redis://` or `rediss://` URL. With it, `serve` leaves analysis to workers.",
    )

    ae_title: AeTitle = Field("COLOSIGHT", description="Our AE title.")
    dicom_host: str = Field("127.0.0.1", description="Any but loopback needs `callers`.")
    dicom_port: Port = Field(11112, description="For C-ECHO and C-STORE.")
    http_host: str = Field("127.0.0.1", description="Any but loopback needs TLS or a proxy.")
    http_port: Port = Field(8080, description="For the pages, the API and STOW-RS.")
    callers: tuple[Caller, ...] = Field((), description="Who may send. Any local node if empty.")
    destinations: Annotated[tuple[Destination, ...], NoDecode] = Field(
        (), description="Where results go. In a variable, JSON or addresses with commas."
    )
    archive: Peer | None = Field(None, description="The PACS that `backfill` queries.")
    peer_timeout_seconds: Seconds = Field(30, gt=0, description="How long a peer may stay silent.")
    retry_seconds: Seconds = Field(
        60, gt=0, description="The longest wait between attempts at a destination."
    )

    quiet_seconds: Seconds = Field(15, ge=0, description="A study is reported after this silence.")
    live_quiet_seconds: Seconds = Field(
        600, ge=0, description="The same for a live sender, and the most for any."
    )
    shadow: bool = Field(False, description="Analyse and gather evidence, but send nothing.")
    sr_3d: bool = Field(False, description="Write Comprehensive 3D SR, which some viewers want.")

    weights: Folder | None = Field(None, description="A folder of weights to use over the shipped.")
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="`auto`, `cpu` or `cuda:N`."
    )
    threads: int | None = Field(
        None, gt=0, description="Threads for analysis. One per core by default."
    )
    cache_dir: Folder | None = Field(
        None, description="For compiled graphs. The user's cache by default."
    )
    lease_seconds: Seconds = Field(
        60, gt=0, description="A worker that shows no progress for this long is restarted."
    )

    retention_days: float | None = Field(
        None,
        gt=0,
        le=36_500,
        description="Remove spooled pixels after this long. Never by default.",
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug`, `info`, `warning` or `error`."
    )
    log_json: bool = Field(False, description="Log one JSON object a line.")
    synonyms: dict[str, str] = Field({}, description="The laboratory's own histology terms.")

    routing: Routing = Routing()
    tls: Tls = Tls()
    limits: Limits = Limits()
    gate: GateRules = GateRules()
    web: Web = Web()

    @field_validator("destinations", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return json.loads(given) if given.lstrip().startswith("[") else given.split(",")

    @field_validator("destinations")
    @classmethod
    def _are_distinct(cls, given: tuple[Destination, ...]) -> tuple[Destination, ...]:
        if len({destination.name for destination in given}) < len(given):
            raise ValueError("two have the same name or address")
        return given

    @field_validator("callers")
    @classmethod
    def _agree(cls, given: tuple[Caller, ...]) -> tuple[Caller, ...]:
        if len({(c.ae_title, c.live, c.analyse) for c in given}) > len({c.ae_title for c in given}):
            raise ValueError("two with one AE title differ in live or analyse. Give each its own")
        return given

    @field_validator("archive")
    @classmethod
    def _is_dimse(cls, given: Peer | None) -> Peer | None:
        if given and given.url:
            raise ValueError("backfill queries by C-FIND, so give AET@host:port, not a URL")
        return given

    @model_validator(mode="after")
    def _broker_has_database(self) -> Self:
        if self.broker_url and not self.database_url:
            raise ValueError("broker_url needs database_url: workers share one PostgreSQL")
        return self

    def caller(self, ae_title: str) -> Caller | None:
        return next((caller for caller in self.callers if caller.ae_title == ae_title), None)


SECTIONS: dict[str, type[BaseModel]] = {
    "callers": Caller,
    "destinations": Destination,
    "routing": Routing,
    "tls": Tls,
    "limits": Limits,
    "gate": GateRules,
    "web": Web,
}
