"""scikit-learn's factor analysis, and its kernel PCA by ARPACK, the fastest exact solver."""

from sklearn.decomposition import FactorAnalysis, KernelPCA


def factor_analysis(views, components):
    fit = FactorAnalysis(components).fit(views["a"])
    return {"intercept": fit.mean_, "loadings": fit.components_.T, "noise": fit.noise_variance_}


def kernel_pca(views, components):
    model = KernelPCA(components, kernel="rbf", eigen_solver="arpack", random_state=0)
    return {"spectrum": model.fit(views["a"]).eigenvalues_}
