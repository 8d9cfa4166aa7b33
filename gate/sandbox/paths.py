"""Comparing paths, always by whole components."""

import os
from collections.abc import Iterable
from pathlib import Path

AnyPath = str | Path


def within(path: AnyPath, *folders: AnyPath) -> bool:
    """Whether `path` is one of `folders` or lies under one. All are absolute and normalised."""
    text = f"{path}/"
    return any(text.startswith(f"{folder}".rstrip("/") + "/") for folder in folders)


def below(folder: AnyPath, paths: Iterable[Path]) -> list[Path]:
    """Those of `paths` that lie strictly under `folder`."""
    return [path for path in paths if within(path, folder) and str(path) != str(folder)]


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


def real(path: AnyPath) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))
