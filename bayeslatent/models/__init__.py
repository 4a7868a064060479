"""The models, as plain NumPyro functions."""

from bayeslatent.data.blocks import reduce_rows
from bayeslatent.models.gplvm.columns import group_columns
from bayeslatent.models.gplvm.model import gplvm_model
from bayeslatent.models.linear import linear_model

__all__ = ["gplvm_model", "group_columns", "linear_model", "reduce_rows"]
