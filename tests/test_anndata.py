import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayeslatent as bl
from bayeslatent.data.covariates import read_covariates
from bayeslatent.data.views import read_like, read_views

anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
pytestmark = pytest.mark.filterwarnings("ignore::Warning:mudata")

CELLS = [f"cell{i}" for i in range(12)]
RNA = pd.DataFrame(np.random.default_rng(0).poisson(1.0, (12, 3)), CELLS, ["g1", "g2", "g3"])
PROTEIN = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 2)), CELLS, ["p1", "p2"])


def annotated(frame, store=np.array):
    obs = pd.DataFrame({"batch": pd.Categorical(frame.index.str.len())}, frame.index)
    return anndata.AnnData(store(frame.to_numpy()), obs, pd.DataFrame(index=frame.columns))


def dense(data):
    return data.to_df().to_numpy()


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_an_anndata_is_a_labelled_view_and_comes_back_as_a_copy(store):
    data = annotated(RNA, store)
    for given in data, data[2:, ::-1]:
        views = read_like(read_views(RNA).schema, given, model="PPCA")
        assert_array_equal(views.values, RNA.loc[views.index])
        before, filled = dense(given).copy(), views.as_given("x", views.values + 0.5)
        assert_array_equal(filled.X, before + 0.5)
        assert filled.obs.equals(given.obs)
        assert_array_equal(dense(given), before)
    assert_array_equal(dense(data), RNA)


def test_a_backed_file_is_read(tmp_path):
    annotated(RNA, sparse.csr_matrix).write_h5ad(tmp_path / "rna.h5ad")
    data = anndata.read_h5ad(tmp_path / "rna.h5ad", backed="r")
    views = read_views(data)
    assert_array_equal(views.as_given("x", views.values + 0.5).X, RNA + 0.5)
    data.file.close()


def test_a_mudata_is_matched_by_name_in_its_own_order_and_comes_back_as_a_copy():
    data = mudata.MuData({"rna": annotated(RNA[2:]), "protein": annotated(PROTEIN[:9][::-1])})
    data = data[CELLS].copy()
    views = read_views(data)
    assert views.schema.features[2:4] == ["rna:g3", "protein:p1"]
    assert list(views.index) == list(data.obs_names)
    assert_array_equal(views.values, pd.concat([RNA[2:], PROTEIN[:9]], axis=1).loc[views.index])
    filled = views.as_container(data, views.values + 0.5)
    assert isinstance(filled, mudata.MuData)
    for name in data.mod:
        assert_array_equal(filled[name].X, data[name].X + 0.5)


def test_estimators_take_them_with_covariates_from_obs():
    rna, protein = annotated(RNA, sparse.csr_matrix), annotated(PROTEIN[::-1])
    data = mudata.MuData({"rna": rna, "protein": protein})
    assert read_covariates(rna.obs, read_views(data))[0].terms == ("batch[6]",)
    expected = bl.CCA().fit(RNA, PROTEIN, covariates=rna.obs).transform(RNA, covariates=rna.obs)
    found = bl.CCA().fit_transform(data, covariates=protein.obs)
    assert_allclose(found["rna"], expected)
    assert_allclose(bl.PCA().fit_transform(rna), bl.PCA().fit_transform(RNA))
    assert read_views(annotated(RNA.astype("float32"))).tables["x"].precision > 1e-8
    assert not read_views(rna, protein[:, :1]).tables["y"].is_vector


def test_default_names_are_positions():
    x, y = anndata.AnnData(RNA.to_numpy()), anndata.AnnData(PROTEIN.to_numpy())
    assert_array_equal(read_views(x, PROTEIN.reset_index(drop=True)).values, RNA.join(PROTEIN))
    assert_array_equal(read_covariates(pd.Series(range(12)), read_views(x))[1].T, [range(12)])
    for given in (x, y[::-1]), (mudata.MuData({"x": x, "y": y[::-1].copy()}),):
        with pytest.raises(ValueError, match="ambiguous"):
            read_views(*given)
    with pytest.raises(ValueError, match="'x' has 12, 'y' has 9"):
        read_views(x, anndata.AnnData(PROTEIN[3:].to_numpy()))
    with pytest.raises(ValueError, match="adds '2'"):
        read_like(read_views(y).schema, x, model="M")
    x.obs_names.name = y.obs_names.name = "id"
    assert_array_equal(read_views(x, y[::-1]).values, RNA.join(PROTEIN))


