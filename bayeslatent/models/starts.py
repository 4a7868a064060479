"""Starting values for the linear model, from the eigen-solvers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayeslatent.classical.solvers import canonical_pairs, compact_root, principal_axes, varimax
from bayeslatent.data.blocks import JITTER, Observations
from bayeslatent.data.views import view_slices
from bayeslatent.models.loadings import Free, Matched
from bayeslatent.models.priors import ScaledPrior
from bayeslatent.models.structures import Canonical, Full, Structure

_MANY_CELLS = 1e5
_REFILLS = 5


class Relevance(NamedTuple):
    """What goes with loadings under ARD, in the prior's units."""

    variance: np.ndarray  # (view, component): the squared relevances
    on: np.ndarray  # (view, component): whether the data shows any loading
    information: np.ndarray  # (feature, component): the data's precision for a loading
    prior_variance: np.ndarray  # (feature, component): of the normal that its prior is like


class Estimate(NamedTuple):
    """One value of the parameters."""

    mean: np.ndarray  # (feature,)
    loadings: np.ndarray  # (feature, component)
    noise: np.ndarray  # (feature,) variances, or a (feature, feature) covariance
    coefficients: np.ndarray | None = None  # (term, feature); None for least squares
    dof: float | None = None  # of Student-t rows
    relevance: Relevance | None = None


def eigen_starts(
    structure: Structure, prior: ScaledPrior, data: Observations
) -> Iterator[Estimate]:
    """Starts in order of promise, without end if the likelihood can have several maxima.

    For complete data the first is the maximum itself where that has a closed form: PCA under
    identical isotropic noise (Tipping and Bishop 1999), and CCA for two views with full noise.
    """
    root, k = _covariance_root(data), structure.n_components
    if isinstance(structure, Canonical):
        yield _canonical_start(root, structure, data)
        return
    # The maxima differ in which features they trust, so other guesses of the noise lead to them.
    # The guesses belong to the algorithm: every `random_state` must find the same mode.
    generator = np.random.default_rng(0)
    groups, guess, turn = structure.groups, prior.noise_unit, None
    if isinstance(structure, Full):
        yield _constrained(_multiview_start(root, structure, data), root, structure, prior, data)
    while True:
        free = _factor_start(root, guess, structure, prior, data)
        yield _constrained(free, root, structure, prior, data, guess, turn)
        if k == 0 or (groups.max() == 0 and structure.loadings.symmetry == "rotation"):
            return
        guess = prior.noise_unit * np.exp(generator.normal(0, 1.5, groups.max() + 1))[groups]
        if structure.loadings.symmetry == "permutation":
            turn = np.linalg.qr(generator.standard_normal((k, k)))[0] * generator.choice([-1, 1], k)


def leaves_only_noise(estimate: Estimate, structure: Structure, data: Observations) -> bool:
    """Whether each component is strong and nothing else is, so that no start can do better."""
    (d, k), n = estimate.loadings.shape, data.n_observed.min()
    complete = all(block.patterns is None for block in data.blocks)
    if (
        not complete
        or estimate.noise.ndim == 2
        or structure.loadings != Free()
        or not 0 < 4 * k < d
    ):
        return False
    squares = principal_axes(_covariance_root(data) / np.sqrt(estimate.noise), k + 1)[0] ** 2
    chance = (1 + np.sqrt(d / n)) ** 2
    return bool(squares[k] < 1.1 * chance and squares[k - 1] > 4 * chance)


def start_from_relations(
    structure: Structure, prior: ScaledPrior, data: Observations
) -> Estimate | None:
    """A start that finds exact relations: its noise is what the other features leave of each.

    It needs a noise variance for each feature, and more complete rows than features.
    """
    d, parts, n_rows = len(data.centre), [], 0.0
    for block in data.blocks:
        whole = slice(None) if block.patterns is None else block.patterns.observed.all(axis=1)
        parts.append(np.concatenate([block.weights[whole, :, :1], block.values[whole]], axis=-1))
        n_rows += block.n_rows[whole].sum()
    if n_rows < d + 3 or structure.groups.max() < d - 1:
        return None
    centred = np.linalg.qr(np.concatenate([p.reshape(-1, d + 1) for p in parts]), mode="r")[1:, 1:]
    root = centred / np.sqrt(n_rows)
    left = 1 / (np.linalg.inv(np.linalg.qr(_jittered(root, data), mode="r")) ** 2).sum(axis=1)
    left = np.maximum(left * n_rows / (n_rows - d), prior.noise_floor)
    loadings = _factor_start(root, left, structure, prior, data).loadings
    return Estimate(data.centre, loadings, left)


