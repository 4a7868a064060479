import numpy as np
import pytest

import bayeslatent as bl


@pytest.mark.parametrize("noise", bl.NOISE_STRUCTURES)
def test_views_have_their_stated_covariance(noise):
    truth = bl.datasets.make_views(noise, n_samples=50_000, missing=0.2)
    errors = truth.complete - truth.scores @ truth.loadings.T
    np.testing.assert_allclose(np.cov(errors.T), truth.noise_covariance, atol=0.04)
    assert np.isnan(np.hstack(truth.views)).mean() == pytest.approx(0.2, abs=0.005)
    assert not truth.noise_covariance[:10, 10:].any()


def test_the_noise_levels():
    def variances(noise):
        return np.diag(bl.datasets.make_views(noise).noise_covariance)

    np.testing.assert_allclose(variances("identical isotropic"), 0.5)
    np.testing.assert_allclose(variances("isotropic"), [0.3] * 10 + [0.9] * 8)
    assert 0.3 <= variances("diagonal").min() < variances("diagonal").max() <= 1.5


def test_the_eeg_channels_hide_the_staircase():
    eeg = bl.datasets.make_eeg()
    assert [view.shape for view in eeg.views] == [(400, 4), (400, 3)]
    assert list(eeg.signal[::50]) == [-1, 0, 1, 0] * 2
    for view in eeg.views:
        np.testing.assert_allclose(view.iloc[:, :2].mean(axis=1), eeg.signal, atol=1e-12)
        assert view.std().min() > 5


def test_a_delay_moves_the_second_subjects_staircase_alone():
    plain, late = bl.datasets.make_eeg(), bl.datasets.make_eeg(delay=25)
    assert late.views[0].equals(plain.views[0])
    staircase = late.views[1].iloc[:, :2].mean(axis=1)
    np.testing.assert_allclose(staircase[25:], plain.signal[:-25], atol=1e-12)


@pytest.mark.parametrize("shared", [0.0, 0.5])
def test_autocorrelated_channels_have_their_stated_moments(shared):
    eeg = bl.datasets.make_autocorrelated(shared, n_samples=40_000, coefficient=0.7)
    values = np.hstack(eeg.views)
    np.testing.assert_allclose(np.abs(np.cov(values.T)), np.eye(16) + shared**2, atol=0.05)
    np.testing.assert_allclose(np.abs(eeg.signal @ values) / 40_000, shared, atol=0.04)
    assert eeg.views[1]["channel_8"].autocorr() == pytest.approx(0.7, abs=0.02)
