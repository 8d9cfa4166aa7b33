"""Lists of hosts, and the variables that send a command's requests for them to a proxy.

An entry is `name`, for ports 80 and 443, or `name:port`; `*.name` stands for its subdomains.
"""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.request import getproxies_environment

import idna
from django.utils.translation import gettext as _

WEB_PORTS = (80, 443)
MAX_NAME = 253
SCHEMES = ("http", "https")
PROXY_AT = "127.0.0.1"
LOOPBACK = ("localhost", "127.0.0.1", "0.0.0.0", "::1")

_ENTRY = re.compile(r"(\[.*\]|[^:]*)(?::([^:]*))?", re.DOTALL)
# Resolvers read a name that ends in a number, such as 127.1 or 0x7f000001, as an address.
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")


def valid_host(text: str) -> str:
    """The entry in its one spelling. Raises ValueError, naming the cause and the mend."""
    return _joined(*split_host(text))


def split_host(text: str) -> tuple[str, int | None]:
    """The name in lower-case ASCII, or an address without brackets, and the port if one is given."""
    text = text.strip()
    if "/" in text or "@" in text:
        # Not quoted back, since a URL may hold a password.
        raise ValueError(_("A host has no https://, user or path. Give only its name, such as example.com."))
    name, port = found.groups() if (found := _ENTRY.fullmatch(text)) else (text, None)
    if port is not None and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65_536):
        raise ValueError(_("The port of %(host)s must be a number from 1 to 65535.") % {"host": repr(text[:80])})
    return _plain(name), int(port) if port else None


def entry_for(name: str, port: int) -> str:
    """The entry that a person would add to allow this."""
    return _joined(name, None if port in WEB_PORTS else port)


def allows(patterns: Iterable[str], host: str, port: int) -> bool:
    try:
        return "*" not in host and covers(patterns, _joined(_plain(host), port))
    except ValueError:
        return False


def covers(patterns: Iterable[str], pattern: str) -> bool:
    """Whether `patterns` allow all that `pattern` does."""
    name, port = split_host(pattern)
    wanted = {port} if port else set(WEB_PORTS)
    for listed, listed_port in map(split_host, patterns):
        if listed == name or (listed.startswith("*.") and name.endswith(listed[1:])):
            wanted -= {listed_port} if listed_port else set(WEB_PORTS)
    return not wanted


def own_loopback(hosts: tuple[str, ...]) -> list[str]:
    """The names by which commands call their own servers. A name on the list of hosts means the machine instead."""
    listed = {split_host(host)[0] for host in hosts}
    return [name for name in LOOPBACK if name not in listed]


def through_our_proxy(port: int, hosts: tuple[str, ...], public: bool) -> dict[str, str]:
    variables = _proxy_variables(dict.fromkeys(SCHEMES, f"http://{PROXY_AT}:{port}"), own_loopback(hosts))
    # Some versions of Node warn about this at every start, so it is set only where it can be of use.
    return variables | ({"NODE_USE_ENV_PROXY": "1"} if hosts or public else {})


def java_proxy_options(port: int, hosts: tuple[str, ...]) -> list[str]:
    """The options that send Java's requests to our proxy. Maven 3.9 heeds them only with the last one."""
    options = [f"-D{scheme}.proxy{setting}" for scheme in SCHEMES for setting in (f"Host={PROXY_AT}", f"Port={port}")]
    if len(own_loopback(hosts)) < len(LOOPBACK):  # Java calls every name of the loopback directly, or none
        options.append("-Dhttp.nonProxyHosts=")
    return [*options, "-Daether.connector.http.useSystemProperties=true"]


def through_machines_proxy() -> dict[str, str]:
    """The variables that name the machine's own proxy, without its credentials, for a command on its network."""
    found = getproxies_environment()
    proxies = {key: re.sub(r"^(\w+://)?.*@", r"\1", url) for key, url in found.items() if key in SCHEMES}
    direct = [*filter(None, found.get("no", "").split(",")), *LOOPBACK]
    return _proxy_variables(proxies, direct) | {"NODE_USE_ENV_PROXY": "1"} if proxies and found.get("no") != "*" else {}


def _proxy_variables(proxies: Mapping[str, str], direct: list[str]) -> dict[str, str]:
    variables = {f"{scheme}_proxy": address for scheme, address in proxies.items()} | {"no_proxy": ",".join(direct)}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {f"YARN_{scheme.upper()}_PROXY": address for scheme, address in proxies.items()}


def _plain(name: str) -> str:
    if "%" not in name:  # which would choose a network interface
        with suppress(ValueError):
            return str(ipaddress.ip_address(name[1:-1] if name.startswith("[") and name.endswith("]") else name))
    wildcard, rest = ("*.", name[2:]) if name.startswith("*.") else ("", name)
    if "*" in rest:
        raise ValueError(_("A * stands only for subdomains, as in *.example.com. For every host, allow the network."))
    try:
        plain = wildcard + (rest.lower() if rest.isascii() else idna.encode(rest, uts46=True).decode())
    except UnicodeError:
        plain = ""
    plain = plain.removesuffix(".")
    if len(plain) > MAX_NAME or not _NAME.fullmatch(plain):
        raise ValueError(
            _("%(host)s is not a host. Give one name, such as example.com, *.example.com or example.com:8443.")
            % {"host": repr(name[:80])}
        )
    return plain


def _joined(name: str, port: int | None) -> str:
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")
