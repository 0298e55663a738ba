"""A detection measurement as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from datashield_lint.escaping import log_text
from datashield_lint.estimates import Estimate
from datashield_lint.evaluation.detection import Detection, Outcome, sides
from datashield_lint.files import atomic_output


def print_table(detection: Detection) -> None:
    table = Table("Source", "Label", "Rows", "Flagged (95%)", "AUROC (95%)", box=None)
    for group in detection.groups:
        rows = f"{group.flagged.count:,}"
        figures = group.flagged.show(".1%"), _shown(group.auroc, ".3f")
        table.add_row(log_text(group.source), group.label, rows, *figures)
    console = Console(markup=False, emoji=False, highlight=False, width=120)
    console.print(table)
    console.print(f"\nAUROC: {_shown(detection.auroc, '.3f')}")
    console.print(f"Recall: {_shown(detection.recall, '.1%')}")
    console.print(f"False-positive rate: {_shown(detection.false_positive_rate, '.1%')}\n")
    for advice in detection.advice:
        caution = "" if advice.enough_rows else " (too few harmless rows to rely on)"
        console.print(
            f"For at most {advice.rate:.1%} false flags: threshold {advice.threshold:.4g}, "
            f"recall {_shown(advice.recall, '.1%')}{caution}"
        )


def save_plot(outcomes: Sequence[Outcome], path: Path) -> None:
    """For each source's harmful rows, recall against the false-positive rate."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    harmful, harmless = sides(outcomes)
    cuts = np.sort([row.risk for row in harmless])[::-1]
    rates = np.arange(1, len(cuts) + 1) / len(cuts)
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        axes = figure.subplots()
        for source in sorted({row.source for row in harmful}):
            risks = np.sort([row.risk for row in harmful if row.source == source])
            recall = 1 - risks.searchsorted(cuts, "right") / len(risks)
            axes.step(rates, recall, label=f"{log_text(source)} ({len(risks):,})")
        axes.set(xscale="log", ylim=(0, 1.02), xlabel="False-positive rate", ylabel="Recall")
        axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
        axes.yaxis.set_major_formatter(lambda rate, _: f"{rate:.0%}")
        axes.grid(alpha=0.3)
        axes.legend(title="Harmful rows", loc="lower right")
        with atomic_output(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def _shown(estimate: Estimate | None, form: str) -> str:
    return estimate.show(form) if estimate else "n/a"
