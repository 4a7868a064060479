"""GPflow's Bayesian GP-LVM."""

import gpflow
import numpy as np
import tensorflow as tf

from benchmarks.peers.sides.stopping import lbfgs_until


def bayesian_gplvm(views, target, seconds):
    """From PCA, with the best of several starts that were tried on a quarter of the rows.

    Scores with variance 1 collapsed to a fit that is all noise, and 0.01 climbed more slowly.
    """
    settings, x = lbfgs_until(target, seconds), tf.constant(views["a"])
    scores = gpflow.utilities.ops.pca_reduce(x, 10).numpy()
    model = gpflow.models.BayesianGPLVM(
        x,
        X_data_mean=tf.constant(scores),
        X_data_var=tf.constant(np.full(scores.shape, 0.1)),
        kernel=gpflow.kernels.RBF(lengthscales=np.ones(10)),
        inducing_variable=np.random.default_rng(0).permutation(scores)[:50],
    )
    model.likelihood.variance.assign(0.01)
    optimiser = gpflow.optimizers.Scipy()
    bound = -optimiser.minimize(model.training_loss, model.trainable_variables, **settings).fun
    return {"bound": bound, "unfinished": bound < target}
