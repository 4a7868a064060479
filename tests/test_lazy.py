import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

import bayeslatent as bl
from bayeslatent.data import chunks, digest, sources
from bayeslatent.data.blocks import reduce_rows
from bayeslatent.data.lazy import LazyData
from bayeslatent.estimators import linear_fit, streamed
from bayeslatent.inference import methods
from bayeslatent.models.covariance import LowRankCovariance
from bayeslatent.models.likelihood import log_likelihood

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

N = 600
_rng = np.random.default_rng(0)
LOADINGS = _rng.normal(size=(6, 1)) + 1
ROWS = _rng.normal(size=(N, 1)) @ LOADINGS.T + _rng.normal(size=(N, 6))
ABSENT = np.where((np.arange(N) % 4 == 0)[:, None] & (np.arange(6) >= 3), np.nan, ROWS)
SCATTERED = np.where(_rng.random(ROWS.shape) < 0.3, np.nan, ROWS)
FRAME = pd.DataFrame(SCATTERED, pd.Index(np.arange(N) * 2, name="id"), list("abcdef"))


def model(**options):
    return bl.PCCA(1, **{"noise": "diagonal", "method": "svi"} | options)


def halves(rows):
    return rows[:, :3], rows[:, 3:]


def lazy_halves(rows):
    return da.from_array(rows[:, :3], (250, 2)), da.from_array(rows[:, 3:], 170)


def digest_of(X, y=None):
    return LazyData(chunks.Chunks.of(X, y)).read().digest


def unreadable(shape=(N, 3)):
    def fail(block):
        raise AssertionError("The rows were read.")

    return da.zeros(shape).map_blocks(fail, meta=np.empty((0, 0)))


def in_parts(*frames):
    return dd.from_map(lambda own: own, frames, meta=frames[0][:0], enforce_metadata=False)


def merged(method):
    left, right = (dd.from_pandas(FRAME[list(own)].reset_index(), 4) for own in ("abc", "def"))
    return left.merge(right, on="id", shuffle_method=method)


def assert_same_likelihood(found, rows, shift=0.0):
    given = np.full(6, shift + 0.1), LowRankCovariance(LOADINGS, np.linspace(0.5, 2, 6))
    expected, data = reduce_rows(rows), found.observations()
    assert_allclose(log_likelihood(data, *given), log_likelihood(expected, *given), rtol=1e-8)
    assert_allclose(data.variance, expected.variance, rtol=1e-7)


@pytest.fixture(scope="module")
def eager():
    return model().fit(*halves(ROWS))


@pytest.fixture(scope="module")
def fit():
    return model().fit(*lazy_halves(ROWS))


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE", 1000)
    monkeypatch.setattr(chunks, "_PIECE_CELLS", 2**12)

    def write(rows):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return write


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr(streamed, "_BLOCK_ROWS", 128)
    monkeypatch.setattr(digest, "_EXACT_CELLS", 0)
    monkeypatch.setattr(digest, "_SAMPLE_CELLS", 0)
    monkeypatch.setattr(digest, "_LEAST_SAMPLE", 150)


@pytest.mark.parametrize("rows", [ROWS, ABSENT, SCATTERED], ids=["complete", "absent", "scattered"])
@pytest.mark.parametrize("shift", [0.0, 1e8])
def test_merged_moments_give_the_likelihood_of_the_rows(rows, shift):
    X = da.from_array(rows[:, :3] + shift, ((1, 0, 2, 297, 300), 2))
    assert_same_likelihood(
        digest_of(X, da.from_array(rows[:, 3:] + shift, 49)), rows + shift, shift
    )


def test_absent_views_leave_no_rows_even_in_small_chunks():
    exact = digest_of(da.from_array(ABSENT, 7)).exact
    assert sorted(own.n_rows for own in exact.groups.values()) == [150, 450]
    assert len(exact.loose) == 0


def test_rows_fewer_than_features_merge():
    rows = np.random.default_rng(1).normal(size=(16, 300))
    (block,) = digest_of(da.from_array(rows, (3, 300))).observations().blocks
    assert_allclose(block.values[0].T @ block.values[0], 16 * np.cov(rows.T, ddof=0), atol=1e-11)


