"""Where a chart leaves nothing out, its log Jacobian is that of automatic differentiation."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gammaln

import bayeslatent as bl
from bayeslatent.data.blocks import reduce_rows
from bayeslatent.data.terms import term_mask
from bayeslatent.models.ard_start import settle_relevance
from bayeslatent.models.charts import chart_around
from bayeslatent.models.charts.pieces import Reader
from bayeslatent.models.options import choose_structure
from bayeslatent.models.priors import scale_prior
from bayeslatent.models.starts import eigen_starts


def surplus(chart, read):
    """The declared log Jacobian less the true one, at a random point."""

    def flat(point):
        sites, log_jacobian = read(point)
        return jnp.concatenate([jnp.ravel(site) for site in sites.values()]), log_jacobian

    point = np.random.default_rng(0).standard_normal(chart.size)
    with jax.enable_x64(True):
        jacobian, declared = map(np.asarray, jax.jit(jax.jacfwd(flat, has_aux=True))(point))
    return declared - np.linalg.slogdet(jacobian)[1]


def prepare(noise, sizes, k, own_terms=(), n_terms=0, **options):
    truth = bl.datasets.make_views(noise, view_sizes=sizes, n_components=3, missing=0.1)
    values, generator = np.hstack(truth.views), np.random.default_rng(0)
    values[:, sizes[0] :] += 2 * np.outer(generator.normal(size=300), np.ones(sizes[1]))
    design = generator.normal(size=(300, n_terms))
    data = reduce_rows(values, design, applies=term_mask(n_terms, sizes, own_terms))
    structure = choose_structure(noise, sizes, k, **options)
    given = structure, scale_prior(bl.Prior(), structure, data), data
    return next(eigen_starts(*given))._replace(dof=4.0), given


@pytest.mark.parametrize("prior", ["ard", "sparse"])
def test_the_chart_of_ard_counts_signs_and_orders_and_nothing_else(prior):
    start, given = prepare("diagonal", (40, 30), 6, (1, 2), 4, loading_prior=prior)
    estimate = settle_relevance(start, *given, 1)[0]
    n_on = estimate.relevance.on.any(axis=0).sum()
    # Three are shared and one is private. Plain ARD also finds what the views' own terms leave.
    assert n_on == {"ard": 5, "sparse": 4}[prior]
    chart = chart_around(estimate, *given, (1, 2), 2.0)
    assert surplus(chart, chart) == pytest.approx(np.log(2**n_on * math.perm(6, n_on)), abs=1e-6)


def test_the_chart_of_positive_matched_loadings_counts_orders_and_nothing_else():
    start, given = prepare("isotropic", (4, 4), 3, (), 2, matched=True, nonnegative=True)
    chart = chart_around(start, *given, (), 2.0)
    assert surplus(chart, chart) == pytest.approx(gammaln(4), abs=1e-8)


def test_the_mean_s_coordinates_under_full_noise():
    start, given = prepare("full", (4, 3), 2, (4, 3), 9)
    mean = chart_around(start, *given, (4, 3), 2.0).mean

    def read(point):
        reader = Reader(point)
        return mean.read(reader, None), reader.log_jacobian

    assert surplus(mean, read) == pytest.approx(0, abs=1e-8)
