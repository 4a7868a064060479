import pickle
from dataclasses import is_dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import hyp0f1
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise_kernels

from bayeslatent import kernels as k


def rational(x, y, shape):
    return (1 + ((x[:, None] - y) ** 2).sum(axis=-1) / (2 * shape)) ** -shape


def squared_dot_of_rows(a, b, degree):
    return a.dot(b) ** degree


COVARIANCES = [
    k.RBF(lengthscale=[0.5, 1, 2], variance=3),
    k.Laplace(lengthscale=2),
    k.Matern32(),
    k.Matern52(lengthscale=[1, 2, 3]),
    k.Bessel(lengthscale=0.04, degree=2),
    k.ANOVA(degree=2),
    k.Linear(lengthscale=[1, 2, 3]),
    k.Polynomial(degree=2, offset=0.5),
    k.Polynomial(offset=0),
    k.Custom(squared_dot_of_rows, {"degree": 2}),
    (k.RBF() + k.Linear(variance=2)) * k.Custom(rational, {"shape": 1.5}, lengthscale=2),
]
KERNELS = [*COVARIANCES, k.Tanh(offset=-0.5), k.Spline()]
POINTS = np.random.default_rng(0).normal(size=(7, 3))


def name(kernel):
    return type(kernel).__name__


@pytest.mark.parametrize("kernel", KERNELS, ids=name)
def test_diagonal_blocks_and_copies_agree_with_the_matrix(kernel):
    matrix = kernel(POINTS)
    assert type(matrix) is np.ndarray
    assert_allclose(kernel.diagonal(POINTS), np.diag(matrix))
    assert_allclose(kernel(POINTS[:2], POINTS[2:5]), matrix[:2, 2:5], atol=1e-12)
    assert_allclose(kernel.per_dimension(3)(POINTS), matrix)
    assert is_dataclass(kernel)
    assert pickle.loads(pickle.dumps(kernel)) == kernel


@pytest.mark.parametrize("kernel", KERNELS, ids=name)
def test_jax_gives_the_same_values_and_right_gradients_where_points_coincide(kernel):
    points = np.vstack([POINTS, POINTS[:1]])
    weights = np.random.default_rng(1).normal(size=(8, 8))

    def total(structure, values, x):
        rebuilt = structure.with_hyperparameters(values)
        return (weights * rebuilt(x)).sum() + rebuilt.diagonal(x).sum()

    values, structure = kernel.hyperparameters(), kernel.structure()
    with jax.enable_x64(True):
        compiled = jax.jit(jax.value_and_grad(total, (1, 2)), static_argnums=0)
        value, (by_value, by_point) = jax.device_get(compiled(structure, values, points))
    assert_allclose(value, total(kernel, {}, points))

    def slope(moved):
        return (total(structure, *moved(1e-7)) - total(structure, *moved(-1e-7))) / 2e-7

    direction = weights[:, :3]
    along_points = slope(lambda h: (values, points + h * direction))
    assert_allclose((by_point * direction).sum(), along_points, rtol=1e-5, atol=1e-5)
    for key, own in values.items():
        along = slope(lambda h, key=key, own=own: (values | {key: own * (1 + h)}, points))
        assert_allclose((by_value[key] * own).sum(), along, rtol=1e-5, atol=1e-5)


def test_a_traced_hyperparameter_alone_selects_jax():
    matrix = jax.jit(lambda v: k.Matern32(lengthscale=v)(POINTS))(jnp.array(2.0))
    assert_allclose(matrix, k.Matern32(lengthscale=2)(POINTS), atol=1e-6)


def test_structure_ignores_values_but_not_kinds_shapes_or_degrees():
    same = [k.RBF(variance=2) + k.Polynomial(offset=3), k.RBF(lengthscale=5) + k.Polynomial()]
    others = [
        k.RBF() * k.Polynomial(),
        k.Laplace() + k.Polynomial(),
        k.RBF(lengthscale=[1, 1]) + k.Polynomial(),
        k.RBF() + k.Polynomial(degree=2),
        k.RBF() + k.Polynomial(offset=0),
    ]
    assert len({kernel.structure() for kernel in same + others}) == 1 + len(others)


