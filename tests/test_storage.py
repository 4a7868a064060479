import copy
import errno
import json
import subprocess
import sys
from dataclasses import make_dataclass
from pathlib import Path

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn import decomposition
from sklearn.exceptions import NotFittedError

import bayeslatent as bl
from bayeslatent.posterior.export import row_labels
from bayeslatent.posterior.labelled import for_arviz, labelled
from bayeslatent.storage import codec, files
from tests.saved.record import results

SAVED = Path(__file__).parent / "saved"
KINDS = json.loads((SAVED / "format_1" / "kinds.json").read_text())


def tables(missing=0.0):
    rows = pd.Index([f"患者 {i}" for i in range(300)])
    views = bl.datasets.make_views("diagonal", missing=missing).views
    return [pd.DataFrame(view, rows).add_prefix("gène/") for view in views]


def bump(x, y, width):
    return np.exp(-((x[:, None] - y) ** 2).sum(axis=-1) / width)


@pytest.fixture(scope="module")
def fit():
    return bl.PCCA(noise="diagonal", method="svi").fit(*tables())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.mark.parametrize(
    "model",
    [
        bl.PCA(whiten=True),
        bl.CCA(ridge=[0.1, 0.2]),
        bl.KernelPCA(kernel=bl.kernels.RBF(lengthscale=3.0) + bl.kernels.Linear()),
        bl.KernelCCA(),
        bl.PCCA(noise="diagonal", method=bl.NUTS(draws=1000), prior=bl.Prior(scale=np.ones(18))),
        bl.PCCA(method="map", random_state=np.random.default_rng(3)),
        bl.PPCA(0, random_state=np.random.RandomState(3)),
        bl.FactorAnalysis(init="pca", random_state=np.random.SeedSequence(3)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_estimator_gives_identical_results(model, path):
    X, y = tables()
    model.set_output(transform="pandas").fit(X, y).save(path)
    loaded = bl.load(path)
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys() | {"_fitted_with"}
    new = X.iloc[:9, ::-1]
    pd.testing.assert_frame_equal(loaded.transform(new), model.transform(new), check_exact=True)
    if hasattr(model, "posterior_"):
        assert loaded.to_arviz(predictive=True).identical(model.to_arviz(predictive=True))
        assert repr(loaded.summary()) == repr(model.summary())
        np.testing.assert_array_equal(loaded.score_samples(X, y), model.score_samples(X, y))
        np.testing.assert_equal(loaded.elbo_, model.elbo_)
    loaded.save(path)
    np.testing.assert_array_equal(bl.load(path).transform(new), model.transform(new))


def dates(start, unit, step):
    return pd.Index(np.datetime64(start, unit) + np.arange(300) * np.timedelta64(step, unit))


ROW_LABELS = {
    "dates": pd.date_range("2020-01-01", periods=300, freq="ms"),
    "early": dates("1500-01-01", "us", 10**6 + 1),
    "late": dates("3000-01-01", "s", 86400),
    "before the year 1": dates("-500-01-01", "s", 86400),
    "five digits": dates("12000-01-01", "s", 86400),
    "far apart": dates("1700-01-01", "ns", 1)[::2].append(dates("2250-01-01", "ns", 1)[::2]),
    "undated": dates("1500-01-01", "s", 86400)[1:].insert(0, pd.NaT),
    "zoned": pd.date_range("2020-01-01", periods=300, tz="UTC"),
    "periods": pd.period_range("1500", periods=300, freq="M"),
    "multi": pd.MultiIndex.from_product([range(100), list("abc")]),
    "alike as text": pd.Index(["0", *range(299)]),
    "not UTF-8": pd.Index([f"\udc80\0{i}" for i in range(300)], dtype=object),
}


def with_row_labels(index):
    """A fit with draws for each row, so that the labels are in its posterior too."""
    fit = bl.load(SAVED / "format_1" / "gplvm_nuts.nc")
    fit._rows = row_labels(index[np.r_[:20, -20:0]])
    fit.posterior_ = fit.posterior_.assign_coords(row=fit._rows)
    return fit


@pytest.mark.parametrize("kind", ROW_LABELS)
def test_any_row_labels_can_be_saved(kind, path):
    views = (view.set_axis(ROW_LABELS[kind]) for view in tables())
    for fit in bl.PCCA(noise="diagonal").fit(*views), with_row_labels(ROW_LABELS[kind]):
        fit.save(path)
        assert bl.load(path).to_arviz().identical(fit.to_arviz())
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            assert tree["observed_data"].indexes["row"].is_unique


@pytest.mark.parametrize("kind", ["early", "late", "undated"])
def test_files_that_hold_distant_dates_as_numbers_open(kind, path, monkeypatch):
    """Format 1 allows them."""
    for module in codec, files:
        monkeypatch.setattr(module, "as_group", for_arviz)
    fit = with_row_labels(ROW_LABELS[kind])
    fit.save(path)
    assert bl.load(path).to_arviz().identical(fit.to_arviz())


def assert_summary_is_labelled_rightly(tree):
    table = arviz_stats.summary(tree, kind="stats", round_to="none")
    expected = {}
    for name, draws in tree["posterior"].data_vars.items():
        mean = draws.mean(("chain", "draw"))
        for at in np.ndindex(mean.shape):
            labels = [str(mean[axis].values[i]) for axis, i in zip(mean.dims, at, strict=True)]
            expected[f"{name}[{', '.join(labels)}]" if labels else name] = mean.values[at]
    assert table["mean"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("name", [*KINDS["fits"], "everything"])
def test_arviz_puts_every_number_under_its_own_label(name, path):
    fit = bl.load(SAVED / "format_1" / f"{'ard' if name == 'everything' else name}.nc")
    if name == "everything":
        sizes = {"lag": 2, "covariate": 3, "other_feature": 6, "canonical_pair": 2}
        sizes |= fit.posterior_.sizes
        generator, draws = np.random.default_rng(0), {}
        for variable, axes in fit._dimensions.items():
            draws[variable] = generator.random([sizes[axis] for axis in ("chain", "draw", *axes)])
        fit.posterior_ = labelled(draws, fit._dimensions, fit.schema_)
    elif name != "lazy":
        tree = fit.to_arviz(log_likelihood=True, predictive=True, scores=True)
        assert_summary_is_labelled_rightly(tree)
        for variable, draws in fit.posterior_.drop_vars("scores", errors="ignore").items():
            if draws.size:
                np.testing.assert_array_equal(
                    tree["posterior"][variable].transpose(*draws.dims), draws
                )
    assert_summary_is_labelled_rightly(fit.to_arviz())
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert_summary_is_labelled_rightly(tree)
    assert bl.load(path).posterior_.equals(fit.posterior_)


@pytest.mark.parametrize("name", ["PCA", "CCA", "KernelPCA", "KernelCCA", "PCCA", "PPCA", "GPLVM"])
def test_files_of_format_1_still_open(name):
    """`results.json` holds what each fit gave for its `rows` before it was saved."""
    recorded = json.loads((SAVED / "format_1" / "results.json").read_text())
    loaded, rows = bl.load(SAVED / "format_1" / f"{name}.nc"), recorded["rows"]
    assert type(loaded).__name__ == name
    found = loaded.transform(pd.DataFrame(rows, columns=list("abc")))
    np.testing.assert_allclose(found, recorded["scores"][name], atol=1e-6)
    if hasattr(loaded, "posterior_"):
        assert "intercept" in loaded.to_arviz(log_likelihood=True)["posterior"]
        assert "Prior" in str(loaded.summary())


@pytest.mark.parametrize("name", KINDS["fits"])
def test_every_kind_of_fit_in_format_1_opens_whole(name, path):
    recorded, loaded = KINDS["fits"][name], bl.load(SAVED / "format_1" / f"{name}.nc")
    loaded.save(path)
    for fit in loaded, bl.load(path):
        found = results(fit, KINDS["new"])
        for key, value in recorded["results"].items():
            # These were recorded from 250 random draws, with an error of 4.5%.
            rtol = 0.15 if name == "ar_order" and key.endswith("_sds") else 1e-6
            np.testing.assert_allclose(found[key], value, rtol=rtol, atol=1e-6, err_msg=key)
        arguments = {key: repr(value) for key, value in fit.get_params(deep=False).items()}
        assert arguments.items() >= recorded["arguments"].items()
        assert repr(fit) == recorded["repr"]
        intercepts = fit.summary().filter(like="intercept[", axis=0)["mean"]
        np.testing.assert_allclose(intercepts, recorded["results"]["mean"])
    if loaded.method_ == "map":
        with pytest.raises(ValueError, match="fitted by MAP"):
            bl.compare({"old": loaded})
    else:
        table = bl.compare({"old": loaded, "saved again": fit})
        assert table["elbo"].tolist() == [recorded["results"]["elbo"]] * 2


def test_the_file_is_arviz_data_and_records_its_origin(fit, path):
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert "intercept[x:gène/0]" in arviz_stats.summary(tree).index
        attributes = tree.attrs
    assert attributes["format_version"] == 1
    assert json.loads(attributes["versions"])["numpy"] == np.__version__
    assert json.loads(attributes["settings"])["method"] == "svi"
    X, y = tables()
    assert attributes["data_hash"] == bl.CCA().fit(X, y)._data_hash
    assert attributes["data_hash"] != bl.CCA().fit(X, y.values[::-1])._data_hash


def test_a_loaded_fit_can_be_compared(fit, path):
    fit.save(path)
    assert bl.compare({"old": bl.load(path), "new": fit})["delta"].tolist() == [0, 0]


def test_an_own_kernel_function_is_passed_again(path):
    X = tables()[0]
    fit = bl.KernelPCA(kernel=bl.kernels.Custom(bump, {"width": 30.0})).fit(X)
    fit.save(path)
    with pytest.raises(ValueError, match=r"'bump'.*kernel=function"):
        bl.load(path)
    np.testing.assert_array_equal(bl.load(path, kernel=bump).transform(X), fit.transform(X))


def test_an_own_kernel_class_is_not_taken_for_the_library_s(path):
    own = make_dataclass("Own", [], namespace={"__call__": lambda _, x, y: x @ y}, frozen=True)
    own.__module__ = "kernels"
    fit = bl.KernelPCA(kernel=own()).fit(X := tables()[0])
    fit.save(path)
    np.testing.assert_array_equal(bl.load(path, kernel=own()).transform(X), fit.transform(X))


def test_a_start_from_another_library_does_not_stop_saving(path):
    X = tables()[0].to_numpy()
    fit = bl.FactorAnalysis(init=decomposition.PCA(2).fit(X)).fit(X)
    fit.save(path)
    np.testing.assert_array_equal(bl.load(path).transform(X), fit.transform(X))


def test_a_full_disk_leaves_the_old_file_and_the_fit(path):
    pytest.importorskip("resource")
    program = """if True:
        import gc, resource, sys, numpy as np, bayeslatent as bl
        X = np.random.default_rng(0).normal(size=(2000, 30))
        fit = bl.KernelPCA(n_landmarks=500).fit(X)
        for limit in 0, 1000, 20_000, 100_000:
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            try:
                fit.save(sys.argv[1])
            except OSError as error:
                print(error.errno, error.filename)
            gc.collect()
        print(fit.transform(X).shape)"""
    path.write_bytes(b"old")
    done = subprocess.run([sys.executable, "-Bc", program, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [f"{errno.EFBIG} {path.resolve()}"] * 4 + ["(2000, 2)"]
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


def test_saving_needs_a_fit_and_a_folder(fit, path):
    with pytest.raises(NotFittedError):
        bl.PPCA().save(path)
    with pytest.raises(FileNotFoundError, match="folder"):
        fit.save(path / "deeper.nc")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(fit, path, share):
    fit.save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        bl.load(path)


def test_foreign_and_newer_files_are_refused(fit, path):
    fit.to_arviz().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not one that bayeslatent's save wrote"):
        bl.load(path)
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf") as opened:
        tree = copy.deepcopy(opened.load())
    for change, message in [
        ({"format_version": 2}, "newer bayeslatent"),
        ({"state": json.dumps({"record": ["import_module", {"name": "this"}]})}, "unknown record"),
        ({"state": json.dumps({"estimator": ["load", {}]})}, "unknown estimator"),
    ]:
        changed = tree.copy()
        changed.attrs = tree.attrs | change
        changed.to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            bl.load(path)
