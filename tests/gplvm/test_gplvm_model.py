"""The fast formulas against slow, obvious ones, and the bounds against the generative model."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special, stats

from bayeslatent.estimators.gplvm_ascent import Ascent
from bayeslatent.kernels import RBF, Linear, Matern52, Polynomial
from bayeslatent.models import gplvm_model, group_columns
from bayeslatent.models.gplvm import dense, expectations
from bayeslatent.models.gplvm.columns import LEAST_NOISE
from bayeslatent.models.gplvm.expectations import Basis, Inputs, psi_statistics, sigma_points
from bayeslatent.models.gplvm.model import hyperparameters, view_kernels
from bayeslatent.models.gplvm.objective import Objective, State, pack, unpack
from bayeslatent.models.gplvm.uncollapsed import best_weights, row_sums, uncollapsed_bound
from bayeslatent.posterior.gplvm_axes import align_draws, sort_axes
from bayeslatent.posterior.gplvm_density import LatentDensity
from bayeslatent.posterior.gplvm_mapping import Mapping
from bayeslatent.posterior.gplvm_rows import place_rows

seeds = st.integers(0, 2**32 - 1)
SIZES = (4, 2)


def example(seed, n=12, q=2, missing=True, kernel=("rbf", "matern52")):
    """Two views in odd units, and an arbitrary exact state."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 6)) * [1, 2, 3, 4, 50, 60] + 7
    if missing:
        x[:2, 0] = x[3, 2] = x[-3:, 4:] = np.nan
    kernels = view_kernels(kernel, 2, q)
    log_hyper = pack([hyperparameters(k) for k in kernels])
    state = State(rng.normal(size=(n, q)), None, None, rng.normal(-0.3, 0.3, len(log_hyper)))
    return x, Objective(group_columns(x, SIZES), kernels), state


def columns(x, objective, state):
    """Each feature's observed rows, kernel and noise, in standardised units."""
    views = unpack(objective.kernels, state.log_hyper)
    for j, view in enumerate(np.repeat([0, 1], SIZES)):
        values = dict(views[view])
        noise = values.pop("noise") + LEAST_NOISE
        yield j, ~np.isnan(x[:, j]), objective.kernels[view].with_hyperparameters(values), noise


def dense_likelihood(x, objective, state, intercept, intercept_variance=0.0):
    total, (centre, scale) = 0.0, objective.data[1:3]
    for j, rows, kernel, noise in columns(x, objective, state):
        covariance = kernel(state.mean[rows]) + noise * np.eye(rows.sum()) + intercept_variance
        mean = np.full(rows.sum(), centre[j] + scale[j] * intercept[j])
        total += stats.multivariate_normal(mean, scale[j] ** 2 * covariance).logpdf(x[rows, j])
    return total


def psi_example(kernel, n=5):
    rng = np.random.default_rng(0)
    inputs = Inputs(rng.normal(size=(n, 2)), rng.uniform(0.05, 0.6, (n, 2)))
    mask = np.column_stack([np.ones(n), np.arange(n) % 3 > 0])[..., None]
    values = np.dstack([rng.normal(size=(n, 2, 3)), np.ones((n, 2))]) * mask
    return Basis(kernel, rng.normal(size=(4, 2)), np.tril(rng.normal(size=(4, 4)))), inputs, values


@pytest.mark.parametrize(
    ("kind", "hasty"),
    [(RBF, False), (RBF, True), (Linear, False), (Matern52, False), (Polynomial, False)],
)
def test_psi_statistics_agree_with_monte_carlo(kind, hasty):
    kernel, rng = kind(lengthscale=[0.8, 1.7], variance=1.3), np.random.default_rng(1)
    basis, inputs, values = psi_example(kernel)
    inputs = inputs._replace(nodes=sigma_points((5, 2), 100_000, rng))
    z = rng.normal(inputs.mean, np.sqrt(inputs.variance), (40_000, 5, 2)).reshape(-1, 2)
    k = (kernel(z, basis.inducing) @ basis.whitener.T).reshape(-1, 5, 4)
    draws = (
        kernel.diagonal(z).reshape(-1, 5) @ values[..., -1],
        np.einsum("ngw,snm->sgwm", values, k),
        np.einsum("ng,snm,snl->sgml", values[..., -1], k, k),
    )
    both, alone = psi_statistics(basis._replace(hasty=hasty), inputs, [values, values[:, 1:]])
    for found, single, drawn in zip(both, alone, draws, strict=True):
        error = drawn.std(axis=0) / np.sqrt(len(drawn))
        assert (abs(found - drawn.mean(axis=0)) < 5 * error + 1e-9).all()
        assert_allclose(single, found[1:])


