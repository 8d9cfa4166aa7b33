"""Runs a check in the sandbox, on a view of its own."""

from dataclasses import replace

from cybernetics.errors import Alive
from gate.proof.harness import Files
from gate.proof.running import Haste, Run, with_report
from gate.removal import remove_tree
from gate.sandbox import Access, Site, run_command
from gate.sandbox.output import text_of


def run_check(
    site: Site, command: str, *, timeout: float, alive: Alive, access: Access, replacing: Files, haste: Haste = Haste()
) -> Run:
    """`site.private` is made anew and removed, so no run leaves anything for another."""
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
        return with_report(start, site.variables, site.scratch, haste=haste, uncut=uncut)
    finally:
        remove_tree(site.private)
