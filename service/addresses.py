"""What both ports need to know of addresses: where a caller is, and why one can't be used."""

import errno
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address


def is_loopback(host: str) -> bool:
    address = _parse(host)
    return address.is_loopback if address else host == "localhost"


def is_within(host: str, networks: Iterable[IPv4Network | IPv6Network]) -> bool:
    address = _parse(host)
    return address is not None and any(address in network for network in networks)


def cannot_listen(protocol: str, host: str, port: int, error: OSError) -> str:
    """`protocol` is dicom or http, as in the settings' names."""
    other_port = f"change {protocol}_port or --{protocol}-port"
    advice = {
        errno.EADDRINUSE: f"Stop what uses that port, or {other_port}",
        errno.EACCES: f"Ports under 1024 need privileges, so {other_port}",
    }.get(error.errno or 0, f"Set {protocol}_host to one of this machine's addresses")
    cause = str(error.strerror).partition(" (while")[0]
    return f"Can't listen for {protocol.upper()} on {host}:{port}: {cause}. {advice}."


def _parse(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return None
