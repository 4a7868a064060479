"""The small objects that users pass to an estimator: priors and inference settings."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

NOISE_STRUCTURES = ("identical_isotropic", "isotropic", "diagonal", "full")
LOADING_PRIORS = ("normal", "ard", "sparse")
LIKELIHOODS = ("gaussian", "student_t")
NUTS_DRAWS = 1000  # a chain, before any extension


class UnsuitableModelError(ValueError):
    """The arguments are valid and so is the data, but the one cannot be fitted to the other."""


class FullNoiseError(UnsuitableModelError):
    """The views rule out full noise, but not diagonal noise."""


class DataWarning(UserWarning):
    """The data was fitted as given, but looks like a mistake. The message names the cure."""


def check_count(name: str, value: Any, least: int, most: float = inf, why: str = "") -> int:
    """Refuse anything but a whole number within its bounds; `why` explains the upper one."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if int(value) > most:
        raise ValueError(f"{name}={value} is too many: {why}. Ask for at most {most}.")
    return int(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...], other: str = "") -> None:
    """Refuse anything but one of `choices`; `other` describes what else the caller accepts."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}{other}, not {value!r}.")


def noise_structure(name: Any) -> str:
    """The name of a noise structure as it stands in `NOISE_STRUCTURES`."""
    name = name.replace(" ", "_") if isinstance(name, str) else name
    check_choice("noise", name, NOISE_STRUCTURES)
    return name


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The prior of the linear models, in units of each feature's `scale`.

    Parameters
    ----------
    location, scale : float or sequence with one value a feature, optional
        Where the features lie and how far they spread. By default, their sample means and
        standard deviations. Give both for a prior that does not depend on the data.
    intercept_scale : float
        The standard deviation of the normal prior on the intercept.
    loading_scale : float
        The rows of the loading matrix are normal with one unknown covariance, which makes the
        matrix matrix-Cauchy with this scale. Under ARD, it is the half-normal scale of a relevance.
    noise_scale : float
        The mean of the exponential prior on a noise variance or, under full noise, on the level
        around which the eigenvalues of a view's covariance lie.
    coupling_scale : float
        Two views with full noise: the scale of the matrix-Cauchy prior whose singular values are
        r / sqrt(1 - r^2) for the canonical correlations r.
    mismatch_scale : float
        With `matched="soft"`: the standard deviation of the difference between matched loadings.
    coefficient_scale : float
        The standard deviation of the effect of one standard deviation of a covariate.
    """

    location: Any = None
    scale: Any = None
    intercept_scale: float = 2.5
    loading_scale: float = 0.5
    noise_scale: float = 1.0
    coupling_scale: float = 2.0
    mismatch_scale: float = 0.2
    coefficient_scale: float = 1.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name not in ("location", "scale") and not (
                isinstance(value, Real) and 0 < float(value) < inf
            ):
                raise ValueError(f"The prior's {name} must be a positive number, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class MAP:
    """The posterior mode, or the maximum of the likelihood under `prior="flat"`.

    Parameters
    ----------
    max_iterations : int
        The most L-BFGS steps from one start.
    """

    max_iterations: int = 5000

    def __post_init__(self) -> None:
        check_count("max_iterations", self.max_iterations, 1)


@dataclass(frozen=True, kw_only=True)
class SVI:
    """Stochastic variational inference with a Gaussian guide.

    Parameters
    ----------
    draws : int, optional
        How many draws of the guide to keep, laid out as four chains. By default 1,000, or down to
        248 where a draw holds over 20,000 numbers.
    max_iterations : int
        The most natural-gradient steps. The fit stops sooner once they gain nothing.
    """

    draws: int | None = None
    max_iterations: int = 200

    def __post_init__(self) -> None:
        if self.draws is not None:
            check_count("draws", self.draws, 40)
        check_count("max_iterations", self.max_iterations, 1)


@dataclass(frozen=True, kw_only=True)
class NUTS:
    """The no-U-turn sampler, started from the variational fit.

    Parameters
    ----------
    chains : int
    draws : int, optional
        Draws a chain. By default 1,000, and more until the diagnostics pass.
    warmup : int, optional
        Adaptation steps a chain. By default they depend on how well the guide fits.
    target_accept : float, optional
        The least mean acceptance rate. By default it rises from 0.8 until no transition diverges.
    max_tree_depth : int
    """

    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    target_accept: float | None = None
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        check_count("chains", self.chains, 1)
        check_count("max_tree_depth", self.max_tree_depth, 1)
        if self.draws is not None:
            check_count("draws", self.draws, 10)
        if self.warmup is not None:
            check_count("warmup", self.warmup, 10)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept!r}.")


Method = MAP | SVI | NUTS


def method_settings(method: Any) -> Method | None:
    """The settings that a `method` argument stands for; None for "auto"."""
    if isinstance(method, Method):
        return method
    named: dict[str, Method | None] = {"auto": None, "map": MAP(), "svi": SVI(), "nuts": NUTS()}
    check_choice("method", method, tuple(named), " or settings such as NUTS(chains=4)")
    return named[method]


def planned_draws(settings: Method | None, size: int = 1) -> int:
    """How many draws of `size` numbers a method starts out to keep."""
    if isinstance(settings, NUTS):
        return settings.chains * (settings.draws or NUTS_DRAWS)
    if isinstance(settings, MAP):
        return 1
    return (settings or SVI()).draws or (1000 if size <= 20_000 else max(10**7 // size, 248))
