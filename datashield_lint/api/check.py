"""The gate: rows in, findings and a verdict out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from datashield_lint.api.context import Context
from datashield_lint.changes.selection import Mode
from datashield_lint.datasets.rows import Row
from datashield_lint.policy.results import CheckResult, SkippedFile


class Selected(Protocol):
    """Some or all of one file's rows, already found readable. ChangedFile is one."""

    @property
    def path(self) -> Path: ...
    @property
    def source(self) -> Path: ...
    @property
    def count(self) -> int: ...
    def rows(self) -> Iterator[Row]: ...


def check_paths(
    context: Context,
    paths: Sequence[Path] = (),
    mode: Mode | None = None,
    *,
    masked_dir: Path | None = None,
    keep_text: bool = False,
) -> CheckResult:
    """Check files, folders and globs: every row, or those that changed under `mode`.

    `keep_text` keeps the riskiest rows in the result, as the HTML report needs.
    """
    raise NotImplementedError


def check_selected(
    context: Context,
    files: Sequence[Selected],
    skipped: Sequence[SkippedFile] = (),
    *,
    changed_only: bool = False,
    masked_dir: Path | None = None,
    keep_text: bool = False,
) -> CheckResult:
    """One verdict on rows that the caller has chosen. With no rows, it passes."""
    raise NotImplementedError
