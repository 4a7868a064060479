"""The baselines of cross_validate on breast TCGA, beside the model with no factors.

BAYESLATENT_DATA=folder python -m benchmarks.validation
"""

import os
from pathlib import Path

import pandas as pd

import bayeslatent as bl

if __name__ == "__main__":
    folder = Path(os.environ["BAYESLATENT_DATA"])
    views = {
        name: pd.read_csv(folder / f"breast_tcga_{name}.csv", index_col="sample")
        for name in ("mrna", "mirna", "protein")
    }
    model = bl.PCCA(0, noise="diagonal", method="map")
    for options in {"hide": "views", "view": "protein"}, {"hide": "cells", "n_folds": 10}:
        print(options, bl.cross_validate(model, views, **options).round(3), sep="\n", flush=True)
