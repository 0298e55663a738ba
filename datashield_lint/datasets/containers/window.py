"""A bounded view of a stream, which moves on as rows are taken."""

from pathlib import Path
from typing import BinaryIO

from datashield_lint.datasets import limits
from datashield_lint.datasets.errors import DatasetError

CHUNK_BYTES = limits.MIB


class Window:
    def __init__(self, path: Path, file: BinaryIO, start: bytes) -> None:
        self.path, self.file, self.data = path, file, start
        self.ended = False

    def extend(self, used: int = 0, line: int = 1, hint: str = "") -> None:
        """Forget the first `used` bytes and read on. A long row doubles the view each time."""
        rest = self.data[used:]
        room = limits.ROW_BYTES + limits.GAP_BYTES - len(rest)
        if room < 0:
            raise self.error(limits.ROW_TOO_LONG + hint, line)
        more = self.file.read(min(max(CHUNK_BYTES, len(rest)), room + 1))
        self.data, self.ended = rest + more, not more

    def check(self, gap: int, row: int, line: int) -> None:
        if gap > limits.GAP_BYTES:
            raise self.error(limits.GAP_TOO_LONG, line)
        if row > limits.ROW_BYTES:
            raise self.error(limits.ROW_TOO_LONG, line)

    def error(self, message: str, line: int) -> DatasetError:
        return DatasetError.at(self.path, message, line)
