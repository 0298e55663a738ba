"""Open a dataset file and choose its scanner."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from datashield_lint.datasets import limits
from datashield_lint.datasets.containers.json_files import scan_json
from datashield_lint.datasets.containers.tables import scan_table
from datashield_lint.datasets.containers.window import Window
from datashield_lint.datasets.errors import DatasetError
from datashield_lint.datasets.records import Layout, Scan

_CONTAINERS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
}
_OTHER_COMPRESSION = (".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip")
_READABLE = "JSON Lines, JSON, CSV, TSV or Parquet, or a gzip of the text ones"
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def container_named(path: Path) -> str | None:
    return _CONTAINERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def has_dataset_name(path: Path) -> bool:
    """Whether a file may hold rows. That takes in formats that we refuse, so that none slips by."""
    if path.suffix.lower() in _OTHER_COMPRESSION:
        path = path.with_suffix("")
    return container_named(path) is not None or path.suffix.lower() == ".arrow"


@contextmanager
def open_dataset(path: Path, content: Path | BinaryIO | None) -> Iterator[tuple[Layout, Scan]]:
    with ExitStack() as stack:
        with _reading(path):
            stored = path if content is None else content
            file = stack.enter_context(stored.open("rb")) if isinstance(stored, Path) else stored
            layout, scan = _choose_scanner(path, file)
        yield layout, _guarded(path, scan)


def _choose_scanner(path: Path, file: BinaryIO) -> tuple[Layout, Scan]:
    start = file.read(64)
    named = container_named(path)
    if start.startswith(b"version https://git-lfs"):
        raise DatasetError.at(
            path, "this is a Git LFS pointer, not the data; run `git lfs install && git lfs pull`"
        )
    if named == "parquet" or (named is None and start.startswith(b"PAR1")):
        from datashield_lint.datasets.containers.parquet import scan_parquet

        return scan_parquet(path, file)
    if start.startswith(b"\x1f\x8b"):
        window = Window(path, _unpacked(path, start, file), b"")
    else:
        window = Window(path, file, start)
    window.extend()
    start = window.data[:64]
    if named is None and not window.data.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(
        (b"{", b"[")
    ):
        raise DatasetError.at(path, f"this format is not read; save the rows as {_READABLE}")
    if start.startswith(_WIDE_MARKS) or b"\0" in start[:2]:
        raise DatasetError.at(path, "the file is UTF-16 or UTF-32; save it as UTF-8")
    if start.startswith((b"PK\3\4", b"PAR1")):
        kind = "Parquet" if start.startswith(b"PAR1") else "a ZIP archive or an Excel workbook"
        raise DatasetError.at(path, f"the file is {kind}, which its name does not say")
    if named in ("csv", "tsv"):
        return scan_table(window, "\t" if named == "tsv" else ",")
    return scan_json(window)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DatasetError.at(path, f"the gzip data is damaged or cut short: {error}") from error
    except OSError as error:
        raise DatasetError.at(path, f"cannot be read: {error.strerror or error}") from error


def _guarded(path: Path, scan: Scan) -> Scan:
    with _reading(path):
        return (yield from scan)


class _Counted:
    """A stream whose start was already read."""

    def __init__(self, start: bytes, file: BinaryIO) -> None:
        self.start, self.file, self.count = start, file, 0

    def read(self, size: int) -> bytes:
        data, self.start = self.start[:size], self.start[size:]
        data += self.file.read(size - len(data))
        self.count += len(data)
        return data


class _Unpacked(io.RawIOBase):
    def __init__(self, path: Path, packed: Any) -> None:
        self.path, self.packed, self.count = path, packed, 0
        self.file = gzip.GzipFile(fileobj=packed, mode="rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self.file.readinto(buffer)
        self.count += size
        if self.count >= max(limits.ROW_BYTES, limits.GZIP_EXPANSION * self.packed.count):
            raise DatasetError.at(
                self.path,
                f"it unpacks to more than the limit of {limits.GZIP_EXPANSION} times its size; "
                "if that is right, unpack it first",
            )
        return size


def _unpacked(path: Path, start: bytes, file: BinaryIO) -> BinaryIO:
    # Reading this far ahead refuses a bomb before any of its rows is parsed.
    return io.BufferedReader(_Unpacked(path, _Counted(start, file)), limits.ROW_BYTES)
