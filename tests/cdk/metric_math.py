"""Evaluates an alarm of a template on sample data, by the rules in CloudWatch's user guide."""

import math
import operator
from collections import defaultdict
from functools import partialmethod
from itertools import accumulate

from tests.cdk.synth import text

# CloudWatch fetches some more periods than an alarm evaluates.
_EXTRA_PERIODS = 2
_STATISTICS = {
    "Sum": sum,
    "SampleCount": len,
    "Average": lambda values: sum(values) / len(values),
    "p95": lambda values: sorted(values)[math.ceil(0.95 * len(values)) - 1],
}


class Series(dict):
    """Values by period. A point that the other side lacks is 0, and a division by 0 is dropped."""

    def combine(self, other, how):
        other = other if isinstance(other, Series) else dict.fromkeys(self, other)
        pairs = {at: (self.get(at, 0), other.get(at, 0)) for at in self.keys() | other.keys()}
        return Series(
            {at: how(a, b) for at, (a, b) in pairs.items() if b or how is not operator.truediv}
        )


for _name in ("sub", "mul", "truediv", "gt", "ge"):
    setattr(Series, f"__{_name}__", partialmethod(Series.combine, how=getattr(operator, _name)))
Series.__rmul__ = partialmethod(Series.combine, how=operator.mul)


def _if(test, yes, no):
    def value(side, at):
        return side.get(at, 0) if isinstance(side, Series) else side

    return Series({at: value(yes if holds else no, at) for at, holds in test.items()})


def _running_sum(series):
    times = sorted(series)
    return Series(zip(times, accumulate(series[at] for at in times), strict=True))


class Samples:
    """What has been published, by the minute."""

    def __init__(self):
        self._values = defaultdict(list)
        self.minutes = 0

    def put(self, name, dimensions, values):
        self._values[name, frozenset(dimensions.items()), self.minutes] += values

    def firing(self, alarm):
        """The minutes at whose end the alarm is in the state ALARM."""
        assert alarm["TreatMissingData"] == "notBreaching"
        assert alarm["ComparisonOperator"] == "GreaterThanThreshold"
        return [
            now
            for now in range(self.minutes)
            if sum(value > alarm["Threshold"] for value in self.watched(alarm, now))
            >= alarm["DatapointsToAlarm"]
        ]

    def watched(self, alarm, now):
        """The alarm's latest values. Its window slides by the minute, whatever its period."""
        statistic = alarm.get("Statistic") or alarm.get("ExtendedStatistic")
        plain = {"Metric": alarm, "Period": alarm.get("Period"), "Stat": statistic}
        queries = alarm.get("Metrics", [{"Id": "m", "MetricStat": plain}, {"Expression": "m"}])
        periods = range(1 - alarm["EvaluationPeriods"] - _EXTRA_PERIODS, 1)
        series = {
            query["Id"]: self._series(query["MetricStat"], periods, now)
            for query in queries
            if "MetricStat" in query
        }
        functions = {
            "IF": _if,
            "RUNNING_SUM": _running_sum,
            "FILL": lambda values, filler: Series(dict.fromkeys(periods, filler) | values),
        }
        [expression] = [query["Expression"] for query in queries if "Expression" in query]
        result = eval(expression, functions, series)
        return [result[at] for at in sorted(result)][-alarm["EvaluationPeriods"] :]

    def _series(self, stat, periods, now):
        metric, length = stat["Metric"], stat["Period"] // 60
        dimensions = frozenset((d["Name"], text(d["Value"])) for d in metric["Dimensions"])
        series = Series()
        for at in periods:
            minutes = range(now + (at - 1) * length + 1, now + at * length + 1)
            found = (self._values.get((metric["MetricName"], dimensions, m), ()) for m in minutes)
            if values := [value for each in found for value in each]:
                series[at] = _STATISTICS[stat["Stat"]](values)
        return series
