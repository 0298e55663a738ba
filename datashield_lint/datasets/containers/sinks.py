"""Put records back into a file."""

import re
from typing import BinaryIO, Protocol

from datashield_lint.datasets.fields import MASK_FIELD
from datashield_lint.datasets.records import Container, Layout, Record

_LINE_BREAK = re.compile(rb"[\r\n][ \t\r\n]*")


class Sink(Protocol):
    def write(self, original: Record, record: Record) -> None:
        """Write `record` in the place of `original`. Calls come in file order."""

    def finish(self, tail: bytes) -> None:
        """End the file, given what followed the source's last row."""


class TextSink:
    """With every row kept, the output is the source, byte for byte."""

    def __init__(
        self, file: BinaryIO, layout: Layout, converted: Container | None, masked: bool
    ) -> None:
        self.file, self.converting = file, converted is not None
        self.container = container = converted or layout.container
        self.empty = True
        head = layout.head
        if self.converting:
            head = b"[" if container == "json" else b""
        elif masked and container == "csv" and MASK_FIELD not in layout.columns:
            head += (layout.delimiter + MASK_FIELD).encode()
        file.write(head)

    def write(self, original: Record, record: Record) -> None:
        before, data = original.before, record.data
        if self.converting and self.container == "json":
            before = b",\n"
        elif self.converting:
            before, data = b"\n", _LINE_BREAK.sub(b"", data)
        if self.empty and self.container == "json":
            before = before.replace(b",", b"")
        elif self.empty and self.container == "jsonl" and (original.index or self.converting):
            before = b""
        self.file.write(before + data)
        self.empty = False

    def finish(self, tail: bytes) -> None:
        if self.converting:
            tail = b"\n]\n" if self.container == "json" else b"\n"
        if not (self.empty and self.container == "jsonl"):
            self.file.write(tail)
