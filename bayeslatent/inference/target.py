"""A NumPyro model as a function of one flat vector, which is all that the methods know of it."""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.initialization import init_to_median

from bayeslatent.inference.runtime import N_CORES, TRACING, Compiled, in_threads

type Density = Literal["posterior", "mode", "likelihood"]

# How much of the log prior, of the sites' own measures and of the Jacobian each density has.
_WEIGHTS = {"posterior": (1.0, 0.0, 1.0), "mode": (1.0, 1.0, 0.0), "likelihood": (0.0, 0.0, 0.0)}


class Chart(Protocol):
    """Coordinates for a model's latent sites: a pytree, with the start at the origin.

    The methods work best where the posterior of each coordinate has a spread near 1.
    """

    @property
    def size(self) -> int: ...

    def __call__(self, coordinates: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        """The value of each site, and the log Jacobian."""


class Unconstrained(NamedTuple):
    """A site's value before NumPyro's own transform to its support."""

    value: jax.Array


class SiteChart(NamedTuple):
    """NumPyro's unconstrained space, which serves any model with continuous sites."""

    origin: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, model: Callable[..., Any], arguments: dict[str, Any], start: dict[str, Any]
    ) -> SiteChart:
        """Start at the given values of sites, and the other sites at their prior medians."""
        with TRACING, jax.enable_x64(True):
            medians = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_median)
            given = {name: jnp.asarray(value, float) for name, value in start.items()}
            sites = handlers.trace(handlers.substitute(medians, given)).get_trace(**arguments)
            latent = {name: site for name, site in sites.items() if _is_latent(site)}
            if unknown := sorted(start.keys() - latent.keys()):
                raise ValueError(f"The model has no latent site named {', '.join(unknown)}.")
            for name, site in latent.items():
                if site["fn"].support.is_discrete:
                    raise ValueError(f"Site {name!r} is discrete. Sum it out of the model.")
            to_support = {name: biject_to(site["fn"].support) for name, site in latent.items()}
            return cls({n: np.asarray(t.inv(latent[n]["value"])) for n, t in to_support.items()})

    @property
    def size(self) -> int:
        return sum(value.size for value in self.origin.values())

    def __call__(self, coordinates: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        sites, used = {}, 0
        for name, origin in sorted(self.origin.items()):
            part = coordinates[used : (used := used + prod(origin.shape))]
            sites[name] = Unconstrained(origin + part.reshape(origin.shape))
        return sites, jnp.zeros(())


class Problem(NamedTuple):
    """The call `model(**arguments)` and a chart for it, as a pytree."""

    model: Callable[..., Any]
    arguments: dict[str, Any]
    chart: Chart

    def run(self, coordinates: jax.Array) -> tuple[dict[str, Any], jax.Array]:
        """The model's trace at these coordinates, and the log Jacobian."""
        values, log_jacobian = self.chart(coordinates)
        terms = [log_jacobian]

        def choose(site: dict[str, Any]) -> Any:
            value = values[site["name"]] if _is_latent(site) else None
            if not isinstance(value, Unconstrained):
                return value
            transform = biject_to(site["fn"].support)
            constrained = transform(value.value)
            terms.append(transform.log_abs_det_jacobian(value.value, constrained).sum())
            return constrained

        model = handlers.substitute(self.model, substitute_fn=choose)
        return handlers.trace(model).get_trace(**self.arguments), jnp.asarray(sum(terms))

    def potential(self, coordinates: jax.Array, weights: Any = _WEIGHTS["posterior"]) -> jax.Array:
        """Minus the log density."""
        sites, log_jacobian = self.run(coordinates)
        likelihood, prior, measure = ([jnp.zeros(())] for _ in range(3))
        for site in sites.values():
            if site["type"] == "sample":
                scale = 1.0 if site["scale"] is None else site["scale"]
                term = jnp.sum(scale * site["fn"].log_prob(site["value"]))
                (likelihood if site["is_observed"] else prior).append(term)
                if "log_measure" in site["infer"]:
                    measure.append(site["infer"]["log_measure"](site["value"]))
        optional = zip(weights, (sum(prior), sum(measure), log_jacobian), strict=True)
        return -jnp.asarray(sum(likelihood) + sum(weight * term for weight, term in optional))


class Target:
    """A problem compiled, taking and returning NumPy arrays.

    `cost` is a rough guess of the seconds that a gradient takes. The methods plan their effort by
    it and never by the clock, so a result does not depend on how busy the machine is.
    """

    def __init__(self, problem: Problem, cost: float = 1e-4) -> None:
        self.problem, self.cost, self.size = problem, cost, problem.chart.size
        self._batch = int(np.clip(2**15 // self.size, 4, 128))
        self._compiled_values: dict[tuple[str, ...] | None, Compiled] = {}

    @cached_property
    def _evaluate(self) -> Compiled:
        return Compiled(_evaluate, self.problem)

    @cached_property
    def _heights(self) -> Compiled:
        return Compiled(_heights, self.problem)

    def compile(self, names: tuple[str, ...], gradient: bool = True) -> None:
        """Get `values` of these sites ready side by side with `potentials`, or else `heights`."""
        batch = np.zeros((self._batch, self.size)), np.int64(0)
        first = (self._evaluate, (*batch, np.zeros(3))) if gradient else (self._heights, batch)
        calls = [first, (self._values_of(names), batch)]
        if waiting := [call for call in calls if not call[0].is_ready]:
            in_threads(lambda call: call[0](*call[1]), waiting)

    def potentials(
        self, points: np.ndarray, density: Density = "posterior"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The potential and its gradient at each row; infinity where either is not finite."""
        evaluate, weights = self._evaluate, np.array(_WEIGHTS[density])
        return self._finite(*self._in_batches(lambda *batch: evaluate(*batch, weights), points))

    def heights(self, points: np.ndarray) -> np.ndarray:
        """The log posterior density at each row, which compiles far sooner than its gradient."""
        return np.nan_to_num(self._in_batches(self._heights, points), nan=-np.inf, neginf=-np.inf)

    @staticmethod
    def _finite(values: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, values, np.inf), np.where(finite[:, None], gradients, 0.0)

    def values(self, points: np.ndarray, names: tuple[str, ...] | None = None) -> dict[str, Any]:
        """The named sites at each row of `points`; by default the latent and deterministic ones."""
        return self._in_batches(self._values_of(names), points)

    def _values_of(self, names: tuple[str, ...] | None) -> Compiled:
        if names not in self._compiled_values:
            self._compiled_values[names] = Compiled(_values, (self.problem, names))
        return self._compiled_values[names]

    def _in_batches(self, function: Callable[..., Any], points: np.ndarray) -> Any:
        def run(start: int) -> Any:
            batch = np.zeros((self._batch, self.size))
            count = len(part := points[start : start + step])
            batch[:count] = part
            return jax.tree.map(lambda array: array[:count], function(batch, np.int64(count)))

        shared = -(-len(points) // N_CORES) if len(points) * self.cost > 2e-3 else len(points)
        step = max(min(self._batch, shared, int(0.5 / self.cost)), 1)
        parts = in_threads(run, range(0, len(points), step))
        return parts[0] if len(parts) == 1 else jax.tree.map(lambda *a: np.concatenate(a), *parts)


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _for_rows(function: Callable[[jax.Array], Any], points: jax.Array, count: jax.Array) -> Any:
    """`function` of the first `count` rows. One compilation serves a single point and a batch."""
    function = jax.jit(function)  # so that the two calls below share one trace

    def step(i: jax.Array, results: Any) -> Any:
        return jax.tree.map(lambda all, one: all.at[i].set(one), results, function(points[i]))

    shapes = jax.eval_shape(function, points[0])
    empty = jax.tree.map(lambda one: jnp.zeros((len(points), *one.shape), one.dtype), shapes)
    return jax.lax.fori_loop(0, count, step, empty)


def _evaluate(problem: Problem, points: jax.Array, count: jax.Array, weights: jax.Array) -> Any:
    return _for_rows(jax.value_and_grad(lambda x: problem.potential(x, weights)), points, count)


def _heights(problem: Problem, points: jax.Array, count: jax.Array) -> Any:
    return _for_rows(lambda x: -problem.potential(x), points, count)


def _values(fixed: tuple[Problem, Any], points: jax.Array, count: jax.Array) -> Any:
    problem, names = fixed

    def pick(point: jax.Array) -> dict[str, jax.Array]:
        sites = problem.run(point)[0]
        default = (n for n, s in sites.items() if _is_latent(s) or s["type"] == "deterministic")
        return {name: sites[name]["value"] for name in names or default}

    return _for_rows(pick, points, count)
