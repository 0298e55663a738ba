"""Which files differ between two states of a repository. Rows are not read here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from datashield_lint.changes.git import GitError, Repository
from datashield_lint.progress import note

_REGULAR = "100"
_LINK = "120000"
_RAW_DIFF = ("--raw", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules")


@dataclass(frozen=True)
class Staged:
    """The index, against HEAD and any commits being merged."""


@dataclass(frozen=True)
class Since:
    """The working tree, or else the commit `until`, against the commit where it left `ref`.

    Without a `ref`, every row is new.
    """

    ref: str | None
    until: str | None = None


Mode = Staged | Since


@dataclass(frozen=True)
class Entry:
    """One version of a file."""

    name: str  # From the root.
    blob: str | None  # None if it is read from the working tree.
    target: str | None = None  # If it is a link to a tracked file.


@dataclass(frozen=True)
class Difference:
    """The changed files as they were, and as they are. A rename is a deletion and an addition."""

    before: list[Entry]
    after: list[Entry]


def differences(repository: Repository, mode: Mode) -> list[Difference]:
    """One for each parent: a merge has several."""
    if isinstance(mode, Staged):
        head = repository.commit("HEAD") or repository.empty_tree()
        parents = [head, *repository.merge_heads()]
        return [_difference(repository, "--cached", parent) for parent in parents]
    if mode.until:
        tip = _commit(repository, mode.until)
        return [_difference(repository, _fork_point(repository, mode.ref, tip), tip)]
    base = _fork_point(repository, mode.ref, "HEAD")
    return [_difference(repository, base, working_tree=True)]


def _commit(repository: Repository, ref: str) -> str:
    if commit := repository.commit(ref):
        return commit
    hint = "; this clone is shallow, so fetch it first" if repository.is_shallow() else ""
    raise GitError(f"{ref!r} is not a commit in this repository{hint}")


def _fork_point(repository: Repository, ref: str | None, tip: str) -> str:
    if ref is None:
        return repository.empty_tree()
    commit = _commit(repository, ref)
    # A shallow clone may not reach the fork. Rows that `ref` itself holds are not new either.
    return repository.answer("merge-base", commit, tip) or commit


def _difference(repository: Repository, *states: str, working_tree: bool = False) -> Difference:
    before, after = [], {}
    fields = repository.fields("diff", *_RAW_DIFF, *states, "--")
    for header, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, status = header.removeprefix(":").split()
        if status == "U":
            raise GitError(f"{name} has a merge conflict; resolve it and run `git add`")
        if old_mode.startswith(_REGULAR):
            before.append(Entry(name, old_blob))
        if new_mode.startswith(_REGULAR):
            after[name] = Entry(name, None if working_tree else new_blob)
        elif new_mode == _LINK:
            after[name] = Entry(name, None)
        if name.endswith(".dvc") and name in after:
            note(f"{name!r} changed. Its data is not in Git: check it without a change option.")
    if working_tree:
        after |= {each.name: each for each in untracked(repository, "--exclude-standard", "-x.*/")}
    for link, target in _links(repository) if after else ():
        if changed := after.get(target) or after.get(link):
            after[link] = Entry(link, changed.blob, target)
    return Difference(before, [after[name] for name in sorted(after)])


def untracked(repository: Repository, *options: str) -> list[Entry]:
    names = repository.fields("ls-files", "--others", *options)
    return [Entry(name, None) for name in names if not name.endswith("/")]  # Not other clones.


def _links(repository: Repository) -> Iterator[tuple[str, str]]:
    """Each link to a tracked file, and that file. A dataset changes when its target does."""
    lines = repository.fields("ls-files", "--stage")
    tracked = {line.partition("\t")[2]: line.startswith(_LINK) for line in lines}
    for name in filter(tracked.get, tracked):
        target = repository.name_of(Path(os.path.realpath(repository.root / name)))
        if target in tracked:
            yield name, target
