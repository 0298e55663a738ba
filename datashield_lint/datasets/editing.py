"""Replace spans of a row's text, and leave every other byte as it was."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from datashield_lint.datasets.errors import DatasetError, Problem
from datashield_lint.datasets.fields import MASK_FIELD
from datashield_lint.datasets.locating import Locator
from datashield_lint.datasets.masks import with_mask
from datashield_lint.datasets.parsing import parse_record
from datashield_lint.datasets.rows import MaskSpan, Row
from datashield_lint.datasets.turns import Span, Turn


class Edit(NamedTuple):
    turn: int
    start: int
    end: int
    text: str


class EditError(DatasetError):
    """The row cannot hold these edits. It is otherwise sound."""


def editable_spans(turn: Turn) -> list[Span]:
    """An edit must lie within one of these: a text part, or a string among a tool's arguments.

    A turn with `train_detail` has none, as an edit would move the text from under its offsets.
    """
    return [(o.start, o.end) for o in turn.origins if o.editable and not o.copy]


def edit_row(row: Row, edits: Iterable[tuple[int, int, int, str]]) -> Row:
    """The row with each (turn, start, end) replaced by a text. Give it to a writer to save it."""
    ordered = sorted(Edit(*edit) for edit in edits)
    if any(a.turn == b.turn and a.end > b.start for a, b in pairwise(ordered)):
        raise _refusal(row, "two edits overlap")
    changes = []
    texts = [turn.text for turn in row.turns]
    for turn, start, end, text in reversed(ordered):
        origins = [o for o in row.turns[turn].origins if o.start <= start <= end <= o.end]
        if not origins or not all(origin.editable for origin in origins):
            raise _refusal(row, f"span {start}:{end} of turn {turn} is not within one string")
        changes += [row.locator.change(origin, (start, end), text) for origin in origins]
        texts[turn] = texts[turn][:start] + text + texts[turn][end:]

    try:
        source = row.locator.changed(reversed(changes))
    except UnicodeEncodeError:
        raise _refusal(row, "the new text holds a lone surrogate") from None
    if row.mask is not None:
        source = Locator(source).with_field(MASK_FIELD, "")
    try:
        edited = parse_record(source, row.fields)
    except DatasetError as error:
        raise EditError(error.problems) from None
    # New text may hold a transcript's marker, or empty a part.
    if [turn.text for turn in edited.turns] != texts:
        raise _refusal(row, "the edit would change how the row divides into turns")
    if row.mask is None:
        return edited
    return with_mask(edited, [_moved(span, ordered) for span in row.mask])


def _moved(span: MaskSpan, edits: list[Edit]) -> MaskSpan:
    """The span after the edits. It takes in any new text that it touched."""
    start, end = span.start, span.end
    for edit in reversed(edits):
        if edit.turn == span.turn and edit.start < end:
            growth = len(edit.text) - (edit.end - edit.start)
            start = start + growth if edit.end <= start else min(start, edit.start)
            end = max(end, edit.end) + growth
    return MaskSpan(span.turn, start, end)


def _refusal(row: Row, message: str) -> EditError:
    return EditError([Problem(row.path, message, row.line, row.index)])
