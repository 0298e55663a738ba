"""Turn a raw record into a row."""

from typing import Any

from datashield_lint.datasets import jsontext, masks
from datashield_lint.datasets.containers.tables import parse_cells
from datashield_lint.datasets.errors import BadValue, DatasetError, Problem, field_name
from datashield_lint.datasets.fields import MASK_FIELD, FieldMapping
from datashield_lint.datasets.records import Record
from datashield_lint.datasets.rows import Row
from datashield_lint.datasets.shapes.finding import ShapeReader
from datashield_lint.datasets.turns import FieldPath

_USUAL_FIELDS = FieldMapping()


def parse_value(record: Record, duplicates: list[FieldPath]) -> Any:
    """A record's fields, whatever their shape. Adds the paths of repeated keys to `duplicates`."""
    try:
        text = record.data.decode()
    except UnicodeDecodeError as error:
        raise BadValue(
            f"not UTF-8 (byte 0x{record.data[error.start]:02X}); save the file as UTF-8",
            lines_in=record.data.count(b"\n", 0, error.start),
        ) from None
    if record.layout.container == "csv":
        return parse_cells(text, record.layout, duplicates)
    return jsontext.decode(text, (), duplicates)


def parse_record(record: Record, fields: FieldMapping | None = None) -> Row:
    layout = record.layout
    duplicates: list[FieldPath] = []
    try:
        value = parse_value(record, duplicates)
        if not isinstance(value, dict):
            raise BadValue(f"a row must be an object, but this is {jsontext.kind_of(value)}")
        reader = ShapeReader(value, fields or _USUAL_FIELDS, layout.container == "csv", duplicates)
        turns = reader.turns()
        row = Row(
            layout.path,
            record.index,
            record.line,
            turns,
            value,
            record,
            fields,
            reader.tools(),
            reader.unchecked(),
            tuple(duplicates),
        )
        if value.get(MASK_FIELD):
            masks.load_mask(row)
    except BadValue as error:
        line = record.line and record.line + error.lines_in
        problem = Problem(layout.path, str(error), line, record.index, field_name(error.path))
        raise DatasetError([problem]) from None
    return row
