import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bayeslatent.data.hashing import fingerprint
from bayeslatent.data.views import read_like, read_views

FULL = np.arange(12.0).reshape(4, 3)
HOLED = np.where(FULL == 4, np.nan, FULL)
CELLS = [[None if np.isnan(cell) else int(cell) for cell in row] for row in HOLED]
ROWS, COLUMNS = list("pqrs"), list("abc")
FRAME = pd.DataFrame(FULL, ROWS, COLUMNS)

FORMS = {
    "integers": (FULL.astype(int), FULL),
    "booleans": (FULL > 5, FULL > 5),
    "float32": (HOLED.astype(np.float32), HOLED),
    "fortran": (np.asfortranarray(HOLED), HOLED),
    "read-only": (np.broadcast_to(HOLED, (4, 3)), HOLED),
    "masked": (np.ma.masked_equal(FULL.astype(int), 4), HOLED),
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


def test_an_index_that_was_reset_is_not_matched_with_one_that_was_not():
    subset = pd.DataFrame(np.arange(20.0).reshape(10, 2)).iloc[[7, 0, 3, 9]]
    with pytest.raises(ValueError, match="one index was reset"):
        read_views(subset, subset.reset_index(drop=True))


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
