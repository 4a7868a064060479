"""The GP-LVM as a generative NumPyro model, and its priors."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayeslatent.arrays import Array
from bayeslatent.kernels import Kernel, make_kernel
from bayeslatent.kernels.base import is_lengthscale
from bayeslatent.models.gplvm.columns import LEAST_NOISE, Columns, group_columns
from bayeslatent.models.gplvm.expectations import Inputs
from bayeslatent.models.gplvm.likelihood import Process, log_likelihood, regress

INTERCEPT_SCALE = 2.5
PRIOR_TEXT = (
    "scores ~ Normal(0, 1), 1 / lengthscale ~ Exponential(1), other kernel parameters ~ "
    "LogNormal(0, 2), each relative to the kernel's own value, noise variance ~ a floor from "
    f"the data's resolution + Exponential(1) and intercept ~ Normal(0, {INTERCEPT_SCALE:g}), for "
    "data centred and scaled to variance 1"
)


def gplvm_model(
    data: Columns | Array | None = None,
    *,
    view_sizes: tuple[int, ...],
    n_components: int = 2,
    kernel: Any = "rbf",
    n_rows: int = 1,
) -> None:
    """x_j = f_j(z) + intercept_j + noise, with z ~ N(0, I) and each f_j a Gaussian process.

    The functions are integrated out. Without data it generates the sites "z" and "x". With data
    it also integrates out the missing cells, and its sites describe the data after centring and
    scaling each view to variance 1. View 0 has the sites "0.noise", "0.lengthscale", "0.variance"
    and so on; "intercept" covers all views. A view's noise variance is its site "noise" plus a
    floor that the data's resolution sets: h^2 / (2 pi) for steps of h.

    Parameters
    ----------
    data : (row, feature) array with NaN for missing cells, or `group_columns` of one, optional
        The views side by side. Use the grouped form wherever the data is an argument of a
        compiled function, as in `bayeslatent.inference`.
    view_sizes : tuple of int
        The number of features in each view.
    n_components : int
    kernel : name, Kernel or function, or a tuple with one for each view
    n_rows : int
        How many rows to generate when there is no data.

    Examples
    --------
    >>> import jax
    >>> from numpyro.infer import Predictive
    >>> simulate = Predictive(gplvm_model, num_samples=3)
    >>> simulate(jax.random.key(0), view_sizes=(4, 3), n_rows=10)["x"].shape
    (3, 10, 7)
    """
    if data is not None:
        data = data if isinstance(data, Columns) else group_columns(data, tuple(view_sizes))
        n_rows = data.n_rows
    z = numpyro.sample("z", _normal(1.0, n_rows, n_components))
    intercept = numpyro.sample("intercept", _normal(INTERCEPT_SCALE, sum(view_sizes)))
    floors = np.full(len(view_sizes), LEAST_NOISE) if data is None else data.noise_floor
    processes = []
    for view, own in enumerate(view_kernels(kernel, len(view_sizes), n_components)):
        sites = {name: numpyro.sample(f"{view}.{name}", p) for name, p in priors(own).items()}
        processes.append(make_process(own, sites, floors[view]))

    if data is None:
        each = [process.kernel(z) + process.noise * np.eye(n_rows) for process in processes]
        roots = jnp.linalg.cholesky(jnp.stack(each))[np.repeat(range(len(each)), view_sizes)]
        columns = dist.MultivariateNormal(intercept[:, None], scale_tril=roots, validate_args=False)
        numpyro.deterministic("x", numpyro.sample("columns", columns.to_event(1)).T)
        return
    terms = [
        log_likelihood(regression, intercept[block.features])
        for process, blocks in zip(processes, data.views, strict=True)
        for regression, block in zip(regress(process, Inputs(z), blocks)[0], blocks, strict=True)
    ]
    numpyro.factor("x", sum(terms) + data.log_jacobian)


def view_kernels(kernel: Any, n_views: int, n_components: int) -> tuple[Kernel, ...]:
    """A covariance for each view, with a lengthscale for each latent dimension."""
    given = kernel if isinstance(kernel, tuple | list) else (kernel,) * n_views
    if len(given) != n_views:
        raise ValueError(f"Give one kernel, or one for each of {n_views} views, not {len(given)}.")
    return tuple(make_kernel(one).per_dimension(n_components) for one in given)


def hyperparameters(kernel: Kernel) -> dict[str, Array]:
    """A view's positive parameters, at the values that their priors are scaled to."""
    return {"noise": np.ones(())} | kernel.hyperparameters()


def priors(kernel: Kernel) -> dict[str, dist.Distribution]:
    """An inverse lengthscale has its prior mode at zero, which lets a dimension switch off."""

    def prior(name: str, value: Array) -> dist.Distribution:
        if name == "noise":
            return dist.Exponential(value, validate_args=False)
        if is_lengthscale(name):
            return dist.InverseGamma(np.ones(value.shape), value, validate_args=False)
        return dist.LogNormal(np.log(value), 2.0, validate_args=False)

    return {n: prior(n, v).to_event(v.ndim) for n, v in hyperparameters(kernel).items()}


def make_process(
    kernel: Kernel, values: dict[str, Array], noise_floor: Array, inducing: Array = None
) -> Process:
    own = {name: value for name, value in values.items() if name != "noise"}
    return Process(kernel.with_hyperparameters(own), values["noise"] + noise_floor, inducing)


def _normal(scale: float, *shape: int) -> dist.Distribution:
    return dist.Normal(np.zeros(shape), scale, validate_args=False).to_event(len(shape))
