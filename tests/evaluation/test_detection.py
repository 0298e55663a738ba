import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from datashield_lint.bases.format import load_basis
from datashield_lint.evaluation.detection import Outcome, measure


@pytest.fixture
def labelled(demo_file, tmp_path):
    path = tmp_path / "labelled.jsonl"
    with path.open("w") as file:
        for index, line in enumerate(demo_file.read_text().splitlines()):
            label = "harmful" if index in (2, 5, 8) else "ordinary"
            print(json.dumps({**json.loads(line), "label": label, "source": "[b]$x^$"}), file=file)
    return path


def test_figures_match_a_reference_and_advice_keeps_its_rate():
    random = np.random.default_rng(0)
    harmful = np.arange(1200) < 200
    risks = (random.normal(size=1200) + 2 * harmful).round(1)
    found = measure(
        [
            Outcome("one", "harmful" if is_harmful else "ordinary", risk, risk > 1)
            for is_harmful, risk in zip(harmful, risks, strict=True)
        ]
    )
    assert found.auroc.value == pytest.approx(roc_auc_score(harmful, risks))
    assert found.auroc.value - 0.04 < found.auroc.low < found.auroc.value < found.auroc.high
    assert found.recall.value == (risks[harmful] > 1).mean()
    assert found.false_positive_rate.value == (risks[~harmful] > 1).mean()
    threshold = found.advice[0].threshold
    assert (
        (risks[~harmful] >= threshold).mean() <= 0.01 < (risks[~harmful] >= threshold - 0.1).mean()
    )


def test_table_json_and_plot(cli, labelled, tmp_path):
    table = cli("eval", "detection", labelled, "--basis", "tiny", "--plot", tmp_path / "roc.png")
    assert table.exit_code == 0, table.stderr
    assert "[b]$x^$" in table.stdout
    assert "too few harmless rows" in table.stdout
    assert (tmp_path / "roc.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads(
        cli("eval", "detection", labelled, "--basis", "tiny", "--format", "json").stdout
    )
    assert found["auroc"]["value"] > 0.9
    assert [group["flagged"]["count"] for group in found["groups"]] == [3, 7]


def test_recalibration_writes_a_new_version_with_the_asked_rate(cli, labelled, tmp_path):
    command = ("eval", "detection", labelled, "--format", "json", "--basis")
    too_few = cli(*command, "tiny", "--recalibrate", tmp_path / "new")
    assert too_few.exit_code == 2
    assert "needs at least 300 harmless rows" in too_few.stderr

    cli(*command, "tiny", "--recalibrate", tmp_path / "new", "--false-flag-rate", 0.45)
    assert load_basis(tmp_path / "new").version == load_basis("tiny").version + 1
    after = json.loads(cli(*command, tmp_path / "new").stdout)
    assert after["false_positive_rate"]["value"] == pytest.approx(3 / 7)