@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix])
def test_a_backed_mudata_is_imputed_in_memory(store, tmp_path):
    fit = bl.load(Path(__file__).parent / "saved" / "format_1" / "ard.nc")
    x = RNA.set_axis(list("abc"), axis=1).where(RNA != 2)
    y = PROTEIN.set_axis(list("de"), axis=1).assign(unused=7.0, f=np.nan)
    data = mudata.MuData({"x": annotated(x, store), "y": annotated(y, store)})
    data.obsm["map"], data.uns["note"] = PROTEIN.to_numpy(), "kept"
    data.write(tmp_path / "both.h5mu")
    backed = mudata.read_h5mu(tmp_path / "both.h5mu", backed=True)
    mean, sd = fit.impute(backed, return_std=True)
    assert_array_equal(fit.transform(backed), fit.transform(x, y))
    backed.file.close()
    for found, expected in zip((mean, sd), fit.impute(x, y, return_std=True), strict=True):
        assert not found.isbacked
        assert_array_equal(found["x"].X, expected[0])
        assert_array_equal(found["y"].X, expected[1])
        assert_array_equal(found.obsm["map"], PROTEIN)
        assert found.uns["note"] == "kept"


@pytest.mark.parametrize("change", ["reversed", "interleaved", "one modality"])
def test_results_for_each_feature_follow_the_var_names(change, tmp_path):
    data = mudata.MuData({"rna": annotated(RNA), "protein": annotated(PROTEIN)})
    pca, cca, names = bl.PCA().fit(data), bl.CCA().fit(data), data.var_names
    if change == "one modality":
        data.mod["rna"] = data["rna"][:, ::-1].copy()
        data.update()
    else:
        data = data[:, [4, 3, 2, 1, 0] if change == "reversed" else [1, 4, 0, 3, 2]].copy()
    order = names.get_indexer(data.var_names)
    bl.CCA().fit(data).save(tmp_path / "fit.nc")
    found = bl.load(tmp_path / "fit.nc")
    for name in "loadings_", "canonical_weights_", "mean_":
        assert_allclose(getattr(found, name), getattr(cca, name)[order])
    assert_allclose(found.transform(data)["rna"], cca.transform(data)["rna"])
    found = bl.PCA().fit(data)
    assert_allclose(found.components_, pca.components_[:, order])
    assert_allclose(found.transform(data), pca.transform(data))


def test_every_model_lists_its_features_as_the_var_names_do():
    x, y = map(pd.DataFrame, bl.datasets.make_views("diagonal").views)
    x, y = (view.rename(str).add_prefix(name) for name, view in (("x", x), ("y", y)))
    data = mudata.MuData({"x": anndata.AnnData(x), "y": anndata.AnnData(y)})
    order = np.argsort(np.r_[: x.shape[1], : y.shape[1]], kind="stable")  # x0, y0, x1, y1, ...
    mixed, age = data[:, order].copy(), {"covariates": np.arange(len(x))}
    usual, found = (bl.PCCA(noise="diagonal", method="map").fit(own) for own in (data, mixed))
    for name in "loadings_", "mean_", "noise_variance_", "canonical_weights_":
        assert_allclose(getattr(found, name), getattr(usual, name)[order])
    assert_allclose(found.get_covariance(), usual.get_covariance()[np.ix_(order, order)])
    usual, found = (bl.KernelCCA().fit(own) for own in (data, mixed))
    assert_allclose(found.loadings_, usual.loadings_[order])
    usual, found = (bl.CCA().fit(own, **age) for own in (data, mixed))
    assert_allclose(found.coefficients_, usual.coefficients_[order])
    assert_allclose(found.transform(mixed, **age)["x"], usual.transform(data, **age)["x"])


def test_refusals():
    data = mudata.MuData({"rna": annotated(RNA)})
    with pytest.raises(ValueError, match="View 'y' is a MuData"):
        read_views(RNA, data)
    with pytest.raises(ValueError, match="View 'x' has no X"):
        read_views(anndata.AnnData(obs=RNA))
    data.mod["rna"] = annotated(RNA[3:])
    with pytest.raises(ValueError, match=r"Call its update\(\)"):
        read_views(data)


def test_other_input_imports_neither_package():
    program = """
import sys, numpy as np, bayeslatent as bl
x, y = np.random.default_rng(0).normal(size=(2, 30, 3))
bl.permutation_test({"a": x, "b": y}, covariates=np.arange(30), n_permutations=9)
assert not {"anndata", "mudata", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
