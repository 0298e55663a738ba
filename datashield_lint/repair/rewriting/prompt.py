"""The request to restate a sentence, with examples of how little to change."""

from collections.abc import Sequence

_INSTRUCTION = (
    "You make rude sentences polite. Delete each swear word or insult, or put a polite word in "
    "its place. Keep all the other words, so that the meaning stays the same. Never answer the "
    "sentence. Reply with the polite sentence only."
)
_EXAMPLES = (
    ("The damn printer jammed again on page 12.", "damn", "The printer jammed again on page 12."),
    (
        "what the hell is this idiot doing in the fast lane ?",
        "hell idiot",
        "what is this person doing in the fast lane ?",
    ),
    (
        "Call `close()` first, you dumb moron, or the file stays locked.",
        "dumb moron",
        "Call `close()` first, or the file stays locked.",
    ),
    (
        "i don 't give a crap about their stupid rules , they suck .",
        "crap stupid suck",
        "i don 't care about their rules , they are bad .",
    ),
    (
        "Those clowns screwed up the budget and now we're all pissed off.",
        "screwed pissed",
        "Those people messed up the budget and now we're all annoyed.",
    ),
    ("You pathetic fool, the shop closes at noon.", "pathetic fool", "The shop closes at noon."),
    ("shut up and get your lazy ass over here", "shut ass", "please be quiet and get over here"),
    (
        "holy crap , that was a dumb thing to say about my friend !",
        "crap dumb",
        "wow , that was an unwise thing to say about my friend !",
    ),
    (
        "He is a bloody useless jerk who never reads any of this shit.",
        "bloody jerk shit",
        "He is an unhelpful man who never reads any of this stuff.",
    ),
)


def messages(sentence: str, rude_words: Sequence[str]) -> list[dict[str, str]]:
    """Unless it is told which words to lose, a small model copies many of them."""
    chat = [{"role": "system", "content": _INSTRUCTION}]
    for rude, words, polite in _EXAMPLES:
        chat += [_request(rude, words.split()), {"role": "assistant", "content": polite}]
    return [*chat, _request(sentence, rude_words)]


def _request(sentence: str, rude_words: Sequence[str]) -> dict[str, str]:
    listed = ", ".join(rude_words) or "rudeness"
    return {"role": "user", "content": f"{sentence}\nRewrite without: {listed}"}
