"""Runs a check in the sandbox, on a view of its own."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from cybernetics.errors import Alive
from gate.proof.harness import Files
from gate.proof.running import Haste, Run, with_report
from gate.removal import remove_tree
from gate.sandbox import Access, Site, run_command
from gate.sandbox.output import text_of

SETUP_SECONDS = 1800


def run_check(
    site: Site,
    command: str,
    *,
    timeout: float,
    alive: Alive,
    access: Access,
    replacing: Files,
    haste: Haste = Haste(),
    go_seed: Path | None = None,
) -> Run:
    """`site.private` is made anew and removed, so no run leaves anything for another.

    With a `go_seed`, the run has a Go build cache of its own that begins as that one.
    """
    site, timeout = site.resolved, min(timeout, haste.seconds or timeout)
    files = {path: (file.mode, file.read) if file and file.read else None for path, file in replacing.items()}

    def start(variables: dict[str, str]) -> Run:
        given = replace(site, variables=variables)
        ran = run_command(given, command, timeout=timeout, alive=alive, access=access, fresh_view=True, replacing=files)
        return Run(ran.exit_code, ran.output, ran.timed_out, ran.start_error)

    def uncut(output: str) -> str:
        saved = [file for file in site.outputs.iterdir() if f"The whole output is in {file} " in output]
        return text_of(saved[0].read_bytes()) if saved else output

    remove_tree(site.private)
    site.prepare()
    try:
        if go_seed:
            site = with_go_cache(site, site.scratch / "go-build", go_seed)
        return with_report(start, site.variables, site.scratch, haste=haste, uncut=uncut)
    finally:
        remove_tree(site.private)


def with_go_cache(site: Site, cache: Path, seed: Path | None = None) -> Site:
    """Returns the site with `cache` for Go's builds. A new one begins as links to `seed`, which commands only read."""
    seeds = (seed.resolve(),) if seed and seed.is_dir() else ()
    if seeds and not cache.exists():
        skipped = shutil.ignore_patterns("*.txt", "fuzz")
        shutil.copytree(seeds[0], cache, symlinks=True, copy_function=os.symlink, ignore=skipped)
    cache.mkdir(parents=True, exist_ok=True)
    # Builds are kept by content, so variants never mix. Go keeps the results of tests by less than they depend on.
    flags = f"{site.variables.get('GOFLAGS', '')} -count=1".strip()
    variables = {**site.variables, "GOCACHE": str(cache), "GOFLAGS": flags}
    return replace(site, caches=(cache.resolve(),), read_only_caches=seeds, variables=variables)