def test_wide_rows_with_many_patterns_still_reduce(monkeypatch):
    monkeypatch.setattr(digest, "_EXACT_CELLS", 4 * 35 * 120)
    absent = np.kron(np.eye(12, dtype=bool), np.ones((34, 10), bool))
    rows = np.where(absent, np.nan, np.random.default_rng(1).normal(size=absent.shape))
    assert len(digest_of(da.from_array(rows, (204, 120))).exact.groups) == 12


def test_every_kind_of_view_lines_up(mapped):
    left, right = FRAME.iloc[:, :3], FRAME.iloc[:, 3:]
    backwards = mapped(SCATTERED[::-1])[::-1]
    for X, y in [
        (dd.from_pandas(left, 3), dd.from_pandas(right, 3)),
        (dd.from_pandas(left, 3), dd.from_pandas(right, 4).clear_divisions()),
        (dd.from_pandas(left, 3).values, right),
        (left.to_numpy().tolist(), da.from_array(right.to_numpy(), 250)),
        (da.from_array(left.to_numpy(), 250), backwards[:, 3:]),
        (left, backwards[:, 3:]),
        (da.from_array(left.to_numpy(object), (250, 2)), right),
        (in_parts(left[:300], left.iloc[300:, ::-1]), right),
    ]:
        assert_same_likelihood(digest_of(X, y), SCATTERED)


def test_columns_of_parquet_files_line_up(fit, tmp_path):
    dd.from_pandas(FRAME, 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path, calculate_divisions=True)
    for y in frame[list("bcdef")], SCATTERED[:, 1:]:
        assert_same_likelihood(digest_of(frame["a"].to_frame(), y), SCATTERED)
    filled = fit.impute(frame[list("abc")]).compute()
    pd.testing.assert_frame_equal(filled, fit.impute(FRAME[list("abc")]))


def test_views_of_one_merge_share_its_shuffle():
    """Otherwise each has its rows in an order of its own, under the same index."""
    both = merged("disk")
    X, y = both[list("abc")], both[list("def")]
    first, second = (
        {key for key in view.dask if key[0].startswith("diskshuffle")}
        for view in chunks.Chunks.of(X, y).sources.values()
    )
    assert first == second != set()
    assert_same_likelihood(digest_of(X, y), SCATTERED)
    whole = both[list("abcdef")].values
    assert_same_likelihood(digest_of(whole[:, :3], whole[:, 3:]), SCATTERED)
    assert_same_likelihood(digest_of(whole), SCATTERED)


def assert_unordered_rows_are_refused(fit, both):
    X, y = both[list("abc")], both[list("def")]
    counted = X.to_dask_array(lengths=True)
    for request in (
        lambda: model().fit(X.values, y.values),
        lambda: model().fit(X, y.values),
        lambda: model().fit(X, y.compute()),
        lambda: model().fit(X.persist(), y),
        lambda: model().fit(X.values, ROWS[:, 3:]),
        lambda: fit.impute(X, y),
        lambda: fit.transform(X),
        lambda: fit.predict(counted),
        lambda: fit.score_samples(X, y),
        lambda: bl.CCA().fit(counted, ROWS[:, 3:]),
        lambda: bl.CCA().fit(*halves(ROWS), covariates=both["id"]),
        lambda: bl.CCA().fit(*halves(ROWS), covariates={"id": both["id"]}),
    ):
        with pytest.raises(ValueError, match=r"shuffle_method='tasks'.*persist\(\)"):
            request()


def assert_rows_stay_paired(fit, both):
    X, y = both[list("abc")], both[list("def")]
    for views in (X.values, y.values), (X, y.compute()):
        assert_same_likelihood(digest_of(*views), SCATTERED)
    expected = fit.impute(FRAME[list("abc")], FRAME[list("def")])[0].loc[both["id"].compute()]
    assert_allclose(fit.impute(X, y)[0].compute(), expected, atol=1e-10)


def test_rows_from_an_unordered_shuffle_are_paired_with_no_others(fit):
    assert_unordered_rows_are_refused(fit, merged("disk"))


