"""bayeslatent's probabilistic models, with default settings."""

import numpy as np

from bayeslatent import GPLVM, PCCA, PPCA, FactorAnalysis


def posterior(views, noise, method):
    fit = PCCA(2, noise=noise, method=method).fit(views["a"], views["b"])
    return {"loadings": fit.posterior_["loadings"].values}


def impute(views, components):
    return {"mean": PPCA(components, method="map").fit(views["a"]).impute(views["a"])}


def impute_with_intervals(views, components):
    fit = PPCA(components, method="svi").fit(views["a"])
    mean, sd = fit.impute(views["a"], return_std=True)
    return {"mean": mean, "sd": sd}


def impute_views(views, components):
    fit = PCCA(components, noise="diagonal", loading_prior="ard").fit(views)
    mean, sd = (
        np.hstack([part[name] for name in views]) for part in fit.impute(views, return_std=True)
    )
    return {"mean": mean, "sd": sd, "active": np.asarray(fit.active_components_)}


def factor_analysis(views, components):
    fit = FactorAnalysis(components, method="map").fit(views["a"])
    return {"intercept": fit.mean_, "loadings": fit.loadings_, "noise": fit.noise_variance_}


def bayesian_gplvm(views):
    return {"bound": GPLVM(10, n_inducing=50).fit(views["a"]).bound_}


def exact_gplvm(views):
    return {"bound": GPLVM(2, method="map").fit(views["a"]).bound_}
