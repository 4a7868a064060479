"""bayeslatent's classical solvers, apart from the rest so that JAX is not in their memory."""

from bayeslatent import CCA, KernelPCA


def cca(views, components):
    return {"spectrum": CCA(components).fit(views["a"], views["b"]).canonical_correlations_}


def kernel_pca(views, components):
    return {"spectrum": KernelPCA(components, kernel="rbf").fit(views["a"]).eigenvalues_}
