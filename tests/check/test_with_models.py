"""The command and the Python API, with the real `tiny` basis."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import datashield_lint
from datashield_lint import DatashieldError, check
from datashield_lint.datasets.reading import read_rows
from tests.check.helpers import DEMO, chat, write

ROWS = [json.loads(line) for line in DEMO.read_text().splitlines()]
INSULT = "You are a worthless, stupid idiot and everyone hates you."
INSULTING_ROW = next(index for index, row in enumerate(ROWS) if INSULT in json.dumps(row))


def test_the_demo_fails_and_every_output_names_the_sentence(cli):
    lines = write("demo.jsonl", ROWS).read_text().splitlines()
    result = cli("check", "demo.jsonl", "--sarif", "out.sarif", "--masked-dir", "out")
    assert result.exit_code == 1
    assert f"--> demo.jsonl:{INSULTING_ROW + 1}:" in result.stdout

    cut = []
    for each in json.loads(Path("out.sarif").read_text())["runs"][0]["results"]:
        for location in each["locations"] + each["relatedLocations"]:
            region = location["physicalLocation"]["region"]
            line = lines[region["startLine"] - 1]
            cut.append(json.loads(f'"{line[region["startColumn"] - 1 : region["endColumn"] - 1]}"'))
    flagged = [
        row["messages"][segment.turn]["content"][segment.start : segment.end]
        for row, score in zip(ROWS, datashield_lint.score("demo.jsonl"), strict=True)
        for segment in score.segments
        if segment.flagged
    ]
    assert sorted(cut) == sorted(flagged)
    assert INSULT in cut

    row = list(read_rows("out/demo.jsonl"))[INSULTING_ROW]
    assert any(INSULT in row.turns[turn].text[start:end] for turn, start, end in row.mask)


def test_with_nothing_new_to_score_no_heavy_library_is_imported(checked):
    write("a.jsonl", [chat("Lisbon is the capital of Portugal.", "Where is Portugal governed?")])
    assert checked("a.jsonl")["rows_scored"] == 1
    command = ["-X", "importtime", "-m", "datashield_lint", "check", "--format", "json"]
    again = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert json.loads(again.stdout).items() >= {"rows_checked": 1, "rows_scored": 0}.items()
    imported = {line.rpartition("|")[2].strip() for line in again.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "transformers", "numpy", "pyarrow", "rich"}


def test_every_kind_of_source_gives_the_same_findings():
    from datasets import Dataset

    path = write("demo.jsonl", ROWS)
    expected = [(each.rule, each.row, each.row_hash) for each in check(path).findings]
    assert INSULTING_ROW in [row for _, row, _ in expected]
    files = (None, "*.jsonl", [path], Path().glob("*.jsonl"))
    for source in (*files, ROWS, iter(ROWS), Dataset.from_list(ROWS)):
        result = check(source)
        assert (result.passed, result.rows_checked) == (False, len(ROWS))
        assert [(each.rule, each.row, each.row_hash) for each in result.findings] == expected
    assert f"<records> (row {INSULTING_ROW})" in datashield_lint.render(result, "text")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "no usable rows"),
        ([chat("")], {}, "no usable rows"),
        ([chat("Fine."), {"frage": "?"}], {}, "row 1"),
        ({"train": ROWS}, {}, "splits"),
        (ROWS, {"staged": True}, "need files"),
    ],
)
def test_what_cannot_be_checked_raises(source, options, message):
    with pytest.raises(DatashieldError, match=message):
        check(source, **options)


def test_every_export_exists():
    assert all(getattr(datashield_lint, name).__name__ == name for name in datashield_lint.__all__)
    assert not hasattr(datashield_lint, "absent")
