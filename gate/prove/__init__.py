"""`cybernetics prove`: the proof engine on a person's own repository, with no server. See docs/starting/prove.md."""
