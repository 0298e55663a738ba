"""The cheap layer: a row's bytes and place, before any parsing."""

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

Container = Literal["jsonl", "json", "csv", "parquet"]


@dataclass(frozen=True, slots=True)
class Layout:
    """What the records of a file share."""

    path: Path
    container: Container  # By content: "json" is an array, and "csv" has any delimiter.
    head: bytes = b""  # All before the rows: a byte-order mark, a header, an opening bracket.
    columns: tuple[str, ...] = ()
    delimiter: str = ","


class Record(NamedTuple):
    layout: Layout
    index: int  # type: ignore[assignment]
    line: int | None  # From 1. None in Parquet.
    column: int  # Where `data` starts, in code points from 1.
    data: bytes  # With no line ending. A Parquet row is spelt as JSON.
    before: bytes = b""  # All between the previous record, or the head, and this one.

    @property
    def key(self) -> bytes:
        """Records with equal keys hold equal rows, under one field mapping."""
        if self.layout.container == "csv":
            return self.layout.head + b"\n" + self.data
        return self.data


# Yields a file's records, and returns the bytes after the last.
Scan = Generator[Record, None, bytes]
