"""A fitted estimator as one netCDF file, which holds data and never code."""

from bayeslatent.storage.files import load, save

__all__ = ["load", "save"]