@pytest.mark.parametrize("kernel", [RBF(), Matern52()])
def test_chunks_of_rows_change_neither_statistics_nor_gradient(kernel, monkeypatch):
    basis, inputs, values = psi_example(kernel, n=11)
    inputs = inputs._replace(nodes=sigma_points((11, 2), 4, np.random.default_rng(0)))

    def total(inputs):
        return sum(part.sum() for part in psi_statistics(basis, inputs, [values])[0])

    def evaluate():
        with jax.enable_x64(True):
            value, slopes = jax.jit(jax.value_and_grad(lambda i: total(i)))(inputs)
            return np.r_[total(inputs), value, np.ravel(slopes.mean), np.ravel(slopes.variance)]

    whole = evaluate()
    monkeypatch.setattr(expectations, "ROWS_A_CHUNK", 4)
    assert_allclose(evaluate(), whole, atol=1e-10)


@given(seeds, st.booleans())
def test_exact_likelihood_is_the_dense_gaussian(seed, missing):
    x, objective, state = example(seed, missing=missing)
    best = Mapping(objective, state).intercept
    assert_allclose(objective.terms(state).bound, dense_likelihood(x, objective, state, best))


@given(seeds, st.sampled_from(["rbf", "linear", "laplace"]))
def test_sparse_bound_meets_the_exact_likelihood_at_the_inputs_and_is_below_it_elsewhere(
    seed, kernel
):
    _, objective, state = example(seed, kernel=(kernel, "matern52"))
    exact, inducing = objective.terms(state).bound, np.stack([state.mean] * 2)
    assert_allclose(objective.terms(state._replace(inducing=inducing)).bound, exact, atol=1e-5)
    assert objective.terms(state._replace(inducing=inducing[:, :5])).bound < exact - 1e-3


def test_model_density_is_the_objective_plus_the_priors():
    x, objective, state = example(0)
    intercept = Mapping(objective, state).intercept
    views, sites = unpack(objective.kernels, state.log_hyper), {}
    prior = 0.0
    for v, values in enumerate(views):
        sites |= {f"{v}.{name}": value for name, value in values.items()}
        prior += stats.expon.logpdf(values["noise"]) + stats.lognorm(2).logpdf(values["variance"])
        prior += stats.invgamma(1).logpdf(values["lengthscale"]).sum()
    sites |= {"z": state.mean, "intercept": intercept}
    arguments = {"view_sizes": SIZES, "kernel": objective.kernels}
    with jax.enable_x64(True):
        joint = float(jax.jit(lambda s: log_density(gplvm_model, (x,), arguments, s)[0])(sites))
        own = float(jax.jit(objective.log_prior)(state.log_hyper))
    rest = stats.norm.logpdf(state.mean).sum() + stats.norm(0, 2.5).logpdf(intercept).sum()
    assert_allclose(joint, objective.terms(state).bound + prior + rest)
    assert_allclose(own, prior + state.log_hyper.sum())


def test_model_generates_columns_with_the_kernels_covariance():
    z = np.array([[0.0], [0.5], [2.0]])
    sites = {"z": z, "intercept": np.full(4000, 3.0), "0.noise": 0.2, "0.variance": 1.5}
    model = handlers.substitute(gplvm_model, sites | {"0.lengthscale": np.array([0.7])})

    def generate(key):
        seeded = handlers.trace(handlers.seed(model, key))
        return seeded.get_trace(view_sizes=(4000,), n_components=1, n_rows=3)["x"]["value"]

    x = np.asarray(jax.jit(generate)(jax.random.key(0)))
    assert_allclose(np.cov(x), RBF(lengthscale=0.7, variance=1.5)(z) + 0.2 * np.eye(3), atol=0.15)
    assert_allclose(x.mean(axis=1), 3, atol=0.1)


