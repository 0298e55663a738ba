"""Git LFS pointers, and the files that they stand for."""

import hashlib
import re
from pathlib import Path

from datashield_lint.changes.git import GitError, Repository

_MAX_POINTER_BYTES = 1023
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\r?\n"
)
# The user's environment or the repository's .lfsconfig may tell LFS to leave pointers alone.
_FETCH_ANYTHING = ("-c", "lfs.fetchexclude=", "-c", "lfs.fetchinclude=")


def pointed_hash(file: Path) -> str | None:
    """The SHA-256 that the file names, if it is a pointer."""
    if file.stat().st_size > _MAX_POINTER_BYTES:
        return None
    match = _POINTER.match(file.read_bytes())
    return match[1].decode() if match else None


def resolve_pointer(repository: Repository, name: str, pointer: Path, target: Path) -> None:
    """Write the real content, from the local store or the server. `target` may be `pointer`."""
    expected, feed = pointed_hash(pointer), pointer.read_bytes()
    with target.open("w+b") as file:
        try:
            repository.run(
                *_FETCH_ANYTHING,
                *("lfs", "smudge", "--", name),
                feed=feed,
                output=file,
                variables={"GIT_LFS_SKIP_SMUDGE": "0"},
            )
        except GitError as error:
            raise GitError(
                f"{name}: Git LFS cannot supply this file. Install git-lfs and run "
                f"`git lfs fetch`. {error}"
            ) from None
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != expected:
            raise GitError(
                f"{name}: what Git LFS supplied does not match the pointer's hash {expected}. "
                "Run `git lfs fsck`, then `git lfs fetch`"
            )