def test_hyperparameters_are_named_through_sums_products_and_functions():
    kernel = COVARIANCES[-1].per_dimension(3)
    assert {key: value.shape for key, value in kernel.hyperparameters().items()} == {
        "left.left.lengthscale": (3,),
        "left.left.variance": (),
        "left.right.lengthscale": (3,),
        "left.right.variance": (),
        "right.lengthscale": (3,),
        "right.variance": (),
        "right.shape": (),
    }
    x = POINTS
    expected = (k.RBF()(x) + 2 * x @ x.T) * rational(x / 2, x / 2, 4.0)
    assert_allclose(kernel.with_hyperparameters({"right.shape": 4.0})(x), expected)


@given(st.integers(0, 2**31), st.floats(0.1, 5))
def test_kernels_match_scikit_learn(seed, gamma):
    x, y = np.random.default_rng(seed).normal(size=(2, 5, 3))
    shifted = {"gamma": gamma, "coef0": 0.3}
    for kind, given_ in {"rbf": {"gamma": gamma}, "poly": shifted, "sigmoid": shifted}.items():
        expected = pairwise_kernels(x, y, kind, **given_)
        assert_allclose(k.make_kernel(kind, **given_)(x, y), expected, atol=1e-12)
    scales = [gamma, 1, 2]
    for kind, nu in {k.Laplace: 0.5, k.Matern32: 1.5, k.Matern52: 2.5, k.RBF: np.inf}.items():
        assert_allclose(kind(lengthscale=scales)(x, y), Matern(scales, nu=nu)(x, y), atol=1e-12)


@pytest.mark.parametrize("order", [0, 0.5, 1, 3.3, 20])
def test_bessel_matches_scipy_near_and_far(order):
    t = np.concatenate([np.linspace(0, 120, 500), [1e-9, 50, 1e4]])
    values = k.Bessel(order=order)(t[:, None], [[0]])[:, 0]
    assert_allclose(values, hyp0f1(order + 1, -t * t / 4), atol=1e-12)


@pytest.mark.parametrize("kernel", [k.RBF(lengthscale=0.3), k.Laplace()], ids=name)
def test_stationary_kernels_survive_a_large_shift(kernel):
    assert_allclose(kernel(POINTS + 1e8), kernel(POINTS), atol=1e-6)


@pytest.mark.parametrize("kernel", COVARIANCES, ids=name)
def test_accepted_covariances_have_no_negative_eigenvalue(kernel):
    kernel.check_covariance(3)
    spectrum = np.linalg.eigvalsh(kernel(np.random.default_rng(2).normal(size=(60, 3))))
    assert spectrum[0] > -1e-12 * spectrum[-1]


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (k.Tanh(), "not positive semi-definite"),
        (k.RBF() + k.Spline(), "non-negative inputs"),
        (k.Bessel() * k.RBF(), "only up to 4 dimensions, so use order=1.5"),
        (k.Polynomial(offset=-1), "offset is -1"),
        (k.Polynomial(degree=1.5), "whole powers"),
        (k.ANOVA(degree=0.5), "whole powers"),
        (k.RBF(lengthscale=[1, 2]), "2 lengthscales"),
        (k.Custom(lambda x, y: np.tanh(x @ y.T)), "not positive semi-definite"),
        (k.Custom(lambda x, y: x @ (y + 1).T), "not symmetric"),
        (k.Custom(lambda x, y: np.where(x @ y.T > 0, 1, np.nan)), "not finite"),
    ],
)
def test_other_kernels_are_refused_as_covariances_with_the_reason(kernel, reason):
    with pytest.raises(ValueError, match=reason):
        kernel.check_covariance(5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: k.make_kernel("gauss"), "no kernel 'gauss'.*rbfdot"),
        (lambda: k.make_kernel("rbf", degree=2), "no parameter .'degree'"),
        (lambda: k.make_kernel("rbf", gamma=1, sigma=1), "gamma and sigma"),
        (lambda: k.make_kernel("rbf", gamma=0), "gamma must be positive"),
        (lambda: k.make_kernel("rbf", gamma="scale"), "gamma must be positive"),
        (lambda: k.make_kernel(k.RBF(), gamma=1), "holds its own parameters"),
        (lambda: k.RBF(lengthscale=[1, -1]), "lengthscale must be positive"),
        (lambda: k.ANOVA(degree="two"), "degree must be a finite number"),
        (lambda: k.Bessel(order=-1), "between 0 and 20"),
        (lambda: k.RBF().with_hyperparameters({"gamma": 1}), "no hyperparameter"),
        (lambda: k.RBF()(POINTS, POINTS[:, :2]), "equally wide"),
        (lambda: k.Custom(rational, {"variance": 1.0}), "Rename"),
        (lambda: k.Custom(lambda a, b: a * b)(POINTS), r"an \(n, m\) matrix"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
