"""The files that say what a set-up command installs."""

import posixpath
import re
from collections.abc import Iterable

from gate.proof.harness import words_of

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


def manifests_of(command: str, paths: Iterable[str]) -> list[str]:
    """Returns those of the paths that the command depends on: manifests, lock files, and the files that it names."""
    named = words_of(command)  # after a `cd`, a name is not the whole path
    candidates = (path for path in paths if path in named or not FIXTURE.search(path))
    return sorted(path for path in candidates if MANIFEST.search(path) or {path, posixpath.basename(path)} & named)
