"""The order in time that a date index gives to rows, and the gaps that break a series."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeslatent.data.tables import listing

_TEMPORAL = ("date", "datetime", "datetime64", "period", "timedelta", "timedelta64")
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T].+)?"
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
        dated = [level for level in levels if _holds_times(level)]
        if len(dated) != 1:
            return None
        series = groups
        if others := [level for level in levels if level is not dated[0]]:
            series = pd.MultiIndex.from_arrays([groups, *others]).factorize()[0]
            if series.max() == len(series) - 1:  # the other levels only number the rows
                series = groups
        return cls(_as_times(dated[0]), series)

    def usual_step(self) -> float | None:
        """The seconds between consecutive rows. The lower quartile is not misled by many gaps."""
        intervals = self._intervals()
        intervals = intervals[intervals > 0]
        return float(np.quantile(intervals, 0.25, method="lower")) if len(intervals) else None

    def steps(self, usual_step: float | None) -> np.ndarray:
        """Each row's place in time: 1 after the row before it, or 2 after it across a break."""
        longest = _LONGEST_STEP * (usual_step or 0.0)
        steps = np.zeros(len(self.series), dtype=np.intp)
        steps[self.order[1:]] = np.cumsum(np.where(self._intervals() <= longest, 1, 2))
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
        if isinstance(times, pd.DatetimeIndex) and not (times.day_of_week > _FRIDAY).any():
            # In a record of working days, Monday follows Friday.
            weekend = (times.day_of_week[:-1] == _FRIDAY) & (np.round(seconds / _DAY) == 3)
            seconds[weekend] -= 2 * _DAY
        return np.where(series[1:] == series[:-1], seconds, np.nan)


def date_order(index: pd.Index | None) -> np.ndarray | None:
    """The rows in time order, if the index dates them."""
    timeline = None if index is None else Timeline.of(index, np.zeros(len(index), np.intp))
    return None if timeline is None else timeline.order


def _holds_times(labels: pd.Index) -> bool:
    """Dates read from a file without `parse_dates` count too, in the one form that is certain."""
    if labels.inferred_type == "string":
        return bool(labels.str.fullmatch(_ISO_DATE).all()) and not _as_times(labels).hasnans
    return labels.inferred_type in _TEMPORAL


def _as_times(labels: pd.Index) -> pd.DatetimeIndex | pd.TimedeltaIndex:
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return labels
    if labels.inferred_type == "period":
        return pd.PeriodIndex(labels).to_timestamp()
    if labels.inferred_type == "timedelta":
        return pd.to_timedelta(labels)
    return pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")