def test_both_cures_of_an_unordered_shuffle_work(fit):
    assert_rows_stay_paired(fit, merged("tasks"))
    assert_rows_stay_paired(fit, merged("disk").persist())
    assert_rows_stay_paired(fit, merged("tasks").shuffle("id", shuffle_method="disk").persist())


@pytest.mark.slow
def test_a_cluster_s_shuffles_are_unordered_too(fit):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None):
        for both in merged("p2p"), merged("tasks").shuffle("id", shuffle_method="p2p"):
            assert_unordered_rows_are_refused(fit, both)
            assert_rows_stay_paired(fit, both.persist())


def test_labels_may_repeat(fit):
    """As in files without an index, which Dask may join into one partition."""
    frame = in_parts(FRAME.set_axis(np.arange(N) % 100))
    X, y = frame[list("abc")], frame[list("def")]
    assert_same_likelihood(digest_of(X, y), SCATTERED)
    expected = fit.impute(FRAME[list("abc")], FRAME[list("def")])[1].set_axis(np.arange(N) % 100)
    pd.testing.assert_frame_equal(fit.impute(X, y)[1].compute(), expected)


def test_chunks_that_differ_from_their_metadata_are_refused():
    X = da.from_array(ROWS[:, :3], (100, 3))
    with pytest.raises(ValueError, match="view 'x' has 200 rows where Dask expects 100"):
        digest_of(X.map_blocks(lambda own: np.vstack([own, own])), ROWS[:, 3:])
    with pytest.raises(ValueError, match="2 features, but Dask's metadata is expecting 3"):
        digest_of(X.map_blocks(lambda own: own[:, :2]))


def test_rows_that_do_not_line_up_are_refused():
    left, right = dd.from_pandas(FRAME.iloc[:, :3], 3), FRAME.iloc[::-1, 3:]
    for other in right, dd.from_pandas(right, 2, sort=False):
        with pytest.raises(ValueError, match=r"different indexes.*join"):
            model().fit(left, other)
    with pytest.raises(ValueError, match="'x' has 600, 'y' has 599"):
        model().fit(unreadable(), ROWS[1:, 3:])


