"""Finds the captures among the files, folders and pipes that a user names."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from extractors.captures.inputs import STANDARD_INPUT, Input
from extractors.engines.native import start_of
from extractors.errors import ExtractionError


def find_inputs(paths: Iterable[str | PathLike[str]]) -> tuple[list[Input], list[Path]]:
    """Return the captures in the order of their first frames, with pipes last; and what was passed over."""
    found: dict[object, Input] = {}
    passed_over: list[Path] = []
    for path in map(Path, paths):
        if path == STANDARD_INPUT:
            found[path] = Input(path)
        elif not path.exists():
            raise ExtractionError(f"{path} does not exist")
        elif path.is_dir():
            found |= _in_folder(path, passed_over)
        elif path.is_file() and not path.stat().st_size:  # A ring's newest file is empty at first.
            passed_over.append(path)
        else:
            found[_identity(path)] = Input(path, start_of(path) if path.is_file() else 0)
    if passed_over and not found:
        raise ExtractionError(f"{passed_over[0]} is empty")
    inputs = sorted(found.values(), key=lambda each: (not each.is_file, each.start_us, _natural(each.path)))
    return inputs, passed_over


def _in_folder(folder: Path, passed_over: list[Path]) -> dict[object, Input]:
    found: dict[object, Input] = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*")), key=str):
        try:
            found[_identity(path)] = Input(path, start_of(path))
        except ExtractionError:
            passed_over.append(path)
    if not found:
        raise ExtractionError(f"{folder} holds no pcap or pcapng capture that can be read")
    return found


def _identity(path: Path) -> tuple[int, int]:
    """The same under each of a file's names."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _natural(path: Path) -> list[str]:
    """Sort trace2 before trace10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
