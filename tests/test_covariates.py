import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bayeslatent as bl
from bayeslatent.data.covariates import read_covariates
from bayeslatent.data.series import read_groups, shifted
from bayeslatent.data.views import read_views

ROWS = list("uvwxyz")
X = pd.DataFrame(np.arange(12.0).reshape(6, 2), ROWS, ["a", "b"])
VIEWS = read_views(X)
DESIGN = pd.DataFrame({"age": [30, 41, 25, 60, 52, 33], "batch": list("BACABC")}, ROWS)
CODED = np.column_stack([DESIGN["age"], DESIGN["batch"] == "B", DESIGN["batch"] == "C"])


@pytest.mark.parametrize(
    "source",
    [
        DESIGN,
        pd.concat([pd.DataFrame({"age": np.nan, "batch": "0"}, ["extra"]), DESIGN[::-1]]),
        DESIGN.convert_dtypes(),
        DESIGN.astype({"batch": pd.CategoricalDtype(list("0ABDC"))}),
        {"age": DESIGN["age"][::-1], "batch": list(DESIGN["batch"])},
        pl.DataFrame(DESIGN.to_dict("list")),
        pl.DataFrame(DESIGN.to_dict("list")).cast({"batch": pl.Categorical}),
        DESIGN.to_numpy(),
        DESIGN.to_numpy().tolist(),
    ],
)
def test_every_kind_of_table_is_coded_alike(source):
    coding, matrix = read_covariates(source, VIEWS)
    assert matrix.dtype == np.float64
    assert_array_equal(matrix, CODED)
    assert_array_equal(coding.encode(DESIGN, VIEWS), CODED)
    assert_array_equal(read_covariates(DESIGN, VIEWS)[0].encode(source, VIEWS), CODED)


@pytest.mark.parametrize(
    ("source", "terms"),
    [
        (None, ()),
        (DESIGN, ("age", "batch[B]", "batch[C]")),
        (DESIGN["age"] > 40, ("age[True]",)),
        (DESIGN["age"].to_numpy(), ("covariate_0",)),
        (pd.Categorical([10, 2] * 3), ("covariate_0[10]",)),
        ({"dose": pd.Categorical(["low", "high"] * 3, ["low", "high"])}, ("dose[high]",)),
        (pl.Series("dose", ["low", "high"] * 3, pl.Enum(["low", "high"])), ("dose[high]",)),
    ],
)
def test_terms_and_baselines(source, terms):
    coding, matrix = read_covariates(source, VIEWS)
    assert coding.terms == terms
    assert matrix.shape == (6, len(terms))
    assert_array_equal(coding.encode(source, VIEWS), matrix)


def test_new_rows_keep_the_coding_and_columns_go_by_name():
    coding, one = read_covariates(DESIGN, VIEWS)[0], read_views(X.loc[["w"]])
    assert_array_equal(coding.encode(DESIGN.iloc[:, ::-1].assign(other=None), one), CODED[[2]])
    sites = read_covariates(pd.Categorical([1, 2] * 3), VIEWS)[0]
    assert_array_equal(sites.encode([2.0], one), [[1]])
    numbered = DESIGN.set_axis([0, 1], axis=1)
    assert_array_equal(read_covariates(numbered, VIEWS)[0].encode(numbered[[1, 0]], VIEWS), CODED)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (DESIGN.assign(age=[1, 2, None, 4, 5, 6]), "'age' has a missing value in row 'w'"),
        (DESIGN.assign(batch=[None, *"ABABA"]), "'batch' has a missing value in row 'u'"),
        (np.ma.masked_equal(np.arange(6), 1), "missing value in row 'v'"),
        (list(np.ma.masked_equal(np.arange(6), 1)), "missing value in row 'v'"),
        (list(np.ma.masked_equal(CODED, 41)), "missing value in row 'v'"),
        ({"age": list(np.ma.masked_equal(np.arange(6), 1))}, "missing value in row 'v'"),
        (DESIGN.assign(age=[1, 2, np.inf, 4, 5, 6]), "'age' holds infinity"),
        (DESIGN[1:], "'age' lacks the rows 'u'"),
        (DESIGN.reset_index(drop=True), "'age' shares no row labels"),
        (pd.concat([DESIGN, DESIGN[:1]]), r"duplicate row labels \('u'\)"),
        (DESIGN.set_index("batch", append=True), r"2 level\(s\)"),
        ({"age": [1, 2]}, "'age' has 2 rows, but the views have 6"),
        ({"age": 3}, "'age' must be a vector"),
        (DESIGN.assign(site="A"), "'site' is constant"),
        (DESIGN.assign(dose=0.1), "'dose' is constant"),
        (DESIGN.assign(born=2020 - DESIGN["age"]), "'born' is collinear with 'age', so"),
        (DESIGN.assign(late=DESIGN["batch"] > "A"), r"with 'batch\[B\]', 'batch\[C\]'"),
        (DESIGN.assign(name=ROWS), "'name' has another category in every row"),
        (DESIGN.assign(site=list("AABBCC")), "would explain all 6 rows"),
        (DESIGN.assign(day=pd.date_range("2020", periods=6)), "'day' holds datetime64 values"),
        ({"age": [1, 2, "n/a", 4, 5, 6]}, "'age' holds mixed"),
        (DESIGN[["age", "age"]], "repeats the column names 'age'"),
        ("age", "a value for each row"),
    ],
)
def test_faults_at_fit_name_the_covariate(source, message):
    with pytest.raises(ValueError, match=message):
        read_covariates(source, VIEWS)


