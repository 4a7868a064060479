"""statsmodels' PCA with missing cells filled by EM, and its CCA."""

from statsmodels.multivariate.cancorr import CanCorr
from statsmodels.multivariate.pca import PCA


def impute(views, components):
    fit = PCA(views["a"], components, missing="fill-em", standardize=False, method="eig")
    return {"mean": fit.projection}


def cca(views, components, **settings):
    return {"spectrum": CanCorr(views["b"], views["a"], **settings).cancorr[:components]}
