from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayeslatent as bl
from bayeslatent.data.hashing import fingerprint
from bayeslatent.data.views import read_like, read_views

FULL = np.arange(12.0).reshape(4, 3)
HOLED = np.where(FULL == 4, np.nan, FULL)
CELLS = [[None if np.isnan(cell) else int(cell) for cell in row] for row in HOLED]
ROWS, COLUMNS = list("pqrs"), list("abc")
FRAME = pd.DataFrame(FULL, ROWS, COLUMNS)
MASKED = np.ma.masked_equal(FULL.astype(int), 4)
OTHER = pd.DataFrame(-FULL, ROWS, list("def"))

FORMS = {
    "integers": (FULL.astype(int), FULL),
    "booleans": (FULL > 5, FULL > 5),
    "float32": (HOLED.astype(np.float32), HOLED),
    "fortran": (np.asfortranarray(HOLED), HOLED),
    "read-only": (np.broadcast_to(HOLED, (4, 3)), HOLED),
    "masked": (MASKED, HOLED),
    "list of masked rows": (list(MASKED), HOLED),
    "some rows masked": ((FULL[0], *MASKED[1:]), HOLED),
    "lists of masked cells": ([list(row) for row in MASKED], HOLED),
    "sparse matrix": (sparse.csr_matrix(HOLED), HOLED),
    "sparse integers": (sparse.coo_array(FULL.astype(int)), FULL),
    "sparse dictionary": (sparse.dok_array(FULL), FULL),
    "lists": (CELLS, HOLED),
    "pandas": (pd.DataFrame(HOLED, ROWS, COLUMNS), HOLED),
    "nullable integers": (pd.DataFrame(CELLS, dtype="Int64"), HOLED),
    "nullable floats": (pd.DataFrame(CELLS, dtype="Float32"), HOLED),
    "nullable booleans": (pd.DataFrame([[True, None]], dtype="boolean"), [[1, np.nan]]),
    "objects": (pd.DataFrame(CELLS, dtype="Int64").astype(object), HOLED),
    "array of objects": (pd.DataFrame(CELLS, dtype="Int64").to_numpy(), HOLED),
    "polars": (pl.DataFrame(CELLS, schema=COLUMNS, orient="row"), HOLED),
    "polars booleans": (pl.DataFrame({"a": [True, None]}), [[1], [np.nan]]),
    "polars nulls": (pl.DataFrame({"a": [1], "b": [None]}), [[1, np.nan]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_as_float64_and_left_unchanged(form):
    source, expected = FORMS[form]
    before = repr(source)
    values = read_views(source).values
    assert values.dtype == np.float64
    assert_array_equal(values, expected)
    values[:] = -1
    assert repr(source) == before


@pytest.mark.parametrize("form", ["pandas", "polars", "float32"])
def test_values_go_back_in_the_type_and_labels_they_came_in(form):
    source = FORMS[form][0]
    back = read_views(source).as_given("x", FULL)
    assert type(back) is type(source)
    assert_array_equal(back, FULL)
    for labels in ("columns", "index"):
        assert list(getattr(back, labels, [])) == list(getattr(source, labels, []))


@pytest.mark.parametrize("vector", [list, np.array, pd.Series, pl.Series])
def test_a_vector_is_a_view_with_one_feature(vector):
    views = read_views(FULL, vector([1.0, 2, 3, 4]))
    assert views.schema.sizes == (3, 1)
    assert_array_equal(views.as_given("y", views.values), [1, 2, 3, 4])


@pytest.mark.parametrize(
    ("source", "single"),
    [
        (FULL.astype(np.float32), True),
        (FRAME.astype("Float32"), True),
        (pl.DataFrame(FULL.astype(np.float32)), True),
        (FRAME.astype({"a": "float32"}), False),
        (sparse.csr_array(FULL.astype(np.float32)), True),
        (CELLS, False),
    ],
)
def test_precision_follows_the_source(source, single):
    assert read_views(source).tables["x"].precision == np.finfo("f4" if single else "f8").eps


@given(st.permutations(ROWS), st.permutations(ROWS))
def test_rows_are_matched_by_label_and_an_absent_row_is_a_missing_view(first, second):
    x, y = FRAME.loc[first[:3]], -FRAME.loc[second[:3]]
    views = read_views(x, y)
    expected = pd.concat([x, y], axis=1)
    assert views.index.tolist() == expected.index.tolist()
    assert_array_equal(views.values, expected)
    pd.testing.assert_frame_equal(views.as_given("y", views.values), y)


def test_features_are_named_by_view_where_there_are_several():
    assert read_views(FRAME).schema.features == COLUMNS
    views = read_views({"u": FRAME[["a"]], "v": FULL[:, :2]})
    assert views.schema.features == ["u:a", "v:0", "v:1"]


@pytest.mark.parametrize(
    "new",
    [FRAME[["c", "a", "b"]], pl.DataFrame(FULL, schema=COLUMNS).select("b", "c", "a"), FULL],
)
def test_new_columns_are_found_by_name_or_else_by_position(new):
    views = read_like(read_views(FRAME).schema, new, model="M")
    assert_array_equal(views.values, FULL)
    assert_array_equal(views.as_given("x", views.values), new)


@pytest.mark.parametrize(("fitted", "new"), [([0, 1, 2], [2, 0, 1]), ([2, 0, 1], [0, 1, 2])])
def test_numbered_columns_in_another_order_are_not_misread(fitted, new):
    frame = pd.DataFrame(FULL)
    views = read_like(read_views(frame[fitted]).schema, frame[new], model="M")
    assert_array_equal(views.values, frame[fitted])


def test_a_view_left_out_of_new_data_is_missing():
    views = read_like(read_views(FULL, FULL).schema, None, FULL[:1], model="M")
    assert_array_equal(views.values, [[np.nan] * 3 + [0, 1, 2]])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME, FRAME.set_axis(list("ppqr")), "View 'y' has duplicate row labels .'p'"),
        (FRAME, FRAME.set_axis(list("wxyz")), "shares no row labels"),
        (FRAME, FRAME.T, "looks transposed"),
        (FULL, FULL.T, "'x' has 4, 'y' has 3.*transpose"),
        ({"u": FRAME, "v": FRAME[::-1], "w": FULL}, None, "View 'w' has no row labels"),
        (FRAME, FRAME.assign(b="text"), "Column 'b' of view 'y' is not numeric"),
        (FRAME.assign(b=pd.Timestamp(0)), None, "Column 'b' of view 'x' is not numeric"),
        (FRAME.astype({"b": "category"}), None, "Column 'b' of view 'x' is not numeric"),
        (pl.DataFrame({"a": [1], "b": ["text"]}), None, "Column 'b' of view 'x' is not numeric"),
        ([[1, "text"]], None, "Column '1' of view 'x' is not numeric"),
        (FRAME, FRAME.assign(c=-np.inf), "View 'y' holds infinity .inf. in column 'c'"),
        (FRAME.set_axis(list("aab"), axis=1), None, "repeats the column names 'a'"),
        ([FULL, FULL], None, "as a mapping"),
        ([FULL, FULL[:, :2]], None, "as a mapping"),
        (FRAME, FRAME[[]], "View 'y' is empty"),
        (FULL, FULL[:0], "View 'y' is empty"),
        ({"u": FULL}, FULL, "put y in it"),
        (None, None, "No data"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_cure(X, y, message):
    with pytest.raises(ValueError, match=message):
        read_views(X, y)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (FRAME.rename(columns={"a": "z"}), None, "lacks 'a' and adds 'z'"),
        (FRAME.assign(y=1, z=2).drop(columns="a"), None, "lacks 'a'"),
        (pd.DataFrame(np.ones((2, 4))), None, "has 4 features"),
        (FULL[:, :2], None, "has 2 features, but M is expecting 3"),
        ({"z": FULL}, None, "M has no view 'z'"),
    ],
)
def test_new_data_of_another_shape_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        read_like(read_views(FRAME).schema, X, y, model="M")


def test_the_fingerprint_ignores_order_but_not_values_or_pairing():
    assert fingerprint(HOLED[::-1, [2, 0, 1]]) == fingerprint(HOLED)
    repaired = np.column_stack([HOLED[::-1, 0], HOLED[:, 1:]])
    assert len(set(map(fingerprint, [HOLED, FULL, HOLED + 1e-9, repaired]))) == 4


@pytest.mark.parametrize("fresh", [range(4), range(1, 5), list("0123")], ids=str)
@pytest.mark.parametrize(
    "steps", [[2, 0, 3, 1], [3, 2, 1, 0], [1, 2, 3, 4], [7, 0, 3, 9], [7, 0, 3]], ids=str
)
def test_an_index_that_only_counts_is_not_matched_with_other_labels(fresh, steps):
    labels = [type(fresh[0])(int(fresh[0]) + step) for step in steps]
    x, y = FRAME.set_axis(fresh), OTHER[: len(labels)].set_axis(labels)
    schema = read_views(FRAME, OTHER).schema
    for read in (
        lambda: read_views(x, y),
        lambda: read_views(y, x.rename_axis("id")),
        lambda: read_views({"u": y, "v": y, "w": x}),
        lambda: read_like(schema, x, y, model="M"),
    ):
        with pytest.raises(ValueError, match=r"ambiguous.*by position.*rename_axis.*by label"):
            read()
    named = x.rename_axis("id"), y.rename_axis("id")
    views = read_views(*named)
    assert_array_equal(views.values, pd.concat(named, axis=1).loc[views.index])


@pytest.mark.parametrize("labels", [[0, 1, 3], [3, 0], [2, 3, 4]], ids=str)
def test_rows_selected_from_a_numbered_table_are_matched_by_label(labels):
    x, y = FRAME.reset_index(drop=True), OTHER[: len(labels)].set_axis(labels)
    assert_array_equal(read_views(x, y).values, pd.concat([x, y], axis=1).sort_index())


def test_a_missing_label_is_matched_like_any_other():
    x = FRAME.set_axis(pd.Index([None, 1, 2, 3], dtype="Int64"))
    assert_array_equal(read_views(x, x[::-1]).values, np.hstack([FULL, FULL]))


def test_named_levels_are_matched_in_any_order():
    index = pd.MultiIndex.from_product([range(2), range(3)], names=["subject", "visit"])
    table = pd.DataFrame({"a": np.arange(6.0)}, index)
    np.testing.assert_array_equal(read_views(table, table.swaplevel()).values.T, [range(6)] * 2)
    with pytest.raises(ValueError, match="level"):
        read_views(table, table.reset_index(drop=True))


def test_column_numbers_that_could_mean_two_things_are_refused():
    values = np.arange(12.0).reshape(4, 3)
    for fitted, columns in [(values, [2, 0, 1]), (pd.DataFrame(values), [1, 2, 3])]:
        with pytest.raises(ValueError, match="are numbered"):
            read_like(read_views(fitted).schema, pd.DataFrame(values, columns=columns), model="PCA")


@pytest.fixture
def fit():
    """Of the views "x" with the columns a, b, c, and "y" with d, e, f."""
    return bl.load(Path(__file__).parent / "saved" / "format_1" / "ard.nc")


def test_a_list_made_from_a_masked_vector_keeps_its_gaps():
    views = read_views(FULL, list(MASKED[:, 1]))
    assert_array_equal(views.as_given("y", views.values), HOLED[:, 1])


def test_a_sparse_matrix_is_filled_as_an_array_unless_it_cannot_fit_in_memory(fit):
    assert_array_equal(fit.impute(sparse.csc_array(HOLED)), fit.impute(HOLED))
    with pytest.raises(ValueError, match=r"sparse matrix.*GB of memory"):
        read_views(sparse.coo_array((10**7, 10**7)))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_columns_that_the_fit_lacks_are_passed_over(fit, library):
    a, b, c = HOLED.T
    new = library({"id": ROWS, "c": c, "dose": [1.0, 2.0, np.inf, 4.0], "a": a, "b": b})
    assert_array_equal(fit.transform(new), fit.transform(HOLED))
    mean, sd = fit.impute(new, return_std=True)
    assert list(mean.columns) == list(sd.columns) == list(new.columns)
    assert_array_equal([mean[COLUMNS], sd[COLUMNS]], fit.impute(HOLED, return_std=True))
    assert (list(mean["id"]), list(mean["dose"])) == (ROWS, list(new["dose"]))
    assert np.isnan(sd["dose"].to_numpy()).all()
    assert np.isnan(new["b"][1])


def test_numbered_columns_are_names_beside_an_added_one():
    frame = pd.DataFrame(FULL)
    new = pd.concat([pd.Series(ROWS, name="id"), frame], axis=1)
    assert_array_equal(read_like(read_views(frame).schema, new, model="M").values, FULL)


def test_a_lone_table_is_the_view_that_has_its_names(fit):
    y = OTHER.where(FULL != 4)
    for new in y, y.iloc[:, ::-1], y.assign(id=ROWS):
        assert_array_equal(fit.transform(new), fit.transform(None, y))
    pd.testing.assert_frame_equal(fit.impute(y), fit.impute(None, y)[1])
    assert_array_equal(fit.predict(y), fit.predict({"y": y}, target="x"))
    assert_array_equal(fit.transform(y.join(FRAME)), fit.transform(FRAME))
    for first, second, view in [(FULL, y, "y"), (FRAME[["a"]], FRAME, "y"), (y, y, "x")]:
        assert [*read_like(read_views(first, second).schema, second, model="M").tables] == [view]


def test_predictions_are_labelled_under_set_output(fit):
    expected = fit.predict(FRAME, return_std=True)
    found = fit.set_output(transform="pandas").predict(FRAME, return_std=True)
    for table, values in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(table, pd.DataFrame(values, ROWS, list("def")))
    assert list(fit.predict(OTHER)) == COLUMNS
    polars = fit.set_output(transform="polars").predict(FRAME)
    assert polars.columns == list("def")
    assert_allclose(polars, expected[0])


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.Series), ("polars", pl.Series)])
def test_a_vector_is_labelled_as_a_series(library, kind):
    views = read_views(FRAME, OTHER["e"])
    found = bl.CCA().set_output(transform=library)._label_view(FULL[:, 0], views, "y")
    assert (type(found), found.name, list(found)) == (kind, "e", [0, 3, 6, 9])
