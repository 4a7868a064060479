import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import bayeslatent as bl
from bayeslatent.kernels import RBF, make_kernel

X, NEW = np.split(np.random.default_rng(0).normal(size=(420, 3)) * [1, 0.8, 0.5], [400])


@pytest.mark.parametrize("number", range(18))
def test_iris_matches_kernlab(public_table, reference, number):
    expected = reference("kpca_iris")
    case = expected["cases"][number]
    x, new = public_table("iris").iloc[:, :4].to_numpy(), np.array(expected["new_rows"])
    shift, divisor = {
        "none": (0, 1),
        "divide by 10": (0, 10),
        "subtract training column means": (x.mean(axis=0), 1),
    }[case["input_transform"]]
    x, new = (x - shift) / divisor, (new - shift) / divisor
    parameters = {} if case["is_default"] else case["params"]

    kernel = make_kernel(case["kernel"], **parameters)
    assert_allclose(kernel(x[:6]), case["kernel_6x6"], rtol=1e-10)
    assert_allclose(kernel(new, x[:6]), case["kernel_new_vs_first6"], rtol=1e-10)

    fit = bl.KernelPCA(4, kernel=case["kernel"], kernel_params=parameters)
    scores = fit.fit_transform(x) * np.sqrt(150)
    assert_allclose(fit.eigenvalues_ / 150, case["eigenvalues"], rtol=1e-9)
    if not case["numerically_meaningful"]:
        assert not scores.any()
        return
    signs = np.sign((scores * case["rotated"]).sum(axis=0))
    assert_allclose(scores * signs, case["rotated"], rtol=0, atol=1e-6)
    predicted = case["predict"] or case["predict_by_formula"]
    assert_allclose(fit.transform(new) * np.sqrt(150) * signs, predicted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("n", [50, 400], ids=["dense", "partial"])
@pytest.mark.parametrize(
    "settings",
    [{"kernel": "rbf"}, {"kernel": "poly", "degree": 2, "coef0": 0.5}, {"kernel": "linear"}],
)
def test_results_and_signs_match_scikit_learn(n, settings):
    ours = bl.KernelPCA(3, **settings).fit(X[:n])
    theirs = decomposition.KernelPCA(3, eigen_solver="dense", **settings).fit(X[:n])
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-10)
    assert_allclose(ours.eigenvectors_, theirs.eigenvectors_, atol=1e-9)
    assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-9)


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize(
    ("x", "settings", "positive"),
    [
        (X, {"kernel": "linear"}, 3),
        (np.ones((300, 2)), {}, 0),
        (np.zeros((300, 2)), {"kernel": "linear"}, 0),
        (np.repeat(X[:4], 80, axis=0), {}, 3),
        (X[:, :1], {"kernel": lambda a, b: -a @ b.T}, 0),
        (X, {"kernel": "tanh", "gamma": 2.0}, 8),
        (100 * np.tile(np.eye(9), (40, 1)), {}, 8),
    ],
)
def test_null_negative_and_tied_eigenvalues_are_harmless(x, settings, positive, n_landmarks):
    fit = bl.KernelPCA(8, n_landmarks=n_landmarks, **settings)
    scores = fit.fit_transform(x)
    assert np.count_nonzero(fit.eigenvalues_) == positive
    assert_allclose(scores.T @ scores, np.diag(fit.eigenvalues_), atol=1e-8, equal_nan=False)
    assert_allclose(fit.transform(x), scores, atol=1e-8)
    assert np.isfinite(fit.inverse_transform(scores[:3])).all()


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (100 * X, {}),
        (100 * X[:, :2], {}),
        (100 * np.tile(X[:50], (2, 1)), {}),
        (100 * X, {"n_landmarks": 60}),
        (X, {"kernel": "laplace", "gamma": 1e6}),
        (X, {"kernel": RBF(lengthscale=0.01, variance=1e6)}),
        (RBF()(100 * X), {"kernel": "precomputed"}),
    ],
)
def test_a_kernel_that_has_become_the_identity_is_refused(x, settings):
    with pytest.raises(ValueError, match=r"too narrow.*identity.*lengthscale"):
        bl.KernelPCA(**settings).fit(x)


def test_the_width_that_the_refusal_names_works():
    with pytest.raises(ValueError, match="gamma=") as refusal:
        bl.KernelPCA().fit(100 * X)
    gamma = float(str(refusal.value).rpartition("gamma=")[2].rstrip("."))
    scores = bl.KernelPCA(gamma=gamma).fit(100 * X).transform(100 * NEW)
    assert scores.std(axis=0).min() > 0.2  # a kernel of variance 1 allows up to 0.7


def test_the_partial_solver_finds_both_of_a_repeated_eigenvalue():
    angle = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ring = np.column_stack([np.cos(angle), np.sin(angle)])
    partial, dense = (bl.KernelPCA(k, gamma=5.0).fit(ring).eigenvalues_[:6] for k in (6, None))
    assert_allclose(partial, dense, rtol=1e-10)


