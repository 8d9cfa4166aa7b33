"""The variables that send a command's requests to a proxy."""

import re
from collections.abc import Mapping
from urllib.request import getproxies_environment

from gate.sandbox.hosts import split_host

SCHEMES = ("http", "https")
LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "::1")


def own_loopback(hosts: tuple[str, ...]) -> list[str]:
    """The names by which commands call their own servers. A name on the list of hosts means the machine instead."""
    listed = {split_host(host)[0] for host in hosts}
    return [name for name in LOOPBACK if name not in listed]


def through_our_proxy(port: int, hosts: tuple[str, ...], public: bool) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    variables = _variables(dict.fromkeys(SCHEMES, address), own_loopback(hosts))
    # Some versions of Node warn about this at every start, so it is set only where it can be of use.
    return variables | ({"NODE_USE_ENV_PROXY": "1"} if hosts or public else {})


def through_machines_proxy() -> dict[str, str]:
    """For a command that has the whole network. It gets the address, but not the credentials."""
    found = getproxies_environment()
    proxies = {key: re.sub(r"^(\w+://)?.*@", r"\1", url) for key, url in found.items() if key in SCHEMES}
    direct = [*filter(None, found.get("no", "").split(",")), *LOOPBACK]
    return _variables(proxies, direct) | {"NODE_USE_ENV_PROXY": "1"} if proxies and found.get("no") != "*" else {}


def _variables(proxies: Mapping[str, str], direct: list[str]) -> dict[str, str]:
    variables = {f"{scheme}_proxy": address for scheme, address in proxies.items()} | {"no_proxy": ",".join(direct)}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {f"YARN_{scheme.upper()}_PROXY": address for scheme, address in proxies.items()}
