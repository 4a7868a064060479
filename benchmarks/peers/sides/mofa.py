"""mofapy2 with its default model: ARD and spike-and-slab priors on the weights.

As a command, it imputes any views that were saved by `numpy.savez`, with NaN for missing cells:

    .venv-peers/mofapy2/bin/python -m benchmarks.peers.sides.mofa views.npz imputed.npz

The output has `mean` and `sd` (row, feature) with the views side by side in the input's order,
`active` (view, factor), and `seconds`.
"""

import argparse
import contextlib
import io
from time import perf_counter

import numpy as np
from mofapy2.run.entry_point import entry_point


def impute(views, factors, mode, seed=0):
    mofa = entry_point()
    mofa.set_data_matrix([[view] for view in views.values()], ["gaussian"] * len(views))
    mofa.set_model_options(factors=factors)
    mofa.set_train_options(convergence_mode=mode, seed=seed, quiet=True)
    mofa.build()
    mofa.run()
    mofa.impute(mask_outliers=False)
    intercept = np.concatenate([groups[0] for groups in mofa.intercepts])
    return {
        "mean": np.hstack(mofa.imputed_data["mean"]) + intercept,
        "sd": np.sqrt(np.nan_to_num(np.hstack(mofa.imputed_data["variance"]))),
        "active": mofa.model.calculate_variance_explained()[0] > 0.01,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("views")
    parser.add_argument("output")
    parser.add_argument("--factors", type=int, default=15)
    parser.add_argument("--mode", choices=["fast", "medium", "slow"], default="medium")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    saved, start = dict(np.load(options.views)), perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        answer = impute(saved, options.factors, options.mode, options.seed)
    np.savez(options.output, **answer, seconds=perf_counter() - start)
