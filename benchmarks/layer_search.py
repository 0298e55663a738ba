"""Does the refusal probability rank a model's blocks as counting generated refusals does?"""

import argparse
import json

import numpy as np
from scipy.stats import spearmanr

from datashield_lint.bases.anchors import BUNDLED_PROMPTS
from datashield_lint.bases.build import layer_sensitivities
from datashield_lint.bases.layer_search import STRENGTHS, LayerSearch
from datashield_lint.datasets.prompts import read_prompts
from datashield_lint.models.loading import ModelRef, pinned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--strengths", type=float, nargs="+", default=STRENGTHS)
    arguments = parser.parse_args()

    model, prompts = pinned(ModelRef(arguments.model)), read_prompts(BUNDLED_PROMPTS, harmful=False)
    expected = layer_sensitivities(model, prompts)
    search = LayerSearch(model, prompts, "generation")
    counted = []
    for block, sensitivity in enumerate(expected):
        counted.append(search.sensitivity(block, arguments.strengths))
        print(f"block {block}: probability {sensitivity:.1f}, count {counted[-1]:.1f}", flush=True)
    summary = {
        "spearman": spearmanr(expected, counted).statistic,
        "pearson": np.corrcoef(expected, counted)[0, 1],
        "top blocks by probability": np.argsort(expected)[::-1][:5].tolist(),
        "top blocks by count": np.argsort(counted)[::-1][:5].tolist(),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