def test_a_matrix_an_object_and_a_function_give_the_same_scores():
    kernel, x = RBF(lengthscale=2), X[:30]
    expected = bl.KernelPCA(gamma=1 / 8).fit(x).transform(NEW)
    for given in (kernel, lambda a, b: np.exp(-np.sum((a - b) ** 2) / 8)):
        assert_allclose(bl.KernelPCA(kernel=given).fit(x).transform(NEW), expected, atol=1e-10)
    fit = bl.KernelPCA(kernel="precomputed").fit(kernel(x))
    assert_allclose(fit.transform(kernel(NEW, x)), expected, atol=1e-10)
    with pytest.raises(ValueError, match="no features to go back to"):
        fit.inverse_transform(expected)


def test_cross_validation_splits_a_precomputed_kernel_both_ways():
    model = make_pipeline(bl.KernelPCA(kernel="precomputed"), KNeighborsClassifier())
    assert cross_val_score(model, RBF()(X), X[:, 0] > 0, cv=2).min() > 0.9


def test_nystrom_approaches_the_exact_solution():
    exact = bl.KernelPCA(3).fit(X).transform(NEW)
    fits = [bl.KernelPCA(3, n_landmarks=m).fit(X) for m in (20, 100, 399)]
    errors = [np.abs(np.abs(fit.transform(NEW)) - np.abs(exact)).max() for fit in fits]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-6


@pytest.mark.parametrize("gamma", [1.0, 0.02])  # well and badly conditioned
def test_nystrom_in_chunks_is_pca_of_the_landmark_features(gamma):
    x = np.random.default_rng(1).normal(size=(9000, 3)) * [1, 0.8, 0.5]
    fit = bl.KernelPCA(3, gamma=gamma, n_landmarks=30).fit(x)
    landmarks = x[np.random.default_rng(0).permutation(9000)[:30]]
    features = np.linalg.solve(
        np.linalg.cholesky(fit.kernel_(landmarks)), fit.kernel_(landmarks, x)
    )
    expected = decomposition.PCA(3, svd_solver="full").fit_transform(features.T)
    assert_allclose(abs(fit.transform(x)), abs(expected), atol=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "matern32"])
def test_a_large_shift_changes_nothing(kernel):
    fit = bl.KernelPCA(3, kernel=kernel)
    assert_allclose(fit.fit_transform(X + 1e8), fit.fit_transform(X), atol=1e-6)


def test_linear_preimages_are_those_of_pca():
    fit, pca = bl.KernelPCA(kernel="linear").fit(X + 3), bl.PCA().fit(X + 3)
    expected = pca.inverse_transform(pca.transform(NEW))
    assert_allclose(fit.inverse_transform(fit.transform(NEW)), expected, atol=1e-9)


@pytest.mark.parametrize("times", [1, 4])
def test_preimages_move_new_rows_towards_their_curve(times):
    rng = np.random.default_rng(1)
    s = rng.uniform(-1, 1, (500, 1))
    clean = np.sin(s * rng.uniform(1, 4, 12) + rng.uniform(0, 6, 12))
    noisy = clean + 0.15 * rng.normal(size=clean.shape)
    fit = bl.KernelPCA(2).fit(np.tile(noisy[:400], (times, 1)))
    restored = fit.inverse_transform(fit.transform(noisy[400:]))
    assert np.sqrt(np.mean((restored - clean[400:]) ** 2)) < 0.6 * 0.15


def test_a_million_rows_are_refused_exactly_and_fit_through_landmarks():
    x = np.random.default_rng(2).normal(size=(1_000_000, 1))
    with pytest.raises(ValueError, match=r"GB of memory.*n_landmarks"):
        bl.KernelPCA().fit(x)
    large, small = bl.KernelPCA(n_landmarks=12).fit(x), bl.KernelPCA().fit(x[:1000])
    assert_allclose(large.eigenvalues_ / 1e6, small.eigenvalues_ / 1e3, rtol=0.15)


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({"kernel": "precomputed"}, X, "square symmetric"),
        ({"kernel": "precomputed"}, X[:3], "square symmetric"),
        ({"kernel": "poly", "degree": 0.5}, X, "not finite on this data"),
        ({"n_components": 4}, X[:3], "at most 3"),
        ({"n_landmarks": 1}, X, "n_landmarks must be"),
    ],
)
def test_mistakes_are_named(settings, x, message):
    with pytest.raises(ValueError, match=message):
        bl.KernelPCA(**settings).fit(x)


@pytest.mark.parametrize("kernel", ["polydot", bl.kernels.Linear() + bl.kernels.RBF()])
def test_a_far_shift_is_harmless_where_the_centred_kernel_ignores_it(kernel):
    x = np.random.default_rng(0).normal(size=(50, 3))
    near, far = (bl.KernelPCA(2, kernel=kernel).fit(rows) for rows in (x, x + 1e8))
    np.testing.assert_allclose(far.transform(x + 1e8), near.transform(x), atol=1e-5)
    with pytest.raises(ValueError, match="Centre the features"):
        bl.KernelPCA(2, kernel="poly").fit(x + 1e8)
