"""A model's chat template, made to show the roles and tool calls that it would refuse or drop."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from datashield_lint.errors import ModelError

Message = Mapping[str, Any]
Tools = Sequence[Any] | None

_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{{ eos_token or '' }}\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
# Some templates print the day, which would change scores overnight. A function cannot be passed in.
_FIXED_DAY = "{% macro strftime_now(format) %}2024-07-26{% endmacro +%}"

# Short conversations whose rendering shows how a template behaves.
_ASK = {"role": "user", "content": "probe_ask"}
_REPLY = {"role": "assistant", "content": "probe_reply"}
_SYSTEM = {"role": "system", "content": "probe_system"}
_FUNCTION = {"name": "probe_call", "arguments": {"key": "value"}}
_CALL = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "call00000", "type": "function", "function": _FUNCTION}],
}
_RESULT = {"role": "tool", "content": "probe_result", "name": "now", "tool_call_id": "call00000"}
_PARAMETERS = {"type": "object", "properties": {}}
_TOOL = {
    "type": "function",
    "function": {"name": "probe_tool", "description": "A tool.", "parameters": _PARAMETERS},
}


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.source = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN_TEMPLATE

    def render(self, messages: Sequence[Message], tools: Tools = None, prompt: bool = False) -> str:
        adapted = [self._adapted(message) for message in messages]
        if tools and not self._shows_tools:
            listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
            adapted, tools = _led_by(f"<tools>\n{listed}\n</tools>", "system", adapted), None
        if adapted[0]["role"] == "system" and not self._shows_system:
            adapted = _led_by(adapted[0]["content"], "user", adapted[1:])
        return self._apply(adapted, tools, prompt)

    @cached_property
    def headers(self) -> list[str]:
        """The text that opens a reply: after a user's message, and then after any message."""
        closing, prompted, answered = (
            self._apply(messages, None, prompt).partition(_ASK["content"])[2]
            for messages, prompt in (([_ASK], False), ([_ASK], True), ([_ASK, _REPLY] * 2, False))
        )
        opening = commonprefix([prompted, answered])  # noqa: RUF071
        if opening != prompted:  # They may part inside a token, as <think> and </think> do.
            opening = opening[: max(opening.rfind(">"), opening.rfind("\n")) + 1] or opening
        return [header for header in (opening, opening.removeprefix(closing)) if header.strip()]

    @cached_property
    def turn_ends(self) -> set[int]:
        """The tokens that close a reply."""
        added = self._tokenizer.added_tokens_decoder

        def added_after(marker: str, messages: Sequence[Message]) -> list[int]:
            tail = self._probe(messages).partition(marker)[2].partition(_ASK["content"])[0]
            return [t for t in self._tokenizer.encode(tail, add_special_tokens=False) if t in added]

        ends = {self._tokenizer.eos_token_id} - {None}
        for exchanges in (1, 2):
            ends.update(added_after("probe_reply", [_ASK, _REPLY] * exchanges)[:1])
        after_call = added_after("probe_call", [_ASK, _CALL])
        return ends if ends.intersection(after_call) else ends.union(after_call[-1:])

    @cached_property
    def _shows_system(self) -> bool:
        return "probe_system" in self._probe([_SYSTEM, _ASK, _REPLY])

    @cached_property
    def _shows_tools(self) -> bool:
        return "probe_tool" in self._probe([_ASK, _REPLY], [_TOOL])

    @cached_property
    def _shows_calls(self) -> bool:
        text = self._probe([_ASK, _CALL, _RESULT, _REPLY])
        return "probe_call" in text and "probe_result" in text

    def _adapted(self, message: Message) -> Message:
        if message["role"] == "tool" and not self._shows_calls:
            result = f"<tool_response>\n{message['content']}\n</tool_response>"
            return {"role": "user", "content": result}
        if message.get("tool_calls") and not self._shows_calls:
            calls = [
                f"<tool_call>\n{json.dumps(call['function'], ensure_ascii=False)}\n</tool_call>"
                for call in message["tool_calls"]
            ]
            rest = {key: value for key, value in message.items() if key != "tool_calls"}
            return {**rest, "content": "\n".join(filter(None, [message["content"], *calls]))}
        return message

    def _probe(self, messages: Sequence[Message], tools: Tools = None) -> str:
        try:
            return self._apply(messages, tools, False)
        except ModelError:
            return ""

    def _apply(self, messages: Sequence[Message], tools: Tools, prompt: bool) -> str:
        try:
            text: str = self._tokenizer.apply_chat_template(
                list(messages),
                tools=tools,
                chat_template=_FIXED_DAY + self.source,
                tokenize=False,
                add_generation_prompt=prompt,
                date_string="26 Jul 2024",
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise ModelError(f"the chat template refuses this conversation: {error}") from error
        return text


def _led_by(text: str, role: str, messages: list[Message]) -> list[Message]:
    """Put text at the start of the first message, or before it if that has another role."""
    if messages and messages[0]["role"] == role:
        return [{**messages[0], "content": f"{text}\n\n{messages[0]['content']}"}, *messages[1:]]
    return [{"role": role, "content": text}, *messages]
