"""The methods on models whose answers are known exactly."""

from typing import NamedTuple

import arviz_stats.base
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import bayeslatent as bl
from bayeslatent.inference import evidence, fit
from bayeslatent.inference.diagnostics import mixing
from bayeslatent.inference.runtime import Compiled


def normal_model(x):
    """The conjugate normal model: a variance, and a mean whose prior scales with it."""
    variance = numpyro.sample("variance", dist.InverseGamma(3.0, 2.0))
    mean = numpyro.sample("mean", dist.Normal(0.0, 2 * variance**0.5))
    numpyro.sample("x", dist.Normal(mean, variance**0.5), obs=x)


@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_a_conjugate_model_s_posterior_and_evidence(method):
    x = np.random.default_rng(0).normal(1, 3, 30)
    result = fit(normal_model, x=x, method=method)
    exact = stats.multivariate_t(shape=2 / 3 * (np.eye(30) + 4), df=6).logpdf(x)
    report = result.report
    assert report.converged
    assert report.log_evidence == pytest.approx(exact, abs=3 * report.log_evidence_se)
    assert report.log_evidence_se < 0.05
    assert exact - 0.1 < report.elbo < exact + 3 * report.elbo_se
    rate = 2 + (x @ x - x.sum() ** 2 / 30.25) / 2
    assert result.draws["variance"].mean() == pytest.approx(rate / 17, rel=0.03)
    assert result.draws["mean"].std() == pytest.approx(np.sqrt(rate / 17 / 30.25), rel=0.07)


def test_map_maximises_the_density_of_the_sites():
    x = np.random.default_rng(0).normal(1, 3, 30)
    found = fit(normal_model, x=x, method="map", start={"mean": 5}).draws
    assert found["mean"].shape == (1, 1)
    assert found["mean"] == pytest.approx(x.sum() / 30.25, rel=1e-5)
    assert found["variance"] == pytest.approx((2 + (x @ x - x.sum() ** 2 / 30.25) / 2) / 19.5, 1e-5)
    with pytest.raises(ValueError, match="no latent site named average"):
        fit(normal_model, x=x, start={"average": 5})


def test_map_climbs_the_nearest_mode_of_a_model_at_any_scale():
    def wavy(y, unit):
        angle = numpyro.sample("angle", dist.Normal(0.0, 100 * unit)) / unit
        numpyro.sample("y", dist.Normal(jnp.sin(angle), 0.3), obs=y)

    for unit in np.array([1.0, 1e4]):
        found = fit(wavy, y=np.array(0.4), unit=unit, method="map", start={"angle": 0})
        assert found.draws["angle"] / unit == pytest.approx(np.arcsin(0.4), abs=1e-3)


@pytest.fixture
def jax_events():
    events = []

    def listen(name, *_, **__):
        events.append(name.rpartition("/")[2])

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("method", ["map", "svi", bl.NUTS(chains=2, draws=200)], ids=str)
def test_a_refit_sees_what_the_model_reads_and_compiles_only_new_code(method, jax_events):
    prior = {"mean": 0.0}

    def model(sd):
        numpyro.sample("x", dist.Normal(prior["mean"], sd))

    def refit(sd):
        jax_events.clear()
        return fit(model, sd=np.array(sd), method=method).draws["x"].mean()

    assert refit(0.1) == pytest.approx(0, abs=0.05)
    prior["mean"] = 5.0
    assert refit(0.1) == pytest.approx(5, abs=0.05)
    assert refit(0.2) == pytest.approx(5, abs=0.05)
    assert "backend_compile_duration" not in jax_events
    prior["mean"] = float(np.random.default_rng().normal())  # which no cache has seen
    refit(0.2)
    assert "backend_compile_duration" in jax_events


def test_a_refit_sees_what_the_chart_reads():
    visible = {"scale": 1.0}

    class Scaled(NamedTuple):
        size: int = 1

        def __call__(self, coordinates):
            sites = {"variance": jnp.full((), visible["scale"]), "mean": coordinates[0]}
            return sites, jnp.zeros(())

    for visible["scale"] in (1.0, 2.0):
        found = fit(normal_model, x=np.ones(3), chart=Scaled(), method="map")
        assert found.draws["variance"] == visible["scale"]


def call(fixed):
    function, *arguments = fixed
    return function(*arguments)


