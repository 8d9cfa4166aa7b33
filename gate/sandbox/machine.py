"""The machine's trust store and package-index settings, as they hold inside the sandbox: without credentials.

Only the settings that are listed here pass, so a kind of token that is new to us stays outside.
"""

import configparser
import io
import json
import logging
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import yaml
from django.conf import settings

from gate.sandbox.paths import outermost, real, within

logger = logging.getLogger(__name__)

Tree = dict[str, Any]


class Kind(Enum):
    """What a setting holds: plain text, a place (a URL or a path), or places that this pattern separates."""

    PLAIN = "plain"
    PLACE = "place"
    SPACED = r"(\s+)"
    COLONS = r"(:)"
    COMMAS = r"([,|])"


def _keys(**globs: str) -> dict[str, Kind]:
    return {glob: Kind[kind.upper()] for kind, words in globs.items() for glob in words.split()}


PIP = _keys(
    place="index-url cert",
    spaced="extra-index-url find-links constraint build-constraint",
    plain="trusted-host no-index timeout default-timeout retries disable-pip-version-check",
)
UV = _keys(
    place="index-url extra-index-url find-links index.url python-install-mirror",
    plain="index.name index.default index.explicit index.format index-strategy no-index native-tls system-certs "
    "allow-insecure-host",
)
NPM = _keys(
    place="registry @*:registry cafile disturl",
    plain="ca ca[[]] strict-ssl replace-registry-host omit-lockfile-registry-resolved audit fund update-notifier "
    "nodedir",
)
YARN = _keys(
    place="npmRegistryServer npmScopes.*.npmRegistryServer caFilePath httpsCaFilePath",
    plain="enableStrictSsl unsafeHttpWhitelist",
)
GO = _keys(commas="GOPROXY", spaced="GOSUMDB", plain="GOPRIVATE GONOPROXY GONOSUMDB GOINSECURE")
CARGO = _keys(
    place="source.*.registry source.*.local-registry source.*.directory source.*.git registries.*.index http.cainfo",
    plain="source.*.replace-with source.*.branch source.*.tag source.*.rev registries.*.protocol registry.default",
)
VARIABLES = {
    **_keys(
        place="SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO GIT_SSL_CAPATH "
        "CARGO_HTTP_CAINFO NIX_SSL_CERT_FILE AWS_CA_BUNDLE HTTPLIB2_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH "
        "DENO_CERT UV_DEFAULT_INDEX UV_INDEX_URL UV_PYTHON_INSTALL_MIRROR YARN_REGISTRY YARN_NPM_REGISTRY_SERVER "
        "YARN_CA_FILE_PATH YARN_HTTPS_CA_FILE_PATH COREPACK_NPM_REGISTRY CARGO_REGISTRIES_*_INDEX RUSTUP_DIST_SERVER",
        colons="SSL_CERT_DIR",
        spaced="UV_INDEX UV_EXTRA_INDEX_URL UV_CONSTRAINT UV_BUILD_CONSTRAINT",
        commas="UV_FIND_LINKS",
        plain="NODE_USE_SYSTEM_CA UV_NATIVE_TLS UV_SYSTEM_CERTS UV_INDEX_STRATEGY UV_INSECURE_HOST UV_HTTP_TIMEOUT "
        "COREPACK_INTEGRITY_KEYS COREPACK_ENABLE_AUTO_PIN COREPACK_ENABLE_DOWNLOAD_PROMPT CARGO_REGISTRIES_*_PROTOCOL",
    ),
    **GO,
    **{f"PIP_{key.upper().replace('-', '_')}": kind for key, kind in PIP.items()},
    **{f"NPM_CONFIG_{key.upper().replace('-', '_')}": kind for key, kind in NPM.items()},
    **{f"npm_config_{key.replace('-', '_')}": kind for key, kind in NPM.items()},
}

# The first choice takes a password with a bare slash in it, which no port can be mistaken for.
_USER = re.compile(r"(?:(?<=://)|^(?!.*://))(?:[^/:\[]*:(?!\d+(?:/|$)).*@|[^/]*@)")
_SECRET_INSIDE = re.compile(rb"PRIVATE KEY-----|://[^/\s]*:[^/\s]*@|https?://[^/\s]*@")
_SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASS|AUTH", re.IGNORECASE)


