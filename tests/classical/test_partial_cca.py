import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayeslatent as bl

RNG = np.random.default_rng(0)
STUDY = pd.DataFrame({"year": RNG.uniform(2000, 2020, 60), "site": list("ABC") * 20})
DESIGN = pd.get_dummies(STUDY).to_numpy(dtype=float)
X, Y = (DESIGN @ RNG.normal(size=(4, d)) + RNG.normal(size=(60, d)) for d in (4, 3))


def regression(view, rows=slice(None)):
    return DESIGN @ np.linalg.lstsq(DESIGN[rows], view[rows])[0]


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_it_is_cca_of_the_residuals_on_old_and_new_rows(ridge):
    x, y = (view - regression(view, slice(40)) for view in (X, Y))
    expected = bl.CCA(3, ridge=ridge).fit(x[:40], y[:40])
    fit = bl.CCA(3, ridge=ridge).fit(X[:40], Y[:40], covariates=STUDY[:40])
    for name in ("canonical_correlations_", "canonical_weights_", "loadings_"):
        assert_allclose(getattr(fit, name), getattr(expected, name), atol=1e-8)
    assert_allclose(fit.transform(X, Y, covariates=STUDY), expected.transform(x, y), atol=1e-8)
    assert fit.score(X, Y, covariates=STUDY) == pytest.approx(expected.score(x, y))
    effects = np.linalg.lstsq(DESIGN[:40], np.hstack([X, Y])[:40])[0]
    assert fit.covariates_.terms == ("year", "site[B]", "site[C]")
    assert_allclose(fit.coefficients_.T, [effects[0], *(effects[2:] - effects[1])], atol=1e-8)


def test_wilks_test_of_one_feature_is_the_f_test_of_nested_regressions():
    y, wider = Y[:, 0], np.hstack([DESIGN, X])
    without, with_x = (np.linalg.lstsq(terms, y)[1][0] for terms in (DESIGN, wider))
    statistic = (without - with_x) / 4 / (with_x / 52)
    found = bl.CCA(1).fit(X, y, covariates=STUDY).wilks_test().iloc[0]
    assert_allclose(found[["F", "df2", "p_value"]], [statistic, 52, stats.f.sf(statistic, 4, 52)])


def test_what_the_covariates_explain_wholly_is_dropped():
    explained = np.column_stack([X, 0.3 * (STUDY["year"] - 2010), X[:, 0] + 7 * DESIGN[:, 1]])
    fit, expected = (bl.CCA().fit(x, Y, covariates=STUDY) for x in (explained, X))
    assert fit.ranks_ == (4, 3)
    assert_allclose(fit.canonical_correlations_, expected.canonical_correlations_)


def test_covariates_use_up_rows():
    bl.CCA().fit(X[:11], Y[:11], covariates=STUDY[:11])
    with pytest.raises(ValueError, match="terms of the covariates: 3"):
        bl.CCA().fit(X[:10], Y[:10], covariates=STUDY[:10])


def test_a_saved_fit_remembers_its_covariates(tmp_path):
    fit = bl.CCA()
    variates = fit.fit_transform(X, Y, covariates=STUDY)
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert_array_equal(loaded.transform(X, covariates=STUDY[["site", "year"]]), variates)
    with pytest.raises(ValueError, match="fitted with the covariates 'year', 'site'"):
        loaded.transform(X)
