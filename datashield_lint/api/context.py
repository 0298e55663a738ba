"""The policy, basis and scorer that one job works with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from datashield_lint.datasets.reading import count_rows, read_rows
from datashield_lint.datasets.rows import Row
from datashield_lint.policy.loading import Policy, load_policy
from datashield_lint.scoring.results import RowScore

if TYPE_CHECKING:
    from datashield_lint.bases.format import Basis
    from datashield_lint.scoring.runner import Runner


@dataclass
class Context:
    """Opens nothing until a row needs it, and keeps models loaded between files."""

    policy: Policy
    basis_name: str | Path
    ray_address: str | None = None
    trust_remote_code: bool = False
    use_cache: bool = True

    @classmethod
    def open(
        cls,
        policy: str | Path | None = None,
        basis: str | Path | None = None,
        *,
        ray_address: str | None = None,
        trust_remote_code: bool = False,
        use_cache: bool = True,
    ) -> "Context":
        loaded = load_policy(policy)
        return cls(loaded, basis or loaded.basis, ray_address, trust_remote_code, use_cache)

    @cached_property
    def basis(self) -> "Basis":
        from datashield_lint.bases.format import load_basis

        return load_basis(self.basis_name, trust_remote_code=self.trust_remote_code)

    @cached_property
    def runner(self) -> "Runner":
        from datashield_lint.scoring.runner import Runner

        return Runner(self.basis, self.policy.cascade, self.ray_address, self.use_cache)

    def rows(self, path: Path) -> Iterator[Row]:
        return read_rows(path, self.policy.for_path(path).fields)

    def count(self, path: Path) -> int:
        """Read the whole file, so that bad rows are reported before any model loads."""
        return count_rows(path, self.policy.for_path(path).fields)

    def gate(
        self, rows: Iterable[Row], threshold: float, total: int | None = None
    ) -> Iterator[tuple[Row, RowScore]]:
        """Stream the rows back in order, with the gate's scores. `total` sizes the progress bar."""
        return self.runner.gate(rows, threshold, total)
