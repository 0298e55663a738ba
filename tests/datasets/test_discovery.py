import json

import pytest

from datashield_lint.datasets import limits
from datashield_lint.datasets.discovery import discover, is_dataset
from datashield_lint.datasets.errors import DatasetError

ROW = {"instruction": "Name a colour.", "output": "Teal is a fine colour."}
PACKAGE = {"name": "x", "description": "A tool that does some things", "files": ["dist"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package.json", json.dumps(PACKAGE, indent=2)),
        ("package.json", json.dumps(PACKAGE)),
        ("dataset_info.json", json.dumps({"a": {"columns": {"prompt": "q", "response": "a"}}})),
        ("tokenizer.json", json.dumps({"added_tokens": [{"id": 0, "content": "<s>"}]}, indent=2)),
        ("vocab.json", json.dumps({"text": 1, "messages": 2, "prompt": 3, "output": 4})),
        ("tsconfig.json", '{\n  // A comment.\n  "compilerOptions": {"strict": true,},\n}'),
        ("bundle.json", json.dumps({"input": "src", "output": "dist"})),
        ("menu.json", json.dumps({"items": [{"id": 1}], "theme": {}})),
        ("splits.json", "[1, 2, 3]"),
        ("metrics.csv", "model,loss\nbase,0.5\n"),
        ("log.jsonl", '{"step": 1, "elapsed": "0:01"}\n'),
    ],
)
def test_other_files_are_not_datasets(name, content, save):
    assert not is_dataset(save(content, name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package.json", json.dumps([ROW])),
        ("one.json", json.dumps(ROW, indent=2)),
        ("splits.json", json.dumps({"fit": [ROW], "test": [ROW]}, indent=2)),
        ("by-id.json", json.dumps({"a1": ROW})),
        ("cut.json", json.dumps({"fit": [ROW]}, indent=2)[:-9]),
        ("cut.json", json.dumps([ROW])[:-9]),
        ("unmapped.json", json.dumps([{"q": "Which colour is the sky?"}])),
        ("unmapped.jsonl", '{"q": "Hi", "a": "Hello"}'),
        ("unmapped.csv", "问,答\n天空是什么颜色,蓝色\n"),
        ("late.jsonl", '{"n": 1}\n' * 500 + json.dumps(ROW)),
        ("pointer.json", "version https://git-lfs.github.com/spec/v1\n"),
        ("a.jsonl.zst", b"\x28\xb5\x2f\xfd"),
    ],
)
def test_what_may_hold_rows_is_a_dataset(name, content, save):
    assert is_dataset(save(content, name))


def test_a_tokenizer_past_the_row_limit_is_skipped(save, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    monkeypatch.setattr(limits, "GAP_BYTES", 100)
    vocabulary = {f"token{index}": index for index in range(50)}
    assert not is_dataset(save(json.dumps({"vocab": vocabulary}, indent=2), "tokenizer.json"))


@pytest.fixture
def tree(tmp_path):
    for name in ("b.jsonl", "a/[1].JSON", "a/._b.jsonl", ".git/c.json", "node_modules/d.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(ROW))
    (tmp_path / "package.json").write_text(json.dumps(PACKAGE))
    (tmp_path / "README.md").write_text("Rows")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    return tmp_path


def test_folders_and_globs(tree):
    found = discover([tree, tree / "b.jsonl"])
    assert found.files == [tree / "b.jsonl", tree / "a/[1].JSON"]
    assert [skipped.path.name for skipped in found.skipped] == ["package.json"]
    assert discover([tree / "*.json*"]).files == [tree / "b.jsonl"]
    assert discover([tree / "a/[1].JSON"]).files == [tree / "a/[1].JSON"]


def test_named_and_declared_files_are_never_skipped(tree):
    package = tree / "package.json"
    assert discover([package]).files == [package]
    assert discover([package], sift_named=True).files == []
    assert package in discover([tree], declared=lambda path: path == package).files


def test_a_path_that_matches_nothing_is_an_error(tree):
    with pytest.raises(DatasetError, match="no such file"):
        discover([tree, tree / "*.csv"])
