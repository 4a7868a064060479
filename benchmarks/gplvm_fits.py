"""One timed fit to the oil-flow data, for gplvm.py, which runs each in a process of its own.

python benchmarks/gplvm_fits.py LIBRARY {bayesian,exact} oil_train.csv [SEED] prints JSON. The
clock starts after the imports and includes compilation. With GPLVM_CLOCK=cpu it counts processor
time, for a run pinned to one core of a busy machine.
"""

import json
import os
import sys
from time import perf_counter, process_time

import numpy as np

PEER_STEPS = 2000
clock = process_time if os.environ.get("GPLVM_CLOCK") == "cpu" else perf_counter


def ours(x, exact, seed):
    from bayeslatent import GPLVM

    start = clock()
    model = GPLVM(2, method="map") if exact else GPLVM(10, n_inducing=50)
    fit = model.set_params(random_state=seed).fit(x)
    return clock() - start, fit.bound_, fit.embedding_, fit.relevance_


def gpy(x, exact, seed):
    import GPy

    np.random.seed(seed)  # noqa: NPY002 - GPy draws from the global generator
    start = clock()
    if exact:
        model = GPy.models.GPLVM(x, 2, kernel=GPy.kern.RBF(2, ARD=True))
        model.optimize()
    else:
        model = GPy.models.BayesianGPLVM(x, 10, num_inducing=50)
        model.optimize(max_iters=PEER_STEPS)
    seconds, scores = clock() - start, model.X if exact else model.X.mean
    return seconds, model.log_likelihood(), np.array(scores), 1 / np.array(model.kern.lengthscale)


def gpflow(x, exact, seed):
    """From PCA, with unit variances and lengthscales, and a noise variance of 0.01."""
    import gpflow
    import tensorflow as tf

    start = clock()
    scores = gpflow.utilities.ops.pca_reduce(tf.constant(x), 10).numpy()
    model = gpflow.models.BayesianGPLVM(
        tf.constant(x),
        X_data_mean=tf.constant(scores),
        X_data_var=tf.ones(scores.shape, tf.float64),
        kernel=gpflow.kernels.RBF(lengthscales=np.ones(10)),
        inducing_variable=np.random.default_rng(seed).permutation(scores)[:50],
    )
    model.likelihood.variance.assign(0.01)
    gpflow.optimizers.Scipy().minimize(
        model.training_loss, model.trainable_variables, options={"maxiter": PEER_STEPS}
    )
    seconds = clock() - start
    return seconds, model.elbo(), model.X_data_mean.numpy(), 1 / model.kernel.lengthscales.numpy()


def main(library, kind, path, seed=0):
    x = np.loadtxt(path, delimiter=",", skiprows=1)[:, :12]
    fit = {"bayeslatent": ours, "GPy": gpy, "GPflow": gpflow}[library]
    seconds, bound, scores, relevance = fit(x - x.mean(axis=0), kind == "exact", int(seed))
    top = scores[:, np.argsort(-relevance)[:2]]
    print(json.dumps([seconds, float(np.squeeze(bound)), top.tolist()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
