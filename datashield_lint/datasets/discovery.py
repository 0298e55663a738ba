"""Find the dataset files among paths, folders and globs."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from datashield_lint.datasets.containers.opening import has_dataset_name
from datashield_lint.datasets.errors import DatasetError, Problem
from datashield_lint.datasets.fields import FieldMapping
from datashield_lint.datasets.recognising import is_dataset

__all__ = ["Discovery", "Skipped", "discover", "has_dataset_name", "is_dataset"]

_TOOL_FOLDERS = {"node_modules", "__pycache__", "site-packages"}


class Skipped(NamedTuple):
    path: Path
    reason: str = "not a dataset"


@dataclass
class Discovery:
    files: list[Path] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def discover(
    paths: Iterable[Path | str],
    *,
    declared: Callable[[Path], bool] = lambda path: False,
    fields_for: Callable[[Path], FieldMapping | None] = lambda path: None,
    sift_named: bool = False,
) -> Discovery:
    """Each dataset file once: in the order given, and sorted within a folder or glob.

    A file is never skipped if the policy has `declared` it a dataset. Nor is one that is named
    outright, unless `sift_named`: a hook is handed every file of a commit.
    """
    candidates: dict[Path, tuple[Path, bool]] = {}
    missing = []
    for given in map(Path, paths):
        named = given.exists() and not given.is_dir()
        matches = [given] if given.exists() else _matches(given)
        if not matches:
            missing.append(Problem(given, "no such file or folder"))
        for match in matches:
            for path in _walk(match) if match.is_dir() else [match]:
                certain = (named and not sift_named) or declared(path)
                if certain or has_dataset_name(path):
                    key = Path(os.path.realpath(path))
                    first, was_certain = candidates.get(key, (path, False))
                    candidates[key] = first, certain or was_certain
    if missing:
        raise DatasetError(missing)

    found = Discovery()
    for path, certain in candidates.values():
        if certain or is_dataset(path, fields_for(path)):
            found.files.append(path)
        else:
            found.skipped.append(Skipped(path))
    return found


def _matches(pattern: Path) -> list[Path]:
    # Path.glob takes no absolute pattern.
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def _walk(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DatasetError.at(Path(error.filename), f"cannot be read: {error.strerror}")

    visited = set()
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in files:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f not in _TOOL_FOLDERS)
        # "._name" is the metadata that macOS leaves beside a file.
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("._"))
