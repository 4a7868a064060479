"""What MAP and the variational fit maximise, built from the priors and likelihood of the model."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bayeslatent.arrays import Array, namespace
from bayeslatent.kernels import Kernel
from bayeslatent.models.gplvm.columns import Columns
from bayeslatent.models.gplvm.expectations import Inputs
from bayeslatent.models.gplvm.likelihood import Process, Solved, log_likelihood, regress
from bayeslatent.models.gplvm.model import INTERCEPT_SCALE, hyperparameters, make_process, priors


class State(NamedTuple):
    """The point that a fit moves. MAP has no variances, and an exact fit no inducing inputs."""

    mean: Array  # (row, component)
    log_variance: Array  # (row, component) or None
    inducing: Array  # (view, inducing, component) or None
    log_hyper: Array  # the logs of every view's hyperparameters, end to end


class Terms(NamedTuple):
    """Both are for the data as given, and include minus the KL of Gaussian inputs."""

    bound: Array  # given the hyperparameters and the best intercepts
    objective: Array


class Objective(NamedTuple):
    """The log joint density of the data and the log hyperparameters, or a lower bound on it.

    Gaussian inputs are integrated out, and with them the intercepts. Points are taken as given,
    with the best intercepts: MAP holds their spread fixed, so their prior is a constant.
    """

    data: Columns
    kernels: tuple[Kernel, ...]
    nodes: Array = None  # for the kernels without closed-form expectations
    flat: bool = False  # whether to drop every prior
    hasty: bool = False  # see `Basis`

    def inputs(self, state: State) -> Inputs:
        if state.log_variance is None:
            return Inputs(state.mean)
        return Inputs(state.mean, namespace(state.mean).exp(state.log_variance), self.nodes)

    def processes(self, state: State) -> list[Process]:
        inducing = [None] * len(self.kernels) if state.inducing is None else state.inducing
        views = enumerate(unpack(self.kernels, state.log_hyper))
        floors = self.data.noise_floor
        return [
            make_process(self.kernels[v], values, floors[v], inducing[v]) for v, values in views
        ]

    def solve(self, state: State) -> list[tuple[Process, Solved]]:
        inputs, views = self.inputs(state), zip(self.processes(state), self.data.views, strict=True)
        return [(own, regress(own, inputs, blocks, self.hasty)) for own, blocks in views]

    @property
    def intercept_precision(self) -> float:
        return 0.0 if self.flat else INTERCEPT_SCALE**-2

    def terms(self, state: State) -> Terms:
        """All but `log_prior`, on NumPy or JAX arrays."""
        xp, prior = namespace(state.mean), self.intercept_precision
        bound, rest = self.data.log_jacobian, 0.0
        for _, solved in self.solve(state):
            for block in solved.blocks:
                precision = block.curvature + prior
                best = block.slope / precision
                bound, rest = (
                    bound + log_likelihood(block, best),
                    rest - prior * (best**2).sum() / 2,
                )
                if state.log_variance is not None:
                    rest = rest - best.shape[1] * xp.log(precision / prior).sum() / 2
        if state.log_variance is not None:
            bound = bound - divergence(state)
        return Terms(bound, bound + rest)

    def log_prior(self, log_hyper: Array) -> Array:
        return jnp.zeros(()) if self.flat else log_hyperprior(self.kernels, log_hyper)


def log_hyperprior(kernels: tuple[Kernel, ...], log_hyper: Array) -> Array:
    """The density of the logs of the hyperparameters."""
    views = zip(kernels, unpack(kernels, log_hyper), strict=True)
    each = (p.log_prob(v[name]) for kernel, v in views for name, p in priors(kernel).items())
    return sum(each) + jnp.sum(log_hyper)


def divergence(state: State) -> Array:
    """The KL of Gaussian inputs from their prior."""
    moments = state.mean**2 + namespace(state.mean).exp(state.log_variance)
    return (moments - state.log_variance - 1).sum() / 2


def settle_scale(state: State) -> State:
    """Give points mean 0 and variance 1. Else MAP would shrink them and the lengthscales to 0."""
    if state.log_variance is not None:
        return state
    centred = state.mean - state.mean.mean(axis=0)
    return state._replace(mean=centred / (centred**2).mean(axis=0) ** 0.5)


def unpack(kernels: tuple[Kernel, ...], log_hyper: Array) -> list[dict[str, Array]]:
    """Each view's hyperparameters by name, from their logs along the last axis."""
    flat, used = namespace(log_hyper).exp(log_hyper), 0
    views: list[dict[str, Array]] = [{} for _ in kernels]
    for values, kernel in zip(views, kernels, strict=True):
        for name, like in hyperparameters(kernel).items():
            part = flat[..., used : (used := used + like.size)]
            values[name] = part.reshape((*flat.shape[:-1], *like.shape))
    return views


def pack(views: list[dict[str, Array]]) -> np.ndarray:
    """The inverse of `unpack`."""
    leading = np.shape(views[0]["noise"])
    parts = [np.reshape(value, (*leading, -1)) for view in views for value in view.values()]
    return np.log(np.concatenate(parts, axis=-1))