@dataclass(frozen=True)
class MachineSettings:
    variables: Mapping[str, str]
    paths: tuple[Path, ...]  # to be readable; the settings name them without links
    files: Mapping[str, str]  # text, by its path under the sandbox's home folder


def machine_settings() -> MachineSettings:
    """The settings that commands get. Files are read once, so a change to one takes a restart."""
    return _settings(frozenset(os.environ.items()), Path(settings.HOME))


@lru_cache(maxsize=4)
def _settings(environment: frozenset[tuple[str, str]], data: Path) -> MachineSettings:
    env, home = dict(environment), Path.home()
    sieve = _Sieve(real(home), real(data))
    config = Path(env.get("XDG_CONFIG_HOME") or home / ".config")
    native = home / "Library/Application Support" if sys.platform == "darwin" else config
    system = [Path(folder) for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    cargo = Path(env.get("CARGO_HOME") or home / ".cargo")
    node = real(shutil.which("node") or "/usr/bin/node").parent.parent

    def chosen(variable: str, *usual: Path) -> list[Path]:
        given = env.get(variable) or env.get(variable.lower())
        return [Path(given)] if given else list(usual)

    # Each list goes from the weakest file to the strongest.
    pip_files = [*(folder / "pip/pip.conf" for folder in system), Path("/etc/pip.conf")]
    pip_files += chosen("PIP_CONFIG_FILE", home / ".pip/pip.conf", config / "pip/pip.conf", native / "pip/pip.conf")
    uv_files = [Path("/etc/uv/uv.toml"), *(folder / "uv/uv.toml" for folder in system), config / "uv/uv.toml"]
    npm_files = [*chosen("NPM_CONFIG_GLOBALCONFIG", Path("/etc/npmrc"), node / "etc/npmrc"), config / "pnpm/rc"]
    npm_files += chosen("NPM_CONFIG_USERCONFIG", home / ".npmrc")

    pip = _read(_from_ini, [] if env.get("PIP_CONFIG_FILE") == os.devnull else pip_files)
    uv = _read(tomllib.loads, chosen("UV_CONFIG_FILE", *uv_files))
    rust = _read(tomllib.loads, [cargo / "config.toml", cargo / "config"])
    yarn = sieve.kept(_read(yaml.safe_load, [home / ".yarnrc.yml"]), YARN)
    classic = sieve.kept(_read(_from_lines, [home / ".yarnrc"]), NPM)
    go = sieve.kept(_read(_from_lines, chosen("GOENV", native / "go/env")), GO)
    files = {
        ".config/pip/pip.conf": _to_ini(sieve.kept(pip, {f"*.{key}": kind for key, kind in PIP.items()})),
        ".config/uv/uv.toml": _to_toml(sieve.kept(uv, UV | {f"pip.{key}": kind for key, kind in UV.items()})),
        ".npmrc": _to_npmrc(sieve.kept(_read(_from_lines, npm_files), NPM)),
        ".yarnrc": "".join(f"{json.dumps(key)} {_to_yarn(value)}\n" for key, value in classic.items()),
        ".yarnrc.yml": yaml.safe_dump(yarn) if yarn else "",
        ".cargo/config.toml": _to_toml(sieve.kept(rust, CARGO)),
    }
    variables = go | sieve.kept(env, VARIABLES)
    files = {name: text for name, text in files.items() if text}
    return MachineSettings(variables, tuple(outermost(sieve.paths)), files)


@dataclass
class _Sieve:
    """Keeps the listed settings, takes their credentials out, and collects the paths that they name."""

    home: Path
    data: Path
    paths: set[Path] = field(default_factory=set)

    def kept(self, tree: Tree, keys: Mapping[str, Kind], above: str = "") -> Tree:
        values = {key: self._value(value, keys, f"{above}{key}") for key, value in tree.items()}
        return {key: value for key, value in values.items() if value not in (None, [], {})}

    def _value(self, value: Any, keys: Mapping[str, Kind], name: str) -> Any:
        if isinstance(value, dict):
            return self.kept(value, keys, f"{name}.")
        if isinstance(value, list):
            items = [self._value(item, keys, name) for item in value]
            # Of a table that lost its place, such as one of uv's indexes, the rest means nothing.
            return [item for item in items if item and (not isinstance(item, dict) or "url" in item)]
        kind = next((kind for glob, kind in keys.items() if fnmatchcase(name, glob)), None)
        if kind is None or not isinstance(value, str):
            return value if kind and isinstance(value, int) else None
        if any(_SECRET_NAME.search(variable) for variable in re.findall(r"\$\{(\w+)", _USER.sub("", value))):
            return None
        value = re.sub(r"\$\{(\w+)\}", lambda at: "" if _SECRET_NAME.search(at[1]) else os.getenv(at[1], ""), value)
        if kind is Kind.PLAIN:
            return _USER.sub("", value) if "@" in value else value
        pieces = [value] if kind is Kind.PLACE else re.split(kind.value, value.strip())
        places = zip(["", *pieces[1::2]], map(self._place, pieces[::2]), strict=True)
        return "".join(parting + place for parting, place in places if place).lstrip(":,| \n\t") or None

    def _place(self, text: str) -> str:
        if found := re.fullmatch(r"([\w.+-]+[=+])?(file:.*)", text):  # uv may name it, and Cargo give its protocol
            path = self._share(Path(unquote(urlsplit(found[2]).path)))
            return f"{found[1] or ''}{path.as_uri()}" if path else ""
        if text.startswith(("/", "~/")):
            return str(self._share(Path(text).expanduser()) or "")
        return _USER.sub("", text).partition("?")[0]

    def _share(self, named: Path) -> Path | None:
        path = real(named)
        if not named.is_absolute() or not os.access(path, os.R_OK):
            return None
        if not self._is_harmless(path):
            logger.warning("%s stays outside the sandbox: it holds a credential, a home folder or our data.", named)
            return None
        self.paths.update([path, *filter(self._is_harmless, _linked_folders(path))])
        return path

    def _is_harmless(self, path: Path) -> bool:
        if within(self.home, path) or within(self.data, path) or within(path, self.data, "/proc", "/sys", "/dev"):
            return False
        if path.is_dir():
            return not {str(path), str(path.parent)} & {"/home", "/Users"} and path != self.home / ".config"
        return path.is_file() and not _SECRET_INSIDE.search(path.read_bytes())


def _linked_folders(index: Path) -> Iterator[Path]:
    """Yields the folders beside a package index on disk in which, going by its links, it keeps its files."""
    for page in islice(index.glob("*/index.html"), 5):
        for name in set(re.findall(r"""href=["']\.\./\.\./(\w[\w.-]*)/""", _text(page))):
            if (folder := index.parent / name).is_dir():
                yield real(folder)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        return ""


def _read(parse: Callable[[str], Any], paths: Iterable[Path]) -> Tree:
    merged: Tree = {}
    for path in paths:
        try:
            tree = dict(parse(_text(path)) or {})
        except (ValueError, TypeError, configparser.Error, yaml.YAMLError):
            logger.warning("%s could not be read, so its settings do not hold in the sandbox.", path)
            continue
        for key, value in tree.items():
            before = merged.get(key)
            merged[key] = before | value if isinstance(before, dict) and isinstance(value, dict) else value
    return merged


def _from_ini(text: str) -> Tree:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {name: {key.replace("_", "-"): value for key, value in parser.items(name)} for name in parser.sections()}


def _to_ini(tree: Tree) -> str:
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(tree)
    parser.write(text)
    return text.getvalue()


def _from_lines(text: str) -> Tree:
    """Lines of `key=value` or `key value`, either perhaps in quotes, as npm, Yarn and Go keep them."""
    tree: Tree = {}
    for key, value in re.findall(r"""^[ \t]*"?([^\s"=#;]+)"?[ \t]*[= \t][ \t]*(.*)$""", text, re.MULTILINE):
        value = re.sub(r"\s[#;].*", "", value).strip().strip("\"'")
        tree[key] = [*tree.get(key, []), value] if key.endswith("[]") else value
    return tree


def _to_npmrc(tree: Tree) -> str:
    pairs = [(key, item) for key, value in tree.items() for item in (value if isinstance(value, list) else [value])]
    return "".join(f'{key}="{value}"\n' if "\\n" in value else f"{key}={value}\n" for key, value in pairs)


def _to_yarn(value: str) -> str:
    return value if value in ("true", "false") else json.dumps(value)


def _to_toml(tree: Tree) -> str:
    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{inline(key)} = {inline(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(inline, value))}]"
        return json.dumps(value, ensure_ascii=False)

    return "".join(f"{inline(key)} = {inline(value)}\n" for key, value in tree.items())