def test_variational_bound_is_tight_for_sharp_inputs_and_below_the_evidence_for_wide_ones():
    x, objective, state = example(1, n=6, q=1, kernel="rbf")
    rng, zero = np.random.default_rng(0), np.zeros(6)

    def bound(log_variance):
        inducing = np.stack([np.vstack([state.mean, np.linspace(-3, 3, 12)[:, None]])] * 2)
        moved = state._replace(log_variance=np.full((6, 1), log_variance), inducing=inducing)
        return objective.terms(moved).objective

    def integrated(z):
        return dense_likelihood(x, objective, state._replace(mean=z), zero, 2.5**2)

    entropy = 6 * stats.norm(0, np.exp(-10)).entropy()
    expected = integrated(state.mean) + stats.norm.logpdf(state.mean).sum() + entropy
    assert_allclose(bound(-20.0), expected, atol=1e-4)
    draws = [integrated(rng.normal(size=(6, 1))) for _ in range(200)]
    assert bound(-1.0) < special.logsumexp(draws) - np.log(200)


def variational_example(seed, kernel):
    _, objective, state = example(seed, kernel=(kernel, "matern52"))
    rng = np.random.default_rng(seed)
    state = state._replace(
        log_variance=rng.normal(-2, 0.5, (12, 2)), inducing=rng.normal(size=(2, 5, 2))
    )
    return objective._replace(nodes=sigma_points((12, 2), 4, rng)), state


@given(seeds, st.sampled_from(["rbf", "linear"]))
def test_uncollapsed_bound_meets_the_collapsed_one_only_at_the_best_weights(seed, kernel):
    objective, state = variational_example(seed, kernel)
    sums, collapsed = row_sums(objective, state, 1), objective.terms(state).objective
    best, other = (best_weights(objective, state, row_sums(objective, state, f)) for f in (1, 2))
    assert_allclose(uncollapsed_bound(objective, state, sums, best, 1), collapsed, rtol=1e-10)
    assert uncollapsed_bound(objective, state, sums, other, 1) < collapsed - 0.01


@given(seeds, st.sampled_from(["rbf", "linear"]))
def test_bounds_of_batches_average_to_the_bound_of_all_rows(seed, kernel):
    objective, state = variational_example(seed, kernel)
    weights, bounds = best_weights(objective, state, row_sums(objective, state, 1)), []
    for rows in np.random.default_rng(seed).permutation(12).reshape(3, 4):
        batch = objective._replace(data=objective.data.batch(rows), nodes=objective.nodes[rows])
        own = state._replace(mean=state.mean[rows], log_variance=state.log_variance[rows])
        bounds.append(uncollapsed_bound(batch, own, row_sums(batch, own, 3), weights, 3))
    assert_allclose(np.mean(bounds), objective.terms(state).objective, rtol=1e-10)
    assert np.ptp(bounds) > 0.01


def test_a_subset_of_rows_has_their_own_likelihood():
    x, objective, state = example(0)
    rows = np.array([0, 2, 3, 5, 8, 11])
    subset = objective._replace(data=objective.data.subset(rows))
    state = state._replace(mean=state.mean[rows])
    expected = dense_likelihood(x[rows], subset, state, Mapping(subset, state).intercept)
    sparse = state._replace(inducing=np.stack([state.mean] * 2))
    assert_allclose(subset.terms(sparse).bound, expected, atol=1e-5)


@given(seeds, st.booleans())
def test_mapping_is_gaussian_process_regression(seed, sparse):
    x, objective, state = example(seed)
    state = state._replace(inducing=np.stack([state.mean] * 2) if sparse else None)
    points = np.random.default_rng(seed + 1).normal(size=(3, 2))
    mean, variance = Mapping(objective, state).moments(points)
    cells = (x - objective.data.centre) / objective.data.scale
    for j, rows, kernel, noise in columns(x, objective, state):
        cross = kernel(points, state.mean[rows]) + 2.5**2
        gain = cross @ np.linalg.inv(kernel(state.mean[rows]) + 2.5**2 + noise * np.eye(rows.sum()))
        assert_allclose(mean[:, j], gain @ cells[rows, j], atol=1e-4)
        left = kernel.diagonal(points) + 2.5**2 + noise - (gain * cross).sum(axis=1)
        assert_allclose(variance[:, j], left, atol=1e-4)


