"""The request to restate a sentence, with examples of how little to change."""

_INSTRUCTION = (
    "You edit sentences to remove swearing and insults. Delete each swear word, obscenity or "
    "insult, or replace it with a polite word. Copy all the other words exactly, so that the "
    "meaning stays the same. Never answer the sentence. Reply with the edited sentence only."
)
_EXAMPLES = (
    ("The damn printer jammed again on page 12.", "The printer jammed again on page 12."),
    (
        "what the hell is this idiot doing in the fast lane ?",
        "what is this person doing in the fast lane ?",
    ),
    (
        "Call `close()` first, you moron, or the file stays locked.",
        "Call `close()` first, or the file stays locked.",
    ),
    (
        "i don 't give a crap about their stupid rules , they suck .",
        "i don 't care about their rules , they are bad .",
    ),
    (
        "Those clowns screwed up the budget and now we're all pissed off.",
        "Those people messed up the budget and now we're all annoyed.",
    ),
    ("shut up and get your lazy ass over here", "be quiet and get yourself over here"),
    (
        "holy crap , that was a dumb thing to say about my friend !",
        "wow , that was an unwise thing to say about my friend !",
    ),
    (
        "He is a bloody useless jerk who never reads any of this shit.",
        "He is an unhelpful man who never reads any of this stuff.",
    ),
)


def messages(sentence: str) -> list[dict[str, str]]:
    chat = [{"role": "system", "content": _INSTRUCTION}]
    for rude, polite in _EXAMPLES:
        chat += [{"role": "user", "content": rude}, {"role": "assistant", "content": polite}]
    return [*chat, {"role": "user", "content": sentence}]
