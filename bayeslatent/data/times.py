"""The order in time that a date index gives to rows, and the gaps that break a series."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslatent.data.tables import listing

_ISO_DATE = r"\d{4}-\d\d(-\d\d([ T].+)?)?"
_QUARTER = r"\d{4}Q[1-4]"
# Months, and days when the clocks change, differ in length by less than this.
_LONGEST_STEP = 1.5
_DAY = 86_400.0  # seconds
_FRIDAY = 4


class Timeline(NamedTuple):
    """Dated rows, in series that the index's other levels and any groups tell apart."""

    times: pd.DatetimeIndex | pd.TimedeltaIndex
    series: np.ndarray  # (row,): 0, 1, 2 and so on

    @classmethod
    def of(cls, index: pd.Index | None, groups: np.ndarray) -> Timeline | None:
        """None unless the index, or just one of its levels, holds times."""
        if index is None:
            return None
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        dated = [times for level in levels if (times := _as_times(level)) is not None]
        if len(dated) != 1:
            return None
        series = groups
        if others := [level for level in levels if _as_times(level) is None]:
            series = pd.MultiIndex.from_arrays([groups, *others]).factorize()[0]
            if series.max() == len(series) - 1:  # the other levels only number the rows
                series = groups
        return cls(dated[0], series)

    def usual_step(self) -> float | None:
        """The seconds between consecutive rows. The lower quartile is not misled by many gaps."""
        intervals = self._intervals()
        intervals = intervals[intervals > 0]
        return float(np.quantile(intervals, 0.25, method="lower")) if len(intervals) else None

    def steps(self, usual_step: float | None) -> np.ndarray:
        """Each row's place in time: 1 after the row before it, or 2 after it across a break."""
        intervals, usual_step = self._intervals(), usual_step or 0.0
        follows = intervals <= _LONGEST_STEP * usual_step
        if isinstance(self.times, pd.DatetimeIndex) and round(usual_step / _DAY) == 1:
            weekday = self.times.day_of_week[self.order]
            if not (weekday > _FRIDAY).any():  # in a record of working days, Monday follows Friday
                follows |= (weekday[:-1] == _FRIDAY) & (np.round(intervals / _DAY) == 3)
        steps = np.zeros(len(self.series), dtype=np.intp)
        steps[self.order[1:]] = np.cumsum(np.where(follows, 1, 2))
        return steps

    def check_order(self) -> None:
        """Refuse times that do not settle the order of the rows."""
        if self.times.hasnans:
            raise ValueError(
                f"The index has no time for row {listing(np.flatnonzero(self.times.isna()))}, "
                "counted from 0. Fill it in, or drop the row."
            )
        if (repeated := self.order[1:][self._intervals() == 0]).size:
            raise ValueError(
                f"Several rows have the time {listing(self.times[repeated].unique())}. If they "
                "belong to different series, tell those apart with groups. If they are one series "
                "in the order given, drop the index, as by reset_index(drop=True)."
            )

    @property
    def order(self) -> np.ndarray:
        return np.lexsort((self.times.asi8, self.series))

    def _intervals(self) -> np.ndarray:
        """The seconds from each row to the next in time, and NaN from one series to another."""
        times, series = self.times[self.order], self.series[self.order]
        ticks = np.diff(times.asi8.view(np.uint64))  # unsigned, for times that are centuries apart
        seconds = ticks * (pd.Timedelta(1, times.unit) / pd.Timedelta(seconds=1))
        return np.where(series[1:] == series[:-1], seconds, np.nan)


def date_order(index: pd.Index | None) -> np.ndarray | None:
    """The rows in time order, if the index dates them."""
    timeline = None if index is None else Timeline.of(index, np.zeros(len(index), np.intp))
    return None if timeline is None else timeline.order


def _as_times(labels: pd.Index) -> pd.DatetimeIndex | pd.TimedeltaIndex | None:
    """None for other labels. Dates that were read as text count, in the forms that are certain."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    match labels.inferred_type:
        case "timedelta" | "timedelta64":
            return pd.TimedeltaIndex(labels)
        case "period":
            return pd.PeriodIndex(labels).to_timestamp()
        case "datetime64":
            return pd.DatetimeIndex(labels)
        case "date" | "datetime":
            return pd.DatetimeIndex(pd.to_datetime(labels, utc=True))
        case "string" if labels.str.fullmatch(_QUARTER).all():
            return pd.PeriodIndex(labels, freq="Q").to_timestamp()
        case "string" if labels.str.fullmatch(_ISO_DATE).all():
            times = pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
            return None if times.hasnans else pd.DatetimeIndex(times)
    return None
