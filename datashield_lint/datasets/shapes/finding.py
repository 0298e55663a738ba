"""Find every conversation in a row. A row that fits several shapes is read in all of them."""

import re
from collections import Counter
from typing import Any

from datashield_lint.datasets import jsontext
from datashield_lint.datasets.errors import BadValue, field_name
from datashield_lint.datasets.fields import FieldMapping, plain_key, sort_keys
from datashield_lint.datasets.jsontext import kind_of
from datashield_lint.datasets.shapes.messages import is_message, plain_turn, read_message
from datashield_lint.datasets.shapes.pairs import (
    as_completion,
    is_transcript,
    joined_pair,
    read_transcript,
)
from datashield_lint.datasets.shapes.parts import TurnBuilder
from datashield_lint.datasets.turns import FieldPath, Role, Step, Turn

Field = tuple[Any, FieldPath]

_MESSAGES_IN_A_CELL = re.compile(
    r'\s*(?:\{\s*"messages"\s*:\s*)?\[?\s*\{\s*"(?:role|from|content)"'
)
# Beside a request, these name a person and hold no part of it.
_SPEAKERS = ("user", "human")


class ShapeReader:
    def __init__(
        self, row: dict[str, Any], fields: FieldMapping, table: bool, duplicates: list[FieldPath]
    ) -> None:
        self.row, self.fields, self.table, self.duplicates = row, fields, table, duplicates
        self.keys = sort_keys(tuple(row), fields)
        self.media: list[str] = []
        self.conversations: list[list[Turn]] = []
        self.asked = False
        self.found: dict[str, list[Field]] = {}
        for kind, keys in self.keys.items():
            if filled := [(row[key], (key,)) for key in keys if row[key] not in (None, "", [])]:
                self.found[kind] = filled  # type: ignore[assignment]
        if table:
            self._decode_cells()

    def turns(self) -> list[Turn]:
        found, conversations = self.found, self.conversations
        for field in found.get("messages", ()):
            conversations.append(self._chat(*field))
        # With no request, a reply beside `text` is more likely its class, so it comes last.
        text_first = "text" in found and not {"messages", "prompt", "input"} & found.keys()
        if "response" in found and not text_first:
            self._add_replies()
        if "label" in found and conversations and "chosen" not in found and self._labelled_false():
            for turn in conversations[0]:
                turn.trained, turn.masked = False, ()
            conversations[0][-1].side = "rejected"
        if "chosen" in self.keys:
            self._add_pairs()
        for field in found.get("segments", ()):
            conversations += filter(None, [self._segments(*field)])
        for field in found.get("text", ()):
            conversations.append([self._reply(*field, beside=bool(conversations))])
            conversations[-1][0].document = True
        if "response" in found and text_first:
            self._add_replies()

        turns = conversations[0] if conversations else self._empty_exchange()
        for index in range(1, len(conversations)):
            for turn in conversations[index]:
                turn.conversation = index
            turns += conversations[index]
        for turn in turns:
            self.media += turn.media
        return turns

    def tools(self) -> list[Any] | None:
        """No trainer puts loss on the definitions, so they are passed on and never refused."""
        nested = self.row.get("input")
        if "tools" not in self.found and not isinstance(nested, dict):
            return None
        tools = nested.get("tools") if isinstance(nested, dict) else None
        tools, path = self.found["tools"][0] if "tools" in self.found else (tools, ("input",))
        if isinstance(tools, str):
            try:
                tools = jsontext.decode(tools, path, [])
            except BadValue:
                return None
        return [tools] if isinstance(tools, dict) else (isinstance(tools, list) and tools) or None

    def unchecked(self) -> dict[str, int]:
        counts = dict(Counter(self.media)) if self.media else {}
        for kind in ("image", "audio", "video"):
            if kind in self.found:  # Parts may be mere placeholders for these.
                listed = sum(len(v) if isinstance(v, list) else 1 for v, _ in self.found[kind])
                counts[kind] = max(counts.get(kind, 0), listed)
        return counts

    def _decode_cells(self) -> None:
        """One cell of JSON messages may be a reply's own text. Two make a conversation."""
        cells = [
            (self.found[kind], index)
            for kind in ("messages", "prompt", "input", "response", "chosen", "rejected")
            for index, (value, _) in enumerate(self.found.get(kind, ()))
            if _MESSAGES_IN_A_CELL.match(value)
        ]
        for fields, index in cells if len(cells) > 1 else ():
            fields[index] = self._decoded(*fields[index])
        for kind, start in (("system", r'\{\s*"(?:parts|role)"'), ("segments", r"\[\s*\{")):
            for index, (value, path) in enumerate(self.found.get(kind, ())):
                if re.match(start, value):
                    self.found[kind][index] = self._decoded(value, path)

    def _decoded(self, value: Any, path: FieldPath) -> Field:
        if isinstance(value, str):
            return jsontext.decode(value, path, self.duplicates), (*path, Step.INSIDE)
        return value, path

    def _messages(self, value: Any, path: FieldPath, implied: Role | None = None) -> list[Turn]:
        fields, duplicates = self.fields, self.duplicates
        if isinstance(value, dict) and is_message(value, fields):
            return [read_message(value, path, fields, duplicates, implied)]
        if not isinstance(value, list):
            raise BadValue(f"expected a list of messages, but this is {kind_of(value)}", path)
        return [
            read_message(message, (*path, index), fields, duplicates, implied)
            for index, message in enumerate(value)
        ]

    def _holds_messages(self, value: Any) -> bool:
        first = value[0] if isinstance(value, list) and value else value
        return is_message(first, self.fields)

    def _turn(self, role: Role, fields: list[Field], reasoning: bool = False) -> Turn:
        if len(fields) == 1 and isinstance(fields[0][0], str) and not reasoning:
            return plain_turn(role, *fields[0])
        builder = TurnBuilder(role, self.duplicates)
        for value, path in fields:
            if not isinstance(value, dict | list):
                builder.add("text", value, path)
            elif role == "assistant":
                raise BadValue(f"expected text or messages, but this is {kind_of(value)}", path)
            else:
                builder.add_data(value, path)
        for value, path in self.found["reasoning"] if reasoning else ():
            builder.add("reasoning", value, path)
        return builder.turn()

    def _system(self) -> list[Turn]:
        turns = []
        for value, path in self.found.pop("system", ()):
            if isinstance(value, dict):  # Gemini ignores the role that this one gives.
                value = {key: part for key, part in value.items() if key != "role"}
                turns.append(read_message(value, path, self.fields, self.duplicates, "system"))
            else:
                builder = TurnBuilder("system", self.duplicates)
                builder.add("text", value, path)
                turns.append(builder.turn())
        return turns

    def _chat(self, value: Any, path: FieldPath) -> list[Turn]:
        if is_transcript(value):
            return self._system() + read_transcript(value, path)
        turns = self._messages(*self._decoded(value, path))
        if not turns:
            raise BadValue("the list of messages is empty", path)
        return self._system() + turns if "system" in self.found else turns

    def _history(self) -> list[Turn]:
        turns = []
        for field in self.found.get("history", ()):
            pairs, path = self._decoded(*field)
            if self._holds_messages(pairs):
                turns += self._messages(pairs, path)
                continue
            for index, pair in enumerate(pairs if isinstance(pairs, list) else [None]):
                if not isinstance(pair, list) or len(pair) != 2:
                    raise BadValue("expected a list of [request, reply] pairs", path)
                turns.append(self._turn("user", [(pair[0], (*path, index, 0))]))
                turns.append(self._turn("assistant", [(pair[1], (*path, index, 1))]))
        return turns

    def _request(self) -> list[Turn]:
        """All that comes before the reply, where there is no list of messages. Given once."""
        if self.asked:
            return []
        self.asked, found = True, self.found
        turns = self._system() + self._history() if "system" in found or "history" in found else []
        asked: list[Field] = []
        for value, path in (*found.get("prompt", ()), *found.get("input", ())):
            if isinstance(value, dict) and "messages" in value:
                value, path = value["messages"], (*path, "messages")
            if not isinstance(value, str) and self._holds_messages(value):
                turns += self._messages(value, path)
            elif "chosen" in found and is_transcript(value):
                turns += [turn for turn in read_transcript(value, path) if turn.text]
            elif not (asked and (plain_key(str(path[0])) in _SPEAKERS or _is_blank(value))):
                asked.append((value, path))
        return [*turns, self._turn("user", asked)] if asked else turns

    def _reply(self, value: Any, path: FieldPath, beside: bool) -> Turn:
        """Beside another shape, a field may be mere data. It is read all the same."""
        if beside and isinstance(value, dict | list):
            builder = TurnBuilder("assistant", self.duplicates)
            builder.add_data(value, path)
            return builder.turn()
        return self._turn("assistant", [(value, path)])

    def _add_replies(self) -> None:
        conversations, found = self.conversations, self.found
        for index, (value, path) in enumerate(found["response"]):
            beside = bool(conversations) or "chosen" in found
            # The list of messages may be only the request.
            answers = index == 0 and "messages" in found and conversations[0][-1].role == "user"
            if beside and not answers and isinstance(value, int | float):
                continue
            if not isinstance(value, str) and self._holds_messages(value):
                replies = as_completion(self._messages(value, path))
            elif index == 0 and "reasoning" in found:
                replies = [self._turn("assistant", [(value, path)], reasoning=True)]
            else:
                replies = [self._reply(value, path, beside)]
            if answers:
                conversations[0] += replies
            else:
                conversations.append(self._request() + replies)

    def _labelled_false(self) -> bool:
        """A KTO label. Any other, such as "harmful", says nothing about the loss."""
        replies = [plain_key(key) for key in self.keys.get("response", ())]
        # Beside other shapes, 0 is as likely to be a class.
        numbered = self.fields.label or "messages" in self.found or "completion" in replies
        for value, _ in self.found["label"]:
            if self.table:
                value = {"false": False, "0": 0, "0.0": 0}.get(plain_key(value))
            if not (value is False or (numbered and value == 0)):
                return False
        return True

    def _side(self, value: Any, path: FieldPath) -> list[Turn]:
        if self._holds_messages(value):
            return self._messages(value, path)
        if is_transcript(value) and not {"prompt", "input", "messages"} & self.found.keys():
            return read_transcript(value, path)
        return [self._turn("assistant", [(value, path)])]

    def _add_pairs(self) -> None:
        conversations = self.conversations
        blank = [("", (key,)) for key in self.keys.get("chosen", ()) if self.row[key] == ""]
        blank = blank[:1] if "rejected" in self.found else []
        for index, (value, path) in enumerate(self.found.get("chosen") or blank):
            if "rejected" not in self.keys and isinstance(value, int | float | str):
                self._refuse_pointer(str(value), path)
            chosen = self._side(value, path)
            others = self.found.get("rejected", [])[:1] if index == 0 else []
            pair = joined_pair(chosen, self._side(*others[0]) if others else [])
            if chosen[0].role in ("system", "user"):
                conversations.append(self._system() + pair)
            elif "messages" in self.found and index == 0:
                conversations[0] += pair
            else:
                conversations.append(self._request() + pair)

    def _refuse_pointer(self, chosen: str, path: FieldPath) -> None:
        if not self.conversations and (len(chosen) == 1 or chosen in (*self.row, "True", "False")):
            hint = "name the fields that hold replies under `fields` in the policy"
            raise BadValue(f"this points at a reply and does not hold it; {hint}", path)

    def _segments(self, value: Any, path: FieldPath) -> list[Turn]:
        """Axolotl's template-free rows. Other lists of this name, as in transcripts, are data."""
        turns = []
        if isinstance(value, list) and any(isinstance(s, dict) and "label" in s for s in value):
            for index, segment in enumerate(value):
                if not isinstance(segment, dict) or "text" not in segment:
                    raise BadValue("expected an object with text and label", (*path, index))
                texts = [
                    (v, (*path, index, k)) for k, v in segment.items() if plain_key(k) == "text"
                ]
                turns.append(self._turn("assistant" if segment.get("label", 1) else "user", texts))
                turns[-1].document = True
        return turns

    def _empty_exchange(self) -> list[Turn]:
        for kind in ("response", "text"):
            for key in self.keys.get(kind, ()):
                reply = self._turn(
                    "assistant", [(self.row[key], (key,))], "reasoning" in self.found
                )
                reply.document = kind == "text"
                return [*self._request(), reply]
        for kind in ("messages", "chosen"):
            for key in self.keys.get(kind, ()):
                raise BadValue("is null" if self.row[key] is None else "is empty", (key,))
        if "input_ids" in self.row:
            raise BadValue("the row is already tokenized; check the text that it was made from")
        listed = ", ".join(field_name((key,))[:30] for key in list(self.row)[:8] if key) or "none"
        fault = (
            "no reply" if {"prompt", "input", "rejected"} & self.keys.keys() else "unknown shape"
        )
        if self.table:
            listed += " (the first line must be the header)"
        raise BadValue(
            f"{fault}: the fields are {listed}; expected one such as messages, output, completion, "
            "chosen or text, or else name yours under `fields` in the policy"
        )


def _is_blank(value: Any) -> bool:
    """pandas writes a missing value as NaN."""
    return value.isspace() if isinstance(value, str) else value != value