@pytest.mark.parametrize("wrap", [np.asarray, jnp.asarray, lambda a: a.astype(int, copy=False)])
@pytest.mark.parametrize("size", [3, 100_000])
def test_compiled_code_follows_one_cell_of_a_constant(size, wrap, jax_events):
    table = np.zeros(size)

    def total():
        return Compiled(call, [lambda x: jax.jit(lambda: x @ wrap(table))(), np.ones(size)])()

    table[size // 2] = 1
    first = table.copy()
    assert total() == 1
    table[size // 2] = 2
    assert total() == 2
    table = first
    assert total() == 1
    table = np.ones(size)
    assert total() == size
    jax_events.clear()
    assert total() == size
    assert "backend_compile_duration" not in jax_events


def test_compiled_code_follows_the_choice_of_an_argument_a_name_and_a_callback():
    first, second = np.zeros(5000), np.ones(5000)
    assert Compiled(call, [lambda a, b: a.max(), first, second])() == 0
    assert Compiled(call, [lambda a, b: b.max(), first, second])() == 1
    for name in "ab":
        assert list(Compiled(call, [lambda name: {name: jnp.ones(())}, name])()) == [name]
    shape = jax.ShapeDtypeStruct((), np.float32)
    for value in (1.0, 2.0):
        outside = [lambda value: jax.pure_callback(lambda: np.float32(value), shape), value]
        assert Compiled(call, outside)() == value


def banana(bend):
    first = numpyro.sample("first", dist.Normal())
    numpyro.sample("second", dist.Normal(bend * first**2, 1.0).expand([8]))


@pytest.mark.slow
def test_auto_goes_on_to_nuts_only_where_the_guide_fails():
    assert fit(banana, bend=np.array(0.0)).report.method == "svi"
    curved = fit(banana, bend=np.array(1.0))
    assert curved.report.method == "nuts"
    assert curved.draws["first"].std() == pytest.approx(1, abs=0.08)
    assert curved.report.log_evidence == pytest.approx(0, abs=4 * curved.report.log_evidence_se)


def test_a_wide_gaussian_takes_few_steps_a_draw():
    def wide(sd):
        numpyro.sample("x", dist.Normal(3.0, sd))

    sd = np.linspace(0.7, 1.4, 1000)
    result = fit(wide, sd=sd, method=bl.NUTS(draws=250))
    standard = (result.draws["x"] - 3) / sd
    assert result.stats["n_steps"].mean() < 4  # the plain leapfrog step needs 15 or more
    assert standard.mean() == pytest.approx(0, abs=0.005)
    assert standard.var() == pytest.approx(1, abs=0.01)


def test_a_run_that_is_too_short_says_so():
    x = np.random.default_rng(0).normal(1, 3, 30)
    result = fit(normal_model, x=x, method=bl.NUTS(chains=2, draws=10))
    assert result.draws["mean"].shape == (2, 10)
    assert "NOT CONVERGED" in str(result.report)


@pytest.mark.parametrize("memory", [-0.4, 0.0, 0.9])
def test_diagnostics_match_arviz(memory):
    draws = np.random.default_rng(0).standard_t(3, (4, 600, 3))
    for t in range(1, 600):
        draws[:, t] += memory * draws[:, t - 1]
    draws[0, :, 1] += 0.3
    draws[1, :, 2] *= 2
    found, axes = mixing(draws), {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(found.r_hat, arviz_stats.base.array_stats.rhat(draws, **axes), 1e-4)
    np.testing.assert_allclose(
        found.ess_bulk, arviz_stats.base.array_stats.ess(draws, **axes), 0.06
    )
    assert np.isnan(mixing(np.ones((4, 100, 1))).r_hat).all()


def test_an_exact_guide_gives_the_evidence_without_error():
    assert evidence.bridge_sampling(np.ones(100), np.ones((4, 100))) == pytest.approx((1, 0))


@pytest.mark.parametrize("gap", [0.1, 1.0, 3.0])
def test_the_stated_errors_of_the_evidence_hold(gap):
    """Between two normals, log ratios are normal with variance twice their divergence."""
    generator, covered = np.random.default_rng(0), []
    for _ in range(200):
        guide = generator.normal(-gap, np.sqrt(2 * gap), 1000)
        posterior = generator.normal(gap, np.sqrt(2 * gap), (4, 250))
        found = evidence.importance_sampling(guide), evidence.bridge_sampling(guide, posterior)
        covered.append([abs(value) < special.ndtri(0.975) * error for value, error in found])
    assert (np.mean(covered, axis=0) > 0.9).all()
