"""Tell where a host is, for both ports' rules on who may call."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address


def is_loopback(host: str) -> bool:
    address = _parse(host)
    return address.is_loopback if address else host == "localhost"


def is_within(host: str, networks: Iterable[IPv4Network | IPv6Network]) -> bool:
    address = _parse(host)
    return address is not None and any(address in network for network in networks)


def _parse(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return None
