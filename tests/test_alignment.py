"""`bl.inference.align`, on draws whose rotations are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ortho_group

from bayeslatent.inference import align

# Orthogonal columns, longest first, whose cubes sum to a positive number.
TRUTH = np.array([[4.0, -1, 0], [2, 2, 0], [0, 0, 1], [0, 0, 0.5], [0, 0, 0]])
DRAWS = TRUTH + np.random.default_rng(0).normal(0, 0.05, (4, 100, 5, 3))


def turned(seed):
    return DRAWS @ ortho_group.rvs(3, size=400, random_state=seed).reshape(4, 100, 3, 3)


def test_rotated_and_reflected_draws_return_to_the_truth():
    aligned = align(turned(1))
    assert_allclose(aligned.mean(axis=(0, 1)), TRUTH, atol=0.015)
    assert aligned.std(axis=(0, 1)).max() < 0.06
    assert_allclose(aligned @ aligned.mT, DRAWS @ DRAWS.mT, atol=1e-12)


def test_the_axes_depend_on_neither_the_rotations_nor_the_order_of_the_draws():
    assert_allclose(align(turned(2)[::-1])[::-1], align(turned(1)), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 3, 2), (2, 5, 3, 1), (2, 5, 3, 0)])
def test_one_draw_and_null_loadings_keep_their_shape(shape):
    assert_allclose(align(np.zeros(shape)), np.zeros(shape), strict=True)


@pytest.mark.parametrize("draws", [DRAWS[0], DRAWS.mT, DRAWS[:, :0], DRAWS * np.nan])
def test_what_is_not_draws_of_loadings_is_refused(draws):
    with pytest.raises(ValueError, match=r"^loadings "):
        align(draws)
