"""MAP, SVI, NUTS and the evidence for any NumPyro model. Nothing here knows a particular one."""

from bayeslatent.inference.methods import Result, fit
from bayeslatent.inference.report import Report
from bayeslatent.inference.target import Chart
from bayeslatent.posterior.alignment import align

__all__ = ["Chart", "Report", "Result", "align", "fit"]