@pytest.mark.parametrize(
    ("fitted", "source", "message"),
    [
        (DESIGN, None, "fitted with the covariates 'age', 'batch'"),
        (None, DESIGN, "fitted without covariates"),
        (DESIGN, DESIGN[["age"]], "'batch' was used at fit"),
        (DESIGN, CODED, r"3 column\(s\)"),
        (DESIGN, DESIGN.assign(batch="D"), "'batch' has the category 'D'"),
        (DESIGN, DESIGN.assign(age="old"), "'age' held numbers at fit"),
    ],
)
def test_faults_in_new_rows_name_the_covariate(fitted, source, message):
    coding = read_covariates(fitted, VIEWS)[0]
    with pytest.raises(ValueError, match=message):
        coding.encode(source, VIEWS)


def test_rows_that_could_be_mismatched_are_refused():
    with pytest.raises(ValueError, match="no row labels, and the views list their rows"):
        read_covariates(CODED, read_views(X, X[::-1]))
    picked = X.set_axis([0, 2, 4, 6, 8, 10])
    with pytest.raises(ValueError, match="index was reset"):
        read_covariates(DESIGN.reset_index(drop=True), read_views(picked))


@pytest.mark.parametrize("labels", [[3, 0, 5, 1, 4, 2], range(1, 7)], ids=str)
@pytest.mark.parametrize("counted", ["views", "column"])
def test_an_index_that_only_counts_is_ambiguous_for_covariates_and_groups(labels, counted):
    rows, other = (range(6), labels) if counted == "views" else (labels, range(6))
    views, design = read_views(X.set_axis(rows)), DESIGN.set_axis(other)
    for read in (
        lambda: read_covariates(design, views),
        lambda: read_covariates(DESIGN, VIEWS)[0].encode(design, views),
        lambda: read_groups(design["batch"], views),
    ):
        with pytest.raises(ValueError, match=r"ambiguous.*by position.*by label"):
            read()


def test_rows_drawn_from_a_numbered_table_find_their_covariates():
    coding, drawn = read_covariates(DESIGN, VIEWS)[0], [4, 0, 3]
    views = read_views(X.reset_index(drop=True).iloc[drawn])
    assert_array_equal(coding.encode(DESIGN.reset_index(drop=True), views), CODED[drawn])


def test_groups_are_matched_like_covariates():
    assert_array_equal(read_groups(DESIGN["batch"][::-1], VIEWS), [0, 1, 2, 1, 0, 2])
    assert_array_equal(read_groups(None, VIEWS), np.zeros(6))
    with pytest.raises(ValueError, match="groups has a missing value in row 'z'"):
        read_groups([1, 1, 2, 2, 3, None], VIEWS)
    with pytest.raises(ValueError, match="has 2 columns"):
        read_groups(DESIGN, VIEWS)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=12), st.integers(-4, 4))
def test_shifts_stay_inside_groups(groups, lag):
    values = np.arange(2.0 * len(groups)).reshape(-1, 2)
    expected = pd.DataFrame(values).groupby(np.array(groups)).shift(lag)
    assert_array_equal(shifted(values, lag, np.array(groups)), expected)


def test_epochs_become_rows_and_groups():
    a, b = np.arange(24).reshape(2, 3, 4), -np.arange(16).reshape(2, 2, 4)
    for x, y, groups in bl.from_epochs(a, b), bl.from_epochs([a, b]):
        assert_array_equal(x[groups == 1], a[1].T)
        assert_array_equal(y[groups == 0], b[0].T)
    views, _ = bl.from_epochs({"a": a, "b": b}, channels={"b": ["Cz", "Pz"]})
    assert_array_equal(views["a"], x)
    assert_array_equal(views["b"]["Pz"], y[:, 1])
    assert list(bl.from_epochs(a, b, channels=[list("pqr"), list("st")])[1]) == ["s", "t"]
    ragged, groups = bl.from_epochs([a[0], a[1, :, :2]], channels=list("pqr"))
    assert_array_equal(ragged, x[:6])
    assert_array_equal(groups, [0, 0, 0, 0, 1, 1])


def test_epochs_that_do_not_fit_together_are_refused():
    a = np.ones((2, 3, 4))
    with pytest.raises(ValueError, match="view 'b' differ from those of view 'a'"):
        bl.from_epochs({"a": a, "b": a.transpose(2, 1, 0)})
    with pytest.raises(ValueError, match=r"must be a \(trial, channel, time\) array"):
        bl.from_epochs(a[0])
    with pytest.raises(ValueError, match="3 channels on its second axis, but 2 name"):
        bl.from_epochs(a, channels=["Cz", "Pz"])
