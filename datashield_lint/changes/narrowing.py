"""PATH arguments, matched against names that may no longer be in the working tree."""

import glob
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from datashield_lint.changes.git import GitError, Repository
from datashield_lint.changes.listing import Entry, untracked


@dataclass
class Narrowing:
    """Names are from the repository's root."""

    files: set[str] = field(default_factory=set)  # Named outright.
    folders: list[str] = field(default_factory=list)
    globs: list[Callable[[str], bool]] = field(default_factory=list)

    def admits(self, name: str) -> bool:
        return (
            name in self.files
            or any(folder == "." or name.startswith(f"{folder}/") for folder in self.folders)
            or any(matches(name) for matches in self.globs)
        )

    def ignored(self, repository: Repository) -> list[Entry]:
        """Files that were asked for, but that Git ignores, as under DVC."""
        named = [f":(top,literal){name}" for name in (*self.files, *self.folders) if name != "."]
        # Only where nothing is tracked: beside tracked files, ignored ones are build products.
        unknown = [each for each in named if not repository.fields("ls-files", "--", each)]
        return untracked(repository, "--", *unknown) if unknown else []


def narrow(repository: Repository, paths: Sequence[Path], changed: Collection[str]) -> Narrowing:
    """A path that matches nothing is an error, since a misspelt one would always pass."""
    narrowing = Narrowing(folders=[] if paths else ["."])
    for path in paths:
        name = repository.name_of(path)
        if name is None or _in_nested_repository(repository, name):
            raise GitError(
                f"{path} is not in the repository at {repository.root}; run the check from its "
                "own repository, or without a change option"
            )
        if path.is_dir():
            narrowing.folders.append(name)
        elif path.exists() or name in changed:
            narrowing.files.add(name)
        else:
            from pathspec import GitIgnoreSpec

            matches = GitIgnoreSpec.from_lines([f"/{name}"]).match_file
            on_disk = glob.iglob(str(path), recursive=True)  # noqa: PTH207
            if not any(map(matches, changed)) and not any(on_disk):
                raise GitError(f"{path}: no such file or folder")
            narrowing.globs.append(matches)
    return narrowing


def _in_nested_repository(repository: Repository, name: str) -> bool:
    folders = (Path(name), *Path(name).parents)[:-1]
    return any((repository.root / folder / ".git").exists() for folder in folders)