def start_from_scores(
    scores: np.ndarray,
    residuals: np.ndarray,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
) -> Estimate:
    """The regression of the centred data on another method's (row, component) scores."""
    rows = np.nan_to_num(residuals) / np.sqrt(data.n_observed)
    # Shrinking a little leaves some noise even where the scores reproduce a feature.
    loadings = 0.99 * rows.T @ np.linalg.qr(scores - scores.mean(axis=0))[0]
    loadings = np.pad(loadings, ((0, 0), (0, structure.n_components)))[:, : structure.n_components]
    root = _covariance_root(data)
    return _constrained(
        _with_noise(loadings, root, structure, prior, data), root, structure, prior, data
    )


def _covariance_root(data: Observations) -> np.ndarray:
    """With missing cells it keeps the variances and understates the correlations."""
    rows = np.concatenate([block.values.reshape(-1, len(data.centre)) for block in data.blocks])
    return compact_root(rows) / np.sqrt(data.n_observed)


def _jittered(root: np.ndarray, data: Observations) -> np.ndarray:
    return np.concatenate([root, np.diag(np.sqrt(JITTER * data.variance))])


def _canonical_start(root: np.ndarray, structure: Structure, data: Observations) -> Estimate:
    root, k = _jittered(root, data), structure.n_components
    x, y = (root[:, view] for view in view_slices(structure.view_sizes))
    correlations, weights_x, weights_y = canonical_pairs(x, y)
    loadings = np.concatenate([x.T @ (x @ weights_x[:, :k]), y.T @ (y @ weights_y[:, :k])])
    loadings *= np.sqrt(correlations[:k])
    return Estimate(data.centre, loadings, _within_views(root, loadings, structure))


def _multiview_start(root: np.ndarray, structure: Structure, data: Observations) -> Estimate:
    """From the principal axes of the views, each whitened by its own covariance."""
    root, views = _jittered(root, data), view_slices(structure.view_sizes)
    bases, triangles = zip(*(np.linalg.qr(root[:, view]) for view in views), strict=True)
    values, axes = principal_axes(np.hstack(bases), structure.n_components)
    shared = np.maximum(values**2 - 1, 0.01) * len(views) / (len(views) - 1)
    blocks = []
    for view, triangle in zip(views, triangles, strict=True):
        left, correlations, right = np.linalg.svd(axes[view] * np.sqrt(shared), full_matrices=False)
        blocks.append(triangle.T @ left * np.minimum(correlations, 0.99) @ right)
    loadings = np.concatenate(blocks)
    return Estimate(data.centre, loadings, _within_views(root, loadings, structure))


def _factor_start(
    root: np.ndarray,
    guess: np.ndarray,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
) -> Estimate:
    """The best loadings when the noise variances are known up to a factor."""
    whitened, (d, k) = root / np.sqrt(guess), (len(guess), structure.n_components)
    values, axes = principal_axes(whitened, k)
    level = ((whitened - whitened @ axes @ axes.T) ** 2).sum() / (d - k)
    loadings = np.sqrt(guess)[:, None] * axes * np.sqrt(np.maximum(values**2 - level, 0))
    estimate = _with_noise(loadings, root, structure, prior, data)
    scattered = data.blocks[-1].values.shape[1] == 1 and data.n_rows * d > _MANY_CELLS
    if scattered and k and estimate.noise.ndim == 1:
        return _refilled(estimate, guess, structure, prior, data)
    return estimate


