"""Tell a dataset from other JSON and CSV. In doubt it is one, and reading it says what is wrong."""

import re
from pathlib import Path
from typing import Any, BinaryIO

from datashield_lint.datasets.containers.opening import container_named, open_dataset
from datashield_lint.datasets.errors import BadValue, DatasetError
from datashield_lint.datasets.fields import FieldMapping, sort_keys
from datashield_lint.datasets.parsing import parse_record, parse_value
from datashield_lint.datasets.records import Record

_REPLIES = {"messages", "response", "chosen", "text"}
_REQUESTS = {"prompt", "input", "rejected"}
_DATASET_KEY = re.compile(
    rb"""["'](?:(?:messages|conversations|contents)["']\s*:\s*\[|"""
    rb"""(?:instruction|completion|chosen|response|answer|text)["']\s*:\s*["'\[])""",
    re.IGNORECASE,
)
# Four words, or a phrase in a script that has no spaces.
_PROSE = re.compile(r"(?:[^\W\d_]\W? \S*?){3}[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{6}")
_SAMPLE_CHARACTERS = 2000


def is_dataset(
    path: Path, fields: FieldMapping | None = None, *, content: Path | BinaryIO | None = None
) -> bool:
    """False only once the whole file was seen to hold no rows of text.

    `content` is another file, or a stream, to read under the path's name.
    """
    fields = fields or FieldMapping()
    settings_like = False
    try:
        with open_dataset(path, content) as (layout, scan):
            # Settings are one object. Rows stand in a list or a table, or one to a line.
            settings_like = layout.container == "jsonl" and container_named(path) == "json"
            broken = False
            for record in scan:
                try:
                    value = parse_value(record, [])
                except BadValue:
                    if not settings_like or _DATASET_KEY.search(record.data):
                        return True
                    broken = True  # JSON with comments, such as tsconfig.json.
                    continue
                if settings_like and (broken or record.index == 0):
                    if _is_row(record, value, fields) or _holds_rows(value, fields):
                        return True
                elif _may_be_row(value, fields):
                    return True
    except DatasetError:
        return not settings_like or _names_dataset_keys(path if content is None else content)
    return False


def _names_dataset_keys(stored: Path | BinaryIO) -> bool:
    """For an object that could not be scanned: a tokenizer's is past the limit on a row."""
    if not isinstance(stored, Path):
        return not stored.seekable() or _search(stored)
    with stored.open("rb") as file:
        return _search(file)


def _search(file: BinaryIO) -> bool:
    file.seek(0)
    overlap = b""
    while chunk := file.read(1 << 20):
        if _DATASET_KEY.search(overlap + chunk) or (not overlap and chunk[:2] == b"\x1f\x8b"):
            return True
        overlap = chunk[-100:]
    return False


def _is_row(record: Record, value: Any, fields: FieldMapping) -> bool:
    try:
        parse_record(record, fields)
    except DatasetError:
        return _has_row_keys(value, fields)
    return True


def _has_row_keys(value: Any, fields: FieldMapping) -> bool:
    if not isinstance(value, dict):
        return False
    kinds = sort_keys(tuple(value), fields)
    chat = any(isinstance(value[key], list) and value[key] for key in kinds.get("messages", ()))
    return chat or bool(_REPLIES & kinds.keys() and _REQUESTS & kinds.keys() - {"input"})


def _holds_rows(value: Any, fields: FieldMapping) -> bool:
    """Rows one level down, in lists or under their ids."""
    for child in value.values() if isinstance(value, dict) else ():
        if isinstance(child, list):
            rows = [row for row in child if isinstance(row, dict)]
            if any(
                _REPLIES & sort_keys(tuple(row), fields).keys() and _has_prose(row) for row in rows
            ):
                return True
        elif _has_row_keys(child, fields) and _has_prose(child):
            return True
    return False


def _may_be_row(value: Any, fields: FieldMapping) -> bool:
    if isinstance(value, dict):
        kinds = sort_keys(tuple(value), fields).keys()
        if (_REPLIES | {"prompt"}) & kinds or "input_ids" in value:
            return True
    return _has_prose(value)


def _has_prose(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PROSE.search(value, 0, _SAMPLE_CHARACTERS))
