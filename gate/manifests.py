"""The files that say what a set-up command installs, and whether it depends on any others."""

import posixpath
import re
import stat
from collections.abc import Iterable, Mapping

from gate.proof.harness import is_source, is_test, words_of
from gate.snapshots import Version

MANIFEST = re.compile(
    r"""(^|/)(
        package\.json | (package-lock|npm-shrinkwrap)\.json | pnpm-(lock|workspace)\.yaml | \.npmrc | \.yarnrc(\.yml)?
      | pyproject\.toml | setup\.(py|cfg) | Pipfile | uv\.toml | [^/]*(requirements|constraints)([^/]*|/[^/]+)\.(txt|in)
      | go\.(mod|sum|work) | Cargo\.toml | Gemfile | [^/]+\.gemspec | composer\.json | environment\.ya?ml
      | pom\.xml | (build|settings)\.gradle(\.kts)? | libs\.versions\.toml | [^/]+\.lock(b|file)?
    )$""",
    re.X,
)
FIXTURE = re.compile(r"(^|/)(fixtures|__fixtures__|testdata)/")
# A step that is known to build or copy the project's source, so that its result is stale once that changes.
BUILDS_SOURCE = re.compile(
    r"""(?<![\w-])make([ ]-j[ ]?\d*|[ ]all|[ ]build)*[ ]*($|[;&|)]) | setup\.py[ ](install|build)
      | pip3?[ ]install\b[^;&|\n]*(?<![ ]-e)(?<!--editable)[ ]['"]?\./?(?![\w./])""",
    re.X | re.M,
)
# A step that is known to read no source. A package is given by its name, and never by a path.
PLAIN_STEP = re.compile(
    r"""((CI|PATH|GOPATH|CARGO_HOME)=[\w"$/.:]+[ ])*(
        (cd | mkdir[ ]-p | test[ ]-[ex] | echo[ ]'\*'[ ]> | python[\d.]*[ ]-m[ ]venv)[ ][\w./-]+
      | ([\w./]*python[\d.]*[ ]-m[ ]|[\w./]*/)?pip3?[ ]install
        ([ ](-[qU] | --(quiet|upgrade|no-[a-z-]+) | -[rc][ ][\w./-]+ | '?\w[\w-]*(\[[\w,-]+\])?([=<>~!]=[\w.*]+)?'?))+
      | (npm[ ](ci|install) | (pnpm|yarn)[ ]install | go[ ]mod[ ]download | cargo[ ]fetch)([ ]--?[a-z-]+)*
    )?""",
    re.X,
)
# What makes such a step build or copy from the project after all: in a Node manifest, and in a list of requirements.
NODE_BUILDS = re.compile(
    rb"""
        "((pre|post)?(install|prepare) | prepublish | workspaces | patchedDependencies)"
      | "(file|link|portal|patch|workspace): | [dD]ependencies"\s*:\s*\{[^}]*"\.\.?/
    """,
    re.X,
)
PIP_BUILDS = re.compile(rb"(?m)^\s*(-(?!-hash|-(extra-)?index-url)|[^#\s]*/|\.)|file:|\.(whl|zip|tar)\b")


def manifests_of(command: str, paths: Iterable[str]) -> list[str]:
    """Returns the paths that the command depends on: manifests, the files that it names, and source that it builds."""
    named, builds = words_of(command), BUILDS_SOURCE.search(command)

    def is_input(path: str) -> bool:
        is_named = posixpath.basename(path) in named  # after a `cd`, a name is not the whole path
        return bool(is_named or MANIFEST.search(path) or (builds and is_source(path) and not is_test(path)))

    return sorted(path for path in paths if path in named or (is_input(path) and not FIXTURE.search(path)))


def inputs_of(command: str, files: Mapping[str, Version], variables: Mapping[str, str]) -> list[str] | None:
    """Returns the files that the command's result depends on. None if that may be any of them."""
    manifests, named = manifests_of(command, files), words_of(command)
    if not all(PLAIN_STEP.fullmatch(step.strip()) for step in re.split(r"&&|\|\||[;()\n]", command)):
        return None
    # An installer's variable can point into the project, as at a folder of wheels.
    settings = " ".join(value for name, value in variables.items() if name.upper().startswith(("PIP_", "NPM_")))
    if {word.partition("/")[0] for word in words_of(settings)} & {".", *(path.partition("/")[0] for path in files)}:
        return None
    for path in manifests:
        name, read = posixpath.basename(path), files[path].read
        if name == "package.json":
            builds = NODE_BUILDS if named & {"npm", "pnpm", "yarn"} else None
        else:
            builds = PIP_BUILDS if re.search(rf"-[rc] \S*{re.escape(name)}", command) else None
        if not read or stat.S_ISLNK(files[path].mode) or (builds and builds.search(read())):
            return None
    if any(posixpath.basename(path) in ("binding.gyp", "pnpm-workspace.yaml") for path in files):
        return None
    # Hidden files hold the installers' settings, and a file in a folder that they fill would be replaced.
    filled = {"node_modules", *re.findall(r"(?:mkdir -p|venv) ([\w.-]+)", command)}
    near = (path for path in files if any(step[0] == "." or step in filled for step in path.split("/")))
    return sorted({*manifests, *near})
