"""cca-zoo's two models with full noise. By default NUTS is one chain of 500 + 1,000 draws."""

import numpy as np
import numpyro.infer.autoguide  # noqa: F401 - cca-zoo would import it, and JAX, on the clock
from cca_zoo.probabilistic import ProbabilisticCCA, VariationalBayesCCA


def _posterior(model, views):
    draws = model.fit(list(views.values())).posterior_samples_
    return {"loadings": np.concatenate([draws["W_0"], draws["W_1"]], axis=1)[None]}


def nuts(views, **settings):
    return _posterior(ProbabilisticCCA(2, random_state=0, **settings), views)


def variational(views, **settings):
    return _posterior(VariationalBayesCCA(2, random_state=0, **settings), views)