def _refilled(
    estimate: Estimate,
    guess: np.ndarray,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
) -> Estimate:
    """Gaps at their means weaken the loadings and pass for noise, so fill them from the estimate.

    A round costs a fraction of a gradient, and shrinks the error by the share of missing cells.
    """
    sd = np.sqrt(guess)
    shape = sum(block.values.size for block in data.blocks) // len(sd), len(sd)
    (given, missing, filled), used = np.empty((3, *shape), np.float32), 0
    for block in data.blocks:
        at = slice(used, used := used + block.values.size // len(sd))
        np.divide(block.values, sd, out=given[at].reshape(block.values.shape))
        np.subtract(1, block.observed[:, None], out=missing[at].reshape(block.values.shape))
    axes = np.linalg.qr(estimate.loadings / sd[:, None])[0].astype(np.float32)
    scores = given @ axes
    for _ in range(_REFILLS):
        np.matmul(scores, axes.T, out=filled)
        filled *= missing
        filled += given
        axes = np.linalg.qr(filled.T @ scores)[0]
        scores = filled @ axes
    filled -= scores @ axes.T
    errors = np.multiply(filled, np.subtract(1, missing, out=missing), out=filled)
    left = np.einsum("ij,ij->j", errors, errors) * guess / data.n_observed
    left *= len(sd) / (len(sd) - structure.n_components)
    variances, turn = np.linalg.eigh((scores.T @ scores).astype(float) / data.n_rows)
    signal = np.maximum(variances - np.mean(left / guess), 0.1 * variances)
    loadings = sd[:, None] * (axes @ turn) * np.sqrt(np.abs(signal))
    floor = 1e-3 * data.variance
    alone = data._replace(variance=np.maximum(left, floor))
    noise = _with_noise(0 * loadings, given, structure, prior, alone).noise
    return Estimate(data.centre, loadings, noise)


def _constrained(
    free: Estimate,
    root: np.ndarray,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
    guess: np.ndarray | None = None,
    turn: np.ndarray | None = None,
) -> Estimate:
    """Something near `free` that is matched, or not negative, if the structure asks for that."""
    kind, loadings, unit = structure.loadings, free.loadings, prior.loading_unit[:, None]
    guess = prior.noise_unit if guess is None else guess
    if isinstance(kind, Matched):
        # Given the noise, only the views' precision-weighted mean says anything about W.
        precision = (unit[:, 0] ** 2 / guess).reshape(2, -1)
        total = np.sqrt(precision.sum(axis=0))
        pooled = ((root / unit.T).reshape(len(root), 2, -1) * precision).sum(axis=1) / total
        values, axes = principal_axes(pooled, structure.n_components)
        loadings = unit * np.tile(0.9 * axes * values / total[:, None], (2, 1))
    elif kind.symmetry != "permutation":
        return free
    if kind.symmetry == "permutation":
        loadings = loadings @ varimax(loadings / unit)
        loadings = loadings * np.where(((loadings / unit) ** 3).sum(axis=0) < 0, -1, 1)
        loadings = np.maximum(loadings if turn is None else loadings @ turn, 0.01 * unit)
    # The noise that one step of EM gives, which unlike S - W W' is always positive.
    weighted = loadings / guess[:, None]
    unsure = np.linalg.inv(loadings.T @ weighted + np.eye(structure.n_components))
    errors = root - root @ weighted @ unsure @ loadings.T
    errors = np.concatenate([errors, np.linalg.cholesky(unsure).T @ loadings.T])
    left = data._replace(variance=(errors**2).sum(axis=0) + JITTER * data.variance)
    noise = _with_noise(0 * loadings, errors, structure, prior, left).noise
    return Estimate(data.centre, loadings, noise)


def _with_noise(
    loadings: np.ndarray,
    root: np.ndarray,
    structure: Structure,
    prior: ScaledPrior,
    data: Observations,
) -> Estimate:
    """Complete the loadings with the variance that they leave."""
    if isinstance(structure, Canonical | Full):
        noise = _within_views(_jittered(root, data), loadings, structure)
        return Estimate(data.centre, loadings, noise)
    groups = structure.groups
    left = np.maximum(data.variance - (loadings**2).sum(axis=1), 0) + JITTER * data.variance
    relative = np.bincount(groups, left / prior.noise_unit) / np.bincount(groups)
    noise = np.maximum(prior.noise_unit * relative[groups], prior.noise_floor)
    return Estimate(data.centre, loadings, noise)


def _within_views(root: np.ndarray, loadings: np.ndarray, structure: Structure) -> np.ndarray:
    left = root.T @ root - loadings @ loadings.T
    return block_diag(*(left[view, view] for view in view_slices(structure.view_sizes)))