def test_bad_columns_are_named():
    rows = ROWS + 1e8
    rows[:, 3:] = 0.1
    with pytest.raises(ValueError, match="column '0', '1', '2' of view 'y' are constant"):
        model().fit(*lazy_halves(rows))
    rows[500, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(inf\) in column '2'"):
        model().fit(*lazy_halves(rows))
    with pytest.raises(ValueError, match="share 5 rows for 6 features"):
        model(noise="full").fit(*lazy_halves(ROWS[:5]))
    with pytest.raises(ValueError, match="at least 2 rows"):
        model().fit(*lazy_halves(ROWS[:0]))


def test_the_fit_equals_that_in_memory(fit, eager):
    assert_allclose(fit.get_covariance(), eager.get_covariance(), atol=1e-4)
    assert fit.serial_correlation_ == pytest.approx(eager.serial_correlation_, abs=1e-4)
    assert np.abs(bl.compare({"lazy": fit, "eager": eager})["delta"]).max() < 1e-3
    assert "600 rows" in repr(fit.summary())


def test_select_reads_each_chunk_once():
    reads = []

    def read(block, block_id=None):
        reads.append(block_id[0])
        return block

    rows = da.from_array(ROWS, (200, 6)).map_blocks(read, meta=np.empty((0, 0)))
    views = dict(zip("xy", halves(rows), strict=True))
    found = bl.select(model(), views, grid={"random_state": [0, 1]})
    assert sorted(reads) == [0, 1, 2]
    assert list(found.best.sample(2)) == ["x", "y"]


def test_compare_tells_other_data(fit):
    changed = ROWS.copy()
    changed[[598, 599], 0] = ROWS[[599, 598], 0]
    with pytest.raises(ValueError, match="different data"):
        bl.compare({"a": fit, "b": model().fit(*lazy_halves(changed))})


def test_the_fit_keeps_no_rows(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert not np.isin(ROWS, loaded._values).any()
    assert set(loaded.to_arviz().children) == {"posterior", "sample_stats"}
    assert loaded.serial_correlation_ == fit.serial_correlation_
    assert_array_equal(loaded.transform(*halves(ROWS)), fit.transform(*halves(ROWS)))
    for request in loaded.loo, lambda: loaded.to_arviz(scores=True):
        with pytest.raises(ValueError, match="does not keep them"):
            request()
    assert "observed_data" in loaded.fit(*halves(ROWS)).to_arviz().children


def test_results_stay_lazy_and_equal(fit):
    for name in "transform", "impute", "score_samples", "outlier_scores":
        getattr(fit, name)(unreadable(), unreadable())
        (found,) = dask.compute(getattr(fit, name)(*lazy_halves(ABSENT)))
        assert_allclose(found, getattr(fit, name)(*halves(ABSENT)), atol=1e-10)
    mean, sd = fit.predict(lazy_halves(ROWS)[0], return_std=True)
    assert isinstance(sd, da.Array)
    assert_allclose(dask.compute(mean, sd), fit.predict(ROWS[:, :3], return_std=True), atol=1e-10)
    assert fit.score(None, y=lazy_halves(ROWS)[1]) == pytest.approx(fit.score(None, ROWS[:, 3:]))


def test_frames_come_back_under_their_labels(fit):
    whole = dd.from_pandas(FRAME, 3)
    for frame, kept in (whole, FRAME), (whole.query("id > 500"), FRAME.query("id > 500")):
        filled = fit.impute({"x": frame[list("abc")], "y": frame[list("def")]})
        assert filled["y"].divisions == whole.divisions
        expected = fit.impute(kept[list("abc")], kept[list("def")])[1]
        pd.testing.assert_frame_equal(filled["y"].compute(), expected)
    scores = fit.transform(whole[list("abc")]).compute()
    assert_allclose(scores, fit.transform(SCATTERED[:, :3]), atol=1e-10)
    scores = fit.transform(fit.impute(whole[list("abc")])).compute()
    assert_allclose(scores, fit.transform(fit.impute(SCATTERED[:, :3])), atol=1e-10)


def test_unused_columns_pass_through_lazy_frames(mapped):
    fit = model().fit(FRAME[list("abc")], FRAME[list("def")])
    extra = {"name": "cell", "kept": True, "kind": pd.Categorical(["u", "v"] * (N // 2))}
    y, X = FRAME[list("def")].assign(**extra), mapped(SCATTERED)[:, :3]
    frame = dd.from_pandas(y, 3)
    expected = fit.impute(frame.compute(), return_std=True)
    for found, own in zip(fit.impute(frame, return_std=True), expected, strict=True):
        pd.testing.assert_frame_equal(found.compute(), own)
    pd.testing.assert_frame_equal(fit.impute(X, y)[1], fit.impute(np.array(X), y)[1])


def test_lazy_predictions_are_labelled_where_the_rows_have_labels(fit, mapped):
    X = FRAME[list("abc")]
    with config_context(transform_output="pandas"):
        expected = fit.predict(X)
        frame, array = fit.predict(dd.from_pandas(X, 3)), fit.predict(da.from_array(X.values, 200))
        from_file = fit.predict(mapped(np.tile(SCATTERED, (3, 1)))[:, :3])
    pd.testing.assert_frame_equal(frame.compute(), expected)
    assert_allclose(array.compute(), expected)
    pd.testing.assert_frame_equal(from_file, pd.concat([expected] * 3, ignore_index=True))


def test_a_masked_dask_array_keeps_its_gaps():
    masked = np.ma.masked_greater(ROWS, 3)
    with pytest.raises(ValueError, match="missing values"):
        bl.PCA().fit(da.from_array(masked, 200, asarray=False))


def test_a_memory_map_goes_by_chunks(fit, mapped):
    X, y = halves(mapped(np.tile(ABSENT, (2, 1))))
    filled = fit.impute(X, y)[1]
    assert isinstance(filled, np.memmap)
    assert_allclose(filled[N:], fit.impute(*halves(ABSENT))[1], atol=1e-10)
    with config_context(transform_output="pandas"):
        assert fit.transform(X[:N], FRAME[list("def")]).index.equals(FRAME.index)


def test_a_memory_map_is_not_copied(mapped, monkeypatch):
    monkeypatch.setattr(digest, "_SAMPLE_CELLS", 0)
    rows = mapped(np.tile(ROWS, (100, 1)))
    tracemalloc.start()
    found, peak = digest_of(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.n_rows == len(rows)
    assert peak < rows.nbytes / 3


def test_memory_maps_need_no_dask(tmp_path):
    script = f"""if True:
        import sys, numpy as np
        from bayeslatent.data import chunks, lazy, sources
        sources.LARGE = 0
        rows = np.memmap({str(tmp_path / "rows")!r}, float, "w+", shape=(9, 2))
        assert lazy.LazyData(chunks.Chunks.of(rows, None)).read().digest.n_rows == 9
        assert "dask" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("noise", ["diagonal", pytest.param("full", marks=pytest.mark.slow)])
def test_scattered_cells_are_summed_by_chunks(noise, streaming, monkeypatch):
    monkeypatch.setattr(linear_fit, "_QUICK_CELLS", 0)
    assert digest_of(*lazy_halves(SCATTERED)).exact is None
    method = "svi" if noise == "diagonal" else "map"
    found, expected = (
        model(noise=noise, method=method).fit(*cut(SCATTERED)) for cut in (lazy_halves, halves)
    )
    assert_allclose(found.get_covariance(), expected.get_covariance(), atol=0.01)
    assert_allclose(found.elbo_, expected.elbo_, atol=0.1)


def test_auto_does_not_sample_what_is_summed_by_chunks(streaming, monkeypatch):
    monkeypatch.setattr(methods, "judge_guide", lambda *_: (np.arange(100.0), False))
    found = model(method="auto").fit(*lazy_halves(SCATTERED))
    assert found.method_ == "svi"
    assert found.report_.doubt
    assert not found.report_.nuts_advised


@pytest.mark.parametrize("options", [{"method": "nuts"}, {"loading_prior": "ard"}])
def test_what_needs_moments_is_refused_without_them(options, streaming):
    with pytest.raises(ValueError, match="too many scattered"):
        model(**options).fit(*lazy_halves(SCATTERED))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (lambda X: model(likelihood="student_t").fit(X, X), "student_t"),
        (lambda X: model(ar_order=1).fit(X, X), "ar_order"),
        (lambda X: model(lags=1).fit(X, X), "lags"),
        (lambda X: model(init="pca").fit(X, X), "init"),
        (lambda X: model().fit(X, X, covariates=X[:, 0]), "covariates"),
        (lambda X: bl.select(model(), X, X, grid={"noise": ["full"]}, by="cells"), "by='cells'"),
        (lambda X: bl.GPLVM().fit(X), "GPLVM does not take"),
        (lambda X: bl.PCA().fit(X), "read all of it"),
        (lambda X: bl.KernelCCA().fit(X, X), "read all of it"),
        (lambda X: bl.cross_validate(model(), X, X), "read all of it"),
    ],
)
def test_what_needs_all_rows_is_refused_unread(request_, message):
    with pytest.raises(ValueError, match=f"{message}.*compute"):
        request_(unreadable((10**8, 3)))


def test_a_list_of_lazy_tables_is_refused_unread():
    with pytest.raises(ValueError, match=r"list of lazy tables.*fit\(X, y\)"):
        model().fit([unreadable(), unreadable()])


def test_labelled_output_does_not_compute_the_scores(fit):
    with config_context(transform_output="pandas"), pytest.raises(ValueError, match="set_output"):
        fit.transform(unreadable())


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_fit():
    pytest.importorskip("distributed")
    from benchmarks import scale_out

    def fresh():
        return bl.FactorAnalysis(1, method="map")

    rows = scale_out.generate(200_000, 2500)
    with scale_out.two_workers() as client:
        assert len(client.nthreads()) == 2
        disturbed = scale_out.fit_and_kill(client, fresh(), rows)[0]
    assert scale_out.difference(disturbed, fresh().fit(rows)) == 0
