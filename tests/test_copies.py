import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

from bayeslatent.data.copies import is_original, originals

RNG = np.random.default_rng(0)
NORMAL, TRAIT = RNG.normal(size=(100, 60)), RNG.normal(size=(3000, 1))
ITEMS = 2 * TRAIT + RNG.normal(size=(3000, 30))


def share_of_copies(values):
    return 1 - is_original(originals(values)).mean()


@pytest.mark.parametrize(
    "rows",
    [
        NORMAL[:, :1],
        NORMAL[:, :5].round(1),
        np.c_[NORMAL[:, :1], NORMAL[:, 1:3] > 0],
        np.where(NORMAL[:, :5] > 1, np.nan, NORMAL[:, 5:10]),
        NORMAL > 0,
        RNG.poisson(3, (100, 12)),
    ],
    ids=["one column", "rounded", "mixed", "gaps", "many 0/1 columns", "counts"],
)
def test_rows_that_chance_would_not_repeat_are_copies(rows):
    assert_array_equal(originals(rows), np.arange(100))
    assert_array_equal(originals(np.tile(rows, (3, 1))), np.tile(np.arange(100), 3))
    assert originals(np.vstack([rows, rows[7]]))[-1] == 7


@pytest.mark.parametrize(
    "rows",
    [
        ITEMS[:, :1] > 0,
        ITEMS[:100, :6] > 0,
        ITEMS > 0,
        ITEMS > 3,
        np.digitize(ITEMS[:, :8], [-2, -1, 1, 2]) / 7,
        np.eye(6)[RNG.integers(6, size=(500, 3))].reshape(500, -1),
        RNG.integers(100, size=(3000, 2)),
        RNG.poisson(0.03, (3000, 40)),
        np.maximum(ITEMS[:, :6], 0),
        np.where(TRAIT > 0, np.nan, ITEMS),
    ],
    ids=[
        "one item",
        "few",
        "many",
        "rare",
        "Likert",
        "one-hot",
        "ages",
        "spikes",
        "zeros",
        "empty",
    ],
)
def test_equal_rows_of_discrete_data_are_different_people(rows):
    assert len(np.unique(np.nan_to_num(rows), axis=0)) < 0.9 * len(rows)
    assert share_of_copies(rows) < 0.002


def test_iris_twice_is_half_copies():
    assert share_of_copies(np.tile(load_iris().data, (2, 1))) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("name", ["lsat7", "science", "bfi"])
def test_questionnaires_have_no_copies(public_table, name):
    assert share_of_copies(public_table(name).select_dtypes("number").to_numpy(float)) == 0
