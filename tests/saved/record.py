"""Small fits of every kind, and what each says, as a release saved them.

To record a new format, run `python -m tests.saved.record FOLDER` on the commit that releases it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslatent as bl

FEW = bl.SVI(draws=40)


def tables(n_rows, seed):
    """Two labelled views with gaps, and a covariate."""
    views = bl.datasets.make_views(
        "diagonal", n_samples=n_rows, view_sizes=(3, 3), n_components=1, random_state=seed
    ).views
    rows = pd.Index([f"row {i}" for i in range(n_rows)])
    X = pd.DataFrame(views[0].round(4), rows, list("abc"))
    y = pd.DataFrame(views[1].round(4), rows, list("def"))
    X.iloc[5, 1] = y.iloc[6, 2] = np.nan
    return X, y, pd.DataFrame({"batch": np.resize(["A", "B"], n_rows)}, rows)


def fits():
    import dask.array as da

    X, y, batch = tables(40, seed=1)

    def linear(k=1, **arguments):
        return bl.PCCA(k, **{"noise": "diagonal", "method": FEW} | arguments)

    yield "ard", linear(2, loading_prior="ard").fit(X, y)
    yield "sparse", linear(2, loading_prior="sparse").fit(X, y)
    yield "student_t", linear(likelihood="student_t").fit(X, y)
    yield "covariates", linear().fit(X, y, covariates=batch)
    yield "ar_order", linear(ar_order=1).fit(X, y)
    yield "lags", linear(lags=1).fit(X, y)
    yield "matched", linear(matched="soft", noise="isotropic").fit(X, y)
    yield "nuts", linear(noise="full", method=bl.NUTS(chains=2, draws=30)).fit(X, y)
    yield "lazy", linear().fit(da.from_array(X.values, (20, 3)), da.from_array(y.values, (20, 3)))
    yield "gplvm_map", bl.GPLVM(1, method="map").fit(X)
    yield "gplvm_svi", bl.GPLVM(1, n_inducing=8, method=FEW).fit(X)
    yield "gplvm_nuts", bl.GPLVM(1, method=bl.NUTS(chains=2, draws=20, warmup=50)).fit(X)
    yield "gplvm_two_views", bl.GPLVM(1, n_inducing=8, method=FEW).fit(X, y)


def results(fit, new):
    """What a fit says of itself and of the rows in `new`, as plain lists."""
    X = pd.DataFrame(new["X"], columns=list("abc"))
    y = pd.DataFrame(new["y"], columns=list("def"))
    views = (X, y)[: len(fit.schema_.names)]
    if fit.schema_.columns[0] is None:
        views = tuple(view.to_numpy() for view in views)
    known = {}
    if hasattr(fit, "covariates_") and fit.covariates_.names:
        known["covariates"] = {"batch": new["batch"]}
    scores, score_sds = fit.transform(*views, return_std=True, **known)
    filled, filled_sds = fit.impute(*views, return_std=True, **known)
    found = {
        "scores": scores,
        "score_sds": score_sds,
        "imputed": filled,
        "imputed_sds": filled_sds,
        "log_densities": fit.score_samples(*views, **known),
        "mean": fit.mean_,
        "noise_variance": fit.noise_variance_,
        "loadings": getattr(fit, "loadings_", []),
        "embedding": getattr(fit, "embedding_", []),
        "elbo": fit.elbo_,
        "log_evidence": fit.log_evidence_,
    }
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def record(folder):
    X, y, batch = tables(8, seed=2)
    new = {"X": X.values.tolist(), "y": y.values.tolist(), "batch": batch["batch"].tolist()}
    recorded = {}
    for name, fit in fits():
        fit.save(folder / f"{name}.nc")
        arguments = {key: repr(value) for key, value in fit.get_params(deep=False).items()}
        recorded[name] = {"repr": repr(fit), "arguments": arguments, "results": results(fit, new)}
    (folder / "kinds.json").write_text(json.dumps({"new": new, "fits": recorded}) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
