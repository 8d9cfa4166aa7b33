"""The programs and libraries that commands may read. Only the server's own set-up decides, never a workspace."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gate.sandbox.paths import outermost, real, trace, within
from gate.sandbox.site import Site

# The server's interpreter without its virtual environment. Each sandbox's first process runs on it.
PYTHON = real(getattr(sys, "_base_executable", sys.executable))
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# Parts of /usr and /etc, not the whole: deployments keep their secrets in /usr/src and /etc.
# So Maven's settings.xml, which holds passwords, is not among them.
SYSTEM = """
    bin sbin lib lib32 lib64 nix/store sys/devices/system/cpu
    usr/bin usr/sbin usr/lib* usr/include usr/share usr/*-linux-*
    usr/local/bin usr/local/sbin usr/local/lib* usr/local/include usr/local/share usr/local/cuda*
    etc/alternatives etc/ld.so.* etc/ld-musl-* etc/passwd etc/group etc/nsswitch.conf etc/hosts etc/host.conf
    etc/resolv.conf etc/gai.conf etc/protocols etc/services etc/localtime etc/timezone etc/os-release
    etc/debian_version etc/mime.types etc/fonts etc/terminfo etc/python3* etc/java* etc/perl etc/php etc/R
    etc/ssl/certs etc/ssl/cert.pem etc/ssl/openssl.cnf etc/ca-certificates etc/crypto-policies
    etc/pki/ca-trust etc/pki/tls/certs etc/pki/tls/cert.pem etc/pki/tls/openssl.cnf etc/maven/m2.conf etc/maven/logging
    etc/maven/toolchains.xml etc/groovy etc/clojure etc/mono/config etc/dotnet etc/ocamlfind.conf* var/lib/gems
    etc/chromium.d etc/firefox-esr etc/ImageMagick-* etc/matplotlibrc etc/ghostscript var/lib/ghostscript etc/papersize
    etc/texmf var/lib/texmf etc/libreoffice etc/groff etc/manpath.config etc/xml etc/sgml var/lib/sgml-base
    etc/locale.alias etc/magic etc/magic.mime etc/X11/rgb.txt var/cache/fontconfig var/lib/ghc
"""
# The variable that moves a version manager, its usual place in the home folder, and the parts that hold programs.
# Not the hooks of pyenv and rbenv: after an install they try to rewrite the shims, and fail the command.
MANAGERS = (
    ("PYENV_ROOT", ".pyenv", "bin libexec plugins shims version versions"),
    ("RBENV_ROOT", ".rbenv", "bin libexec plugins shims version versions"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "."),
    ("NVM_DIR", ".nvm", "alias nvm.sh nvm-exec versions"),
    ("FNM_DIR", ".local/share/fnm", "aliases node-versions"),
    ("ASDF_DATA_DIR", ".asdf", "installs"),
    ("MISE_DATA_DIR", ".local/share/mise", "installs"),
    ("RUSTUP_HOME", ".rustup", "downloads settings.toml tmp toolchains update-hashes"),
)
PROGRAMS = "python python3 uv node npm pnpm yarn bun deno cargo go java ruby git make bash"
PREFIX_PARTS = "bin lib lib64 libexec include share pyvenv.cfg"
EXTRA_PARTS = {"go": "VERSION go.env pkg src", "java": "conf release"}


@dataclass(frozen=True)
class Toolchains:
    paths: tuple[Path, ...]  # resolved
    links: Mapping[Path, Path]  # other names for them, such as /bin
    variables: Mapping[str, str]


def toolchains(site: Site) -> Toolchains:
    entries = tuple(entry for entry in os.environ.get("PATH", "").split(os.pathsep) if entry.startswith("/"))
    # A program reached through a workspace, such as an activated .venv, is a link that an agent can point anywhere.
    untrusted = (site.workspace, site.folder, *site.hidden)
    programs: dict[str, Path] = {}
    for program, route in _programs(entries).items():
        if program.name not in programs and not any(within(step, *untrusted) for step in route):
            programs[program.name] = program
    managers = tuple(os.environ.get(variable, "") for variable, _, _ in MANAGERS)
    found = _discover(tuple(programs.values()), Path.home(), managers)
    paths = tuple(path for path in found.paths if not within(path, *untrusted))
    shared = (*paths, *found.links, site.workspace, *site.read_paths)
    holders = {str(program.parent) for program in programs.values()}
    usable = [entry for entry in entries if entry.rstrip("/") in holders or within(entry, *shared)]
    search_path = os.pathsep.join(dict.fromkeys([*usable, *SYSTEM_PATH]))
    return Toolchains(paths, found.links, {**found.variables, "PATH": search_path})


@lru_cache(maxsize=16)
def _programs(search_path: tuple[str, ...]) -> dict[Path, list[Path]]:
    """The known programs on the path, in its order, each with the places through which its links lead."""
    found = (shutil.which(name, path=entry) for entry in search_path for name in PROGRAMS.split())
    return {Path(program): list(trace(Path(program))) for program in found if program}


@lru_cache(maxsize=16)
def _discover(programs: tuple[Path, ...], home: Path, managers: tuple[str, ...]) -> Toolchains:
    wanted = [path for pattern in SYSTEM.split() for path in Path("/").glob(pattern)]
    wanted.append(Path(sysconfig.get_path("stdlib")))
    variables = {}
    for (variable, usual, parts), moved in zip(MANAGERS, managers, strict=True):
        root = Path(moved) if moved else home / usual
        if os.access(root, os.X_OK):
            variables[variable] = str(root)
            wanted += [root / part for part in parts.split()]
    for program in (*programs, Path(sys.base_prefix, "bin/python3"), PYTHON):
        wanted += [*_installation(program, home), *_installation(real(program), home)]
    targets = {path: real(path) for path in wanted if os.access(path, os.F_OK)}
    targets = {path: target for path, target in targets.items() if not within(real(home), target)}
    paths = outermost(targets.values())
    links = {name: targets[name] for name in outermost(targets) if not within(name, *paths)}
    return Toolchains(tuple(paths), links, variables)


def _installation(program: Path, home: Path) -> Iterator[Path]:
    """The program, and what was installed with it unless that shares a folder with the user's own files."""
    yield program
    prefix = program.parent.parent
    if program.parent.name == "bin" and not within(real(home / ".local"), real(prefix)):
        yield from (prefix / part for part in f"{PREFIX_PARTS} {EXTRA_PARTS.get(program.name, '')}".split())
