"""The dataset files that a change touches, and their new or changed rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from datashield_lint.datasets.fields import FieldMapping
from datashield_lint.datasets.rows import Row


@dataclass(frozen=True)
class Staged:
    """The index, against HEAD and any commits being merged."""


@dataclass(frozen=True)
class Since:
    """The working tree, against the commit where HEAD left `ref`."""

    ref: str


Mode = Staged | Since


@dataclass(frozen=True)
class ChangedFile:
    """A dataset file that was added or modified. `count` may be 0."""

    path: Path  # As the user would type it in the current folder. Also each Row's `path`.
    source: Path  # A file with the bytes under check, which under Staged are not those at `path`.
    count: int  # How many rows `rows()` yields.

    def rows(self) -> Iterator[Row]:
        """The new or changed rows in file order, with their index and line in the whole file."""
        raise NotImplementedError


@contextmanager
def select_changes(
    mode: Mode,
    paths: Sequence[Path] = (),
    *,
    includes: Callable[[Path], bool],
    fields_for: Callable[[Path], FieldMapping | None],
) -> Iterator[list[ChangedFile]]:
    """Yield the changed dataset files, which can be read until the block ends.

    `paths` (files, folders or globs) narrow the result; without them it covers the repository.
    `includes` says whether the policy covers a path, which need not exist any more. A file that
    `paths` names outright is checked regardless. Bad new rows raise DatasetError on entry.
    The list is empty if no dataset changed.
    """
    raise NotImplementedError
