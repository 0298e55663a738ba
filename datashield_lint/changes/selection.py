"""The dataset files that a change touches, and their new or changed rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from datashield_lint.changes.blobs import Blobs, open_blobs
from datashield_lint.changes.comparison import Version, new_rows
from datashield_lint.changes.git import GitError, Repository
from datashield_lint.changes.listing import Difference, Entry, Mode, Since, Staged, differences
from datashield_lint.changes.narrowing import Narrowing, narrow
from datashield_lint.datasets.containers.opening import container_named
from datashield_lint.datasets.discovery import has_dataset_name, is_dataset
from datashield_lint.datasets.errors import DatasetError
from datashield_lint.datasets.fields import FieldMapping
from datashield_lint.datasets.reading import count_rows, rows_from_records
from datashield_lint.datasets.records import Record
from datashield_lint.datasets.rows import Row

__all__ = ["ChangedFile", "Mode", "Since", "Staged", "select_changes"]

_FEW_ROWS = 100


@dataclass(frozen=True)
class ChangedFile:
    """A dataset file that was added or modified. `count` may be 0."""

    path: Path  # As the user would type it in the current folder. Also each Row's `path`.
    source: Path  # A file with the bytes under check, which under Staged are not those at `path`.
    count: int  # How many rows `rows()` yields.
    fields: FieldMapping | None
    records: Callable[[], Iterable[Record]]

    def rows(self) -> Iterator[Row]:
        """The new or changed rows in file order, with their index and line in the whole file."""
        return rows_from_records(self.records(), self.fields)


@contextmanager
def select_changes(
    mode: Mode,
    paths: Sequence[Path] = (),
    *,
    includes: Callable[[Path], bool],
    fields_for: Callable[[Path], FieldMapping | None],
    declared: Callable[[Path], bool],
    settings_for: Callable[[Path], object],
    on_skip: Callable[[Path], None] = lambda path: None,
) -> Iterator[list[ChangedFile]]:
    """Yield the changed dataset files, which can be read until the block ends.

    `paths` (files, folders or globs) narrow the result; without them it covers the repository.
    `includes` says whether the policy covers a path, which need not exist any more. A file that
    `paths` names outright is checked regardless. One that is neither named nor `declared` must
    have a dataset's name and content; if it has only the name, it goes to `on_skip`.
    A row moves for free only between covered paths whose `settings_for` are equal. From a policy,
    pass `declared=policy.names_dataset` and `settings_for=policy.for_path`.
    Bad new rows raise DatasetError on entry. The list is empty if no dataset changed.
    """
    repository = Repository.around_cwd()
    first, *merged = differences(repository, mode)
    narrowing = narrow(repository, paths, {each.name for each in (*first.before, *first.after)})
    if isinstance(mode, Since):
        first.after.extend(set(narrowing.ignored(repository)) - set(first.after))
    with open_blobs(repository) as blobs:
        selector = _Selector(
            blobs, narrowing, includes, fields_for, declared, settings_for, on_skip
        )
        yield selector.select(first, merged)


@dataclass
class _Selector:
    blobs: Blobs
    narrowing: Narrowing
    includes: Callable[[Path], bool]
    fields_for: Callable[[Path], FieldMapping | None]
    declared: Callable[[Path], bool]
    settings_for: Callable[[Path], object]
    on_skip: Callable[[Path], None]
    _sifted: dict[Entry, bool] = field(default_factory=dict)

    def select(self, first: Difference, merged: Sequence[Difference]) -> list[ChangedFile]:
        new = self._new_rows(first)
        for other in map(self._new_rows, merged):  # In a merge, new means in no parent.
            new = {entry: _both(new[entry], other[entry]) for entry in new if entry in other}
        files, errors = [], []
        for entry in sorted(new, key=lambda entry: entry.name):
            if not self._holds_rows(entry):
                self.on_skip(self._path(entry.name))
                continue
            try:
                files.append(self._validated(entry, new[entry]))
            except DatasetError as error:
                errors.append(error)
        if errors:
            raise DatasetError.combined(errors)
        return files

    def _new_rows(self, difference: Difference) -> dict[Entry, set[int] | None]:
        new: dict[Entry, set[int] | None] = {}
        for before, after in self._comparable(difference):
            before, after = self._without_renames(before, after)
            new |= dict.fromkeys(after)
            after = [entry for entry in after if before and self._holds_rows(entry)]
            before = [entry for entry in before if after and self._held_rows(entry)]
            if before:
                found = new_rows([*map(self._version, before)], [*map(self._version, after)])
                new |= {entry: found[self._path(entry.name)] for entry in after}
        return new

    def _comparable(self, difference: Difference) -> list[tuple[list[Entry], list[Entry]]]:
        """The covered files, in groups that are checked alike."""
        kinds: list[object] = []
        groups: dict[int, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
        for side, entries in enumerate((difference.before, difference.after)):
            for entry in entries:
                if self._covers(entry.name) and not self._is_alias(entry):
                    if (kind := self._kind(entry.name)) not in kinds:
                        kinds.append(kind)
                    groups[kinds.index(kind)][side].append(entry)
        return list(groups.values())

    def _without_renames(
        self, before: list[Entry], after: list[Entry]
    ) -> tuple[list[Entry], list[Entry]]:
        """Pairs that are the same bytes, read the same way, need not even be fetched."""

        def key(entry: Entry) -> object:
            path = Path(entry.name)
            return entry.blob, path.suffix, container_named(path), self._is_certain(entry.name)

        names = {entry.name for entry in after}
        edited = [entry for entry in before if entry.name in names]
        gone: dict[object, list[Entry]] = defaultdict(list)
        for entry in before:
            if entry.name not in names:
                gone[key(entry)].append(entry)
        added = []
        for entry in after:
            if same := gone.get(key(entry)):
                same.pop()
            else:
                added.append(entry)
        return edited + [entry for entries in gone.values() for entry in entries], added

    def _kind(self, name: str) -> object:
        # A full check does not enter hidden folders, so rows from there may never have been read.
        hidden = any(folder.startswith(".") for folder in name.split("/")[:-1])
        return hidden, self.settings_for(self._path(name))

    def _covers(self, name: str) -> bool:
        if name in self.narrowing.files:
            return True
        path = self._path(name)
        likely = has_dataset_name(path) and not path.name.startswith("._")
        return (
            (likely or self.declared(path)) and self.narrowing.admits(name) and self.includes(path)
        )

    def _is_alias(self, entry: Entry) -> bool:
        """A link to a file that is checked under its own name."""
        if entry.target is None or not self._covers(entry.target):
            return False
        return self._kind(entry.target) == self._kind(entry.name)

    def _is_certain(self, name: str) -> bool:
        return name in self.narrowing.files or self.declared(self._path(name))

    def _holds_rows(self, entry: Entry) -> bool:
        if entry not in self._sifted:
            path = self._path(entry.name)
            self._sifted[entry] = self._is_certain(entry.name) or is_dataset(
                path, self.fields_for(path), content=self.blobs.file(entry)
            )
        return self._sifted[entry]

    def _held_rows(self, entry: Entry) -> bool:
        try:
            return self._holds_rows(entry)
        except GitError:
            return True  # The comparison reports it, and goes on without it.

    def _version(self, entry: Entry) -> Version:
        path = self._path(entry.name)
        return Version(path, self.fields_for(path), partial(self.blobs.file, entry))

    def _validated(self, entry: Entry, indices: set[int] | None) -> ChangedFile:
        version, source = self._version(entry), self.blobs.file(entry)
        path, fields = version.path, version.fields
        if indices is None:
            count = count_rows(path, fields, content=source)
            return ChangedFile(path, source, count, fields, version.records)
        records: Callable[[], Iterable[Record]] = partial(version.records, indices)
        if len(indices) <= _FEW_ROWS:  # Held, to spare a large file another pass.
            records = list(records()).copy
        count = sum(1 for _ in rows_from_records(records(), fields))
        return ChangedFile(path, source, count, fields, records)

    def _path(self, name: str) -> Path:
        return self.blobs.repository.shown(name)


def _both(one: set[int] | None, other: set[int] | None) -> set[int] | None:
    return other if one is None else one if other is None else one & other
