"""NUTS on the exact GP-LVM, started and whitened from the variational fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayeslatent.estimators.gplvm_fit import cost
from bayeslatent.inference import nuts
from bayeslatent.inference.diagnostics import Mixing, mixing
from bayeslatent.inference.guide import Guide, map_spectrum
from bayeslatent.inference.target import Problem, SiteChart, Target
from bayeslatent.models.gplvm.model import gplvm_model
from bayeslatent.models.gplvm.objective import Objective, State, pack, unpack
from bayeslatent.posterior.gplvm_axes import align_draws
from bayeslatent.settings import NUTS, NUTS_DRAWS

_DEAR_GRADIENT = 5e-4  # seconds: about 110 complete rows of one view
_LARGEST_DENSE = 1200  # coordinates; beyond it the metric is diagonal


class Sampled(NamedTuple):
    states: State  # aligned, with the chains end to end along a leading axis
    intercept: np.ndarray  # (chain and draw, feature), standardised
    chains: nuts.Chains


def sample(
    objective: Objective,
    start: State,
    intercept: np.ndarray,
    settings: NUTS,
    generator: np.random.Generator,
    progress: bool | None,
) -> Sampled:
    kernels, data = objective.kernels, objective.data
    views = unpack(kernels, start.log_hyper)
    origin = {"z": start.mean, "intercept": intercept}
    for view, values in enumerate(views):
        origin |= {f"{view}.{name}": np.asarray(np.log(value)) for name, value in values.items()}
    arguments = {
        "data": data,
        "view_sizes": tuple(sum(block.features.size for block in view) for view in data.views),
        "n_components": start.mean.shape[1],
        "kernel": kernels,
    }
    exact = State(start.mean, None, None, start.log_hyper)
    target = Target(Problem(gplvm_model, arguments, SiteChart(origin)), cost(objective, exact))

    def describe(points: np.ndarray) -> tuple[State, np.ndarray]:
        sites = target.values(points.reshape(-1, target.size))
        each = [{name: sites[f"{v}.{name}"] for name in view} for v, view in enumerate(views)]
        draws = State(sites["z"], None, None, pack(each))
        return align_draws(draws, start.mean, kernels), sites["intercept"]

    def diagnose(points: np.ndarray) -> Mixing:
        states, intercept = describe(points)
        parts = states.mean, states.log_hyper, intercept
        return mixing(np.concatenate([p.reshape(*points.shape[:2], -1) for p in parts], axis=-1))

    if target.cost > _DEAR_GRADIENT:
        # Extending and restarting until the diagnostics pass could take hours.
        draws, accept = settings.draws or NUTS_DRAWS, settings.target_accept or 0.9
        settings = replace(settings, draws=draws, target_accept=accept)
    guide = _curvature_guide(target)
    chains = nuts.sample(
        target, guide, settings, generator, diagnose, rough=True, progress=progress
    )
    return Sampled(*describe(chains.points), chains)


def _curvature_guide(target: Target) -> Guide:
    """The variational means are no mode, so some curvatures are negative: take their sizes."""
    step, origin = 1e-5, np.zeros(target.size)
    gradients = target.potentials(step * np.eye(target.size + 1, target.size))[1]
    curvature = (gradients[:-1] - gradients[-1]) / step
    dense = target.size <= _LARGEST_DENSE
    curvature = (curvature + curvature.T) / 2 if dense else np.diag(curvature)
    # Narrower than the posterior, whose ridges curve away from a Gaussian's straight axes.
    return Guide(origin, map_spectrum(lambda h: (abs(h) + 4) ** -0.5, curvature))
