"""Reading what is known of some rows beside their views: covariates, groups and times."""

from typing import Any

import numpy as np

from bayeslatent.data.design import Known
from bayeslatent.data.series import read_groups
from bayeslatent.data.times import Timeline
from bayeslatent.data.views import Views
from bayeslatent.estimators.checks import check_time_order


def read_known(
    views: Views, covariates: np.ndarray, groups: Any, in_time: bool, time_step: float | None = None
) -> tuple[Known, float | None]:
    """What is known, and the seconds between dated rows, unless `time_step` gives them.

    `in_time` says that the model uses the order of the rows, which must then be certain.
    """
    codes = read_groups(groups, views)
    timeline = Timeline.of(views.index, codes)
    if timeline is None:
        if in_time:
            check_time_order(views)
        return Known(covariates, codes), None
    if in_time:
        timeline.check_order()
    time_step = time_step or timeline.usual_step()
    return Known(covariates, timeline.series, timeline.steps(time_step)), time_step