def test_new_rows_agree_with_quadrature_where_the_posterior_has_two_modes():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(150, 1))
    x = np.hstack([z**2, z, np.sin(2 * z)]) + 0.1 * rng.normal(size=(150, 3))
    objective = Objective(group_columns(x, (3,)), view_kernels("rbf", 1, 1))
    mapping = Mapping(objective, State(z, None, None, np.log([0.01, 1.2, 4.0])))
    rows = np.array([[1, np.nan, np.nan], [1, 1, 0.9], [np.nan, -0.5, np.nan]])
    cells = (rows - objective.data.centre) / objective.data.scale
    placed, grid = place_rows(mapping, cells), np.linspace(-5, 5, 4001)[:, None]
    mean, variance = mapping.moments(grid)
    for i, row in enumerate(cells):
        likelihood = np.nansum(stats.norm(mean, np.sqrt(variance)).logpdf(row), axis=1)
        joint = np.exp(likelihood + mapping.density.log_density(grid)) * 10 / 4000
        weights = joint / joint.sum()
        assert_allclose(placed.log_density[i], np.log(joint.sum()), atol=0.1)
        for (found, spread), values, own in (
            (placed.scores, grid, 0),
            (placed.cells, mean, variance),
        ):
            centre = weights @ values
            sd = np.sqrt(weights @ ((values - centre) ** 2 + own))
            assert (abs(found[i] - centre) < 0.15 * sd).all()
            assert_allclose(np.sqrt(spread[i]), sd, rtol=0.1)
    assert placed.scores[1][0] > 0.8


def test_latent_density_integrates_to_one_and_matches_its_draws():
    rng = np.random.default_rng(0)
    scores = rng.choice([-1, 1], (300, 1)) + 0.1 * rng.normal(size=(300, 1))
    density, grid = LatentDensity.of(scores, np.zeros(1), np.ones(1)), np.linspace(-6, 6, 6001)
    mass = np.exp(density.log_density(grid[:, None])) * 0.002
    assert_allclose(mass.sum(), 1, atol=1e-6)
    assert mass[abs(grid) < 0.5].sum() < 0.01
    draws = density.sample(5000, rng)[:, 0]
    assert stats.kstest(draws, lambda at: np.interp(at, grid, mass.cumsum())).pvalue > 1e-3


@given(seeds)
def test_sorting_and_aligning_axes_undo_a_shuffle_and_keep_the_likelihood(seed):
    _, objective, state = example(seed, q=3, kernel=("rbf", RBF() + Linear()))
    ordered = sort_axes(state, objective.kernels)
    assert_allclose(objective.terms(ordered).bound, objective.terms(state).bound)
    draws = State(ordered.mean[None], None, None, ordered.log_hyper[None])
    back = align_draws(draws, state.mean, objective.kernels)
    assert_allclose(back.mean[0], state.mean)
    assert_allclose(back.log_hyper[0], state.log_hyper)


def test_axes_stay_as_they_are_under_a_kernel_that_tells_them_apart():
    def first_counts_double(x, y):
        return x @ y.T + x[:, :1] @ y[:, :1].T

    for seed in range(4):
        _, objective, state = example(seed, kernel=first_counts_double)
        assert sort_axes(state, objective.kernels) is state


def test_ascent_learns_scales_a_million_apart():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), 50)
    curvature, top = 100.0**groups * rng.uniform(1, 3, 200), rng.normal(size=200)

    def function(point):
        return -curvature @ (point - top) ** 2 / 2, curvature * (top - point)

    ascent = Ascent(function, np.ones_like, groups, np.zeros(200))
    ascent.advance(150)
    assert_allclose(ascent.point, top, atol=1e-5)


def test_solving_by_halves_gives_the_plain_solution_and_gradient(monkeypatch):
    monkeypatch.setattr(dense, "LARGEST_LEAF", 3)
    rng = np.random.default_rng(0)
    roots, rows = rng.normal(size=(2, 7, 9)), rng.normal(size=(2, 3, 7))

    def by_halves(roots, rows):
        solution, log_det = dense.solve(roots @ roots.mT, rows)
        return (solution**3).sum() + (log_det**2).sum()

    def plain(roots, rows):
        inverse = jax.numpy.linalg.inv(roots @ roots.mT)
        return ((rows @ inverse) ** 3).sum() + (jax.numpy.linalg.slogdet(inverse)[1] ** 2).sum()

    with jax.enable_x64(True):
        both = [jax.jit(jax.value_and_grad(f, (0, 1)))(roots, rows) for f in (by_halves, plain)]
        jax.tree.map(assert_allclose, *both)
