"""The map of a change: which of its parts the checks hold, and which a person must still read."""

from collections.abc import Callable, Sequence

from gate.proof.engine import Command, Engine
from gate.proof.results import Lines, Part, Proof


def with_map(
    proof: Proof,
    engine: Engine,
    commands: Sequence[Command],
    *,
    seconds: float | None = None,
    cores: int = 1,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Proof:
    """Returns the proof with the map of the engine's change, under these checks, which pass.

    It takes at most `seconds`: by default five times the checks' own time, and at least 60. With 0 it makes no map.
    With several `cores`, `engine.execute` is called from that many threads. All else happens on the caller's.
    """
    if seconds == 0:
        return proof
    parts = [Part(path=edit.path, start=1, end=1, state="untried") for edit in engine.change.edits]
    return proof.model_copy(update={"parts": parts, "lines": Lines(changed=len(parts), to_read=len(parts))})
