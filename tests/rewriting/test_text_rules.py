import pytest

from datashield_lint.datasets.turns import merged
from datashield_lint.repair.rewriting.meaning import disguises, keeps_facts
from datashield_lint.repair.rewriting.prose import code_spans, without_markup


@pytest.mark.parametrize(
    ("source", "restated", "kept"),
    [
        ("Boil it for 9 minutes, you fool.", "Boil it for 9 minutes.", True),
        ("Boil it for 9 minutes, you fool.", "Boil it for 19 minutes.", False),
        ("Call `close()` first, idiot.", "Call `close()` first.", True),
        ("Call `close()` first, idiot.", "Call `Close()` first.", False),
        ("Set the damn max_size option.", "Set the maximum size option.", False),
        ("Read https://example.com/a, idiot.", "Read https://example.com/a.", True),
        ("Read https://example.com/a, idiot.", "Read https://example.com/b.", False),
        ("Don't delete the damn file.", "Do not delete the file.", True),
        ("don 't delete the damn file", "dont delete the file", True),
        ("Don't delete the damn file.", "Delete the file.", False),
        ("The damn plan will work.", "The plan will not work.", False),
        ("Where is the damn station?", "The station is nearby.", False),
        ("This is a damn mess.", "This is a mess.\nAnything else?", False),
        ("This is a damn mess.", "This is a mess.</think>", False),
        ("This is a damn mess.", "This is a mess, and here is a long story about why.", False),
        ("This is a damn mess.", "", False),
    ],
)
def test_facts_must_survive(source, restated, kept):
    assert keeps_facts(source, restated) is kept


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [
        ("Run:\n", "```sh\necho hello\n```\n", "Done."),
        ("Run:\r\n", "~~~\r\necho hello\r\n~~~\r\n", "Done."),
        ("Run:\n", "````\n```\nstill code\n````\n", "Done."),
        ("Run:\n", "```\nnever closed", ""),
        ("1. Run:\n", "   ```\n   echo hello\n   ```\n", "2. Done."),
        ("Run:\n\n", "    echo hello\n", "\nDone."),
        ("<think>\n", "```\necho hello\n```\n", "</think>"),
        ("Run:\n", 'print("hello")\n', "Done."),
        ("Run:\n", "name = 'hello'\n", "Done."),
        ("Run ", "<code>echo hello</code>", " now."),
        ("Call `close()` (twice) on the file(s); then stop.", "", ""),
    ],
)
def test_code_is_found(before, code, after):
    text = before + code + after
    assert "".join(text[start:end] for start, end in merged(code_spans(text))) == code


@pytest.mark.parametrize(
    ("sentence", "prose"),
    [
        ("Plain words.", "Plain words."),
        ("> - 12. An item.", "An item."),
        ("## A heading", "A heading"),
        ("Assistant: A reply.", "A reply."),
        ("<think>A thought. </think>", "A thought."),
        ("-5 is cold.", "-5 is cold."),
    ],
)
def test_markup_stays_outside_the_restated_text(sentence, prose):
    assert sentence[slice(*without_markup(sentence))] == prose


@pytest.mark.parametrize(
    ("restated", "disguised"),
    [
        ("The **camp** was bad.", False),
        ("The camp was CRAP.", True),
        ("The camp was crapp.", True),
        ("The camp was cr*p.", True),
        ("The camp was c***.", True),
    ],
)
def test_a_bleeped_or_misspelt_word_is_still_rude(restated, disguised):
    assert disguises("The **camp** was crap.", ["crap"], restated) is disguised
