"""The models, as plain NumPyro functions."""

from bayeslatent.data.blocks import reduce_rows
from bayeslatent.models.linear import linear_model

__all__ = ["linear_model", "reduce_rows"]
