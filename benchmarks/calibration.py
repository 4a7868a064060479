"""How often the default fit's 90% intervals cover the truth.

python -m benchmarks.calibration [coverage | correlations | ranks]
"""

import argparse

import jax
import numpy as np
import pandas as pd
from numpyro.infer import Predictive
from scipy import stats

import bayeslatent as bl
from benchmarks.truth import covariance_draws, on_axes_of, with_correlations

Z90 = stats.norm.ppf(0.95)


def inside(draws, truth):
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return (low <= truth) & (truth <= high)


def near(mean, sd, truth):
    return np.abs(mean - truth) <= Z90 * sd


def coverage(noise, n, missing, seed, **settings):
    """The share of each kind of quantity that one fit covers."""
    truth = bl.datasets.make_views(noise, n_samples=n, missing=missing, random_state=seed)
    fit = bl.PCCA(2, noise=noise, **settings).fit(*truth.views)
    generator = np.random.default_rng([seed, 1])
    loadings, scores = on_axes_of(fit, truth, generator)
    new = generator.multivariate_normal(np.zeros(18), truth.covariance, 200)
    # Impute the fit's own gaps where it has any, and otherwise gaps in new rows.
    whole = truth.complete if missing else new
    hidden = np.isnan(np.hstack(truth.views)) if missing else generator.random(new.shape) < 0.2
    shown = np.split(np.where(hidden, np.nan, whole), [10], axis=1)
    filled = map(np.hstack, fit.impute(*shown, return_std=True))
    entries = inside(covariance_draws(fit.posterior_), truth.covariance)[np.triu_indices(18)]
    return {
        "covariance": entries.mean(),
        "loadings": inside(fit.posterior_["loadings"].values, loadings).mean(),
        "scores": near(*fit.transform(*truth.views, return_std=True), scores).mean(),
        "imputed": near(*filled, whole)[hidden].mean(),
        "predicted": near(*fit.predict(new[:, :10], return_std=True), new[:, 10:]).mean(),
        "by NUTS": fit.method_ == "nuts",
        "converged": fit.converged_,
    }


def correlation_coverage(correlation, n, seed):
    """Whether one fit covers a canonical correlation, and its width over Fisher's interval's."""
    views = with_correlations([correlation], n, seed).views
    fit = bl.PCCA(1).fit(*views)
    draws = fit.posterior_["canonical_correlation"].values[..., 0]
    z = np.arctanh(bl.CCA(1).fit(*views).canonical_correlations_[0])
    classical = np.tanh(z + Z90 / np.sqrt(n - 3)) - np.tanh(z - Z90 / np.sqrt(n - 3))
    return {
        "covered": inside(draws, correlation),
        "width": np.ptp(np.quantile(draws, [0.05, 0.95])) / classical,
        "by NUTS": fit.method_ == "nuts",
        "converged": fit.converged_,
    }


def prior_ranks(noise, n_datasets, sizes=(3, 2), n_rows=40):
    """Simulation-based calibration: the quantile of each true value among its fit's draws."""
    prior, upper = bl.Prior(location=0, scale=1), np.triu_indices(sum(sizes))
    simulate = Predictive(bl.models.linear_model, num_samples=n_datasets)
    with jax.enable_x64(True):
        shape = {"view_sizes": sizes, "n_components": 1, "noise": noise, "n_rows": n_rows}
        truth = jax.tree.map(np.asarray, simulate(jax.random.key(0), prior=prior, **shape))
    phi = truth.get("noise_covariance")
    phi = truth["noise_variance"][..., None] * np.eye(sum(sizes)) if phi is None else phi
    covariances = truth["loadings"] @ truth["loadings"].mT + phi
    ranks = []
    for seed, (rows, mean) in enumerate(zip(truth["x"], truth["intercept"], strict=True)):
        model = bl.PCCA(1, noise=noise, prior=prior, method="nuts", random_state=seed)
        posterior = model.fit(*np.split(rows, [sizes[0]], axis=1)).posterior_
        entries = (covariance_draws(posterior) < covariances[seed]).mean(axis=(0, 1))[upper]
        ranks.append([*entries, *(posterior["intercept"].values < mean).mean(axis=(0, 1))])
    return np.array(ranks)


def uniformity(ranks):
    """The smallest Kolmogorov-Smirnov p-value over the quantities, Bonferroni-corrected."""
    return min(1.0, stats.kstest(ranks, "uniform", axis=0).pvalue.min() * ranks.shape[1])


def report(label, results):
    table = pd.DataFrame(results).astype(float)
    figures = (f"{name} {table[name].mean():.3f}+-{table[name].sem():.3f}" for name in table)
    print(f"{label:32}", ", ".join(figures), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "correlations", "ranks"])
    parser.add_argument("--share", type=float, default=1.0, help="of the data sets to run")
    parser.add_argument("--rows", type=int, nargs="+", default=[5000, 500, 200, 50])
    options = parser.parse_args()
    seeds = range(int(100 * options.share))
    if options.study == "coverage":
        for n in options.rows:
            missing, some = (0.2, range(int(30 * options.share))) if n == 200 else (0.0, seeds)
            for noise in bl.NOISE_STRUCTURES:
                report(f"n {n} {noise}", [coverage(noise, n, missing, seed) for seed in some])
    elif options.study == "correlations":
        for n in (n for n in options.rows if n != 200):
            for r in (0.3, 0.6, 0.8, 0.99):
                report(f"n {n} correlation {r}", [correlation_coverage(r, n, s) for s in seeds])
    else:
        for noise in bl.NOISE_STRUCTURES:
            ranks = prior_ranks(noise, 2 * len(seeds))
            covered = (np.abs(ranks - 0.5) < 0.45).mean()
            print(f"{noise:20} p {uniformity(ranks):.3f}, covered {covered:.3f}", flush=True)


if __name__ == "__main__":
    main()
