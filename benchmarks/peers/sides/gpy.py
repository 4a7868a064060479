"""GPy's GP-LVMs, from their default start by PCA."""

import GPy
import numpy as np
from scipy.optimize import minimize

from benchmarks.peers.sides.stopping import lbfgs_until

np.random.seed(0)  # noqa: NPY002 - GPy draws from the global generator


def _climb(model, settings, target):
    # What `model.optimize()` does, but that takes no callback.
    bound = -minimize(model._objective_grads, model.optimizer_array, jac=True, **settings).fun
    return {"bound": bound, "unfinished": bound < target}


def bayesian_gplvm(views, target, seconds):
    settings = lbfgs_until(target, seconds)
    return _climb(GPy.models.BayesianGPLVM(views["a"], 10, num_inducing=50), settings, target)


def exact_gplvm(views, target, seconds):
    settings = lbfgs_until(target, seconds)
    model = GPy.models.GPLVM(views["a"], 2, kernel=GPy.kern.RBF(2, ARD=True))
    return _climb(model, settings, target)
