"""A metric that AWS's documentation spells in one way, and live endpoints in another."""

import re
from inspect import signature
from typing import Any

from aws_cdk import aws_cloudwatch as cloudwatch

#: Users report the first from live endpoints. The documentation has the second.
SPELLINGS = ("InvocationsProcessed", "InvocationsProcesssed")


class TwoSpellings(cloudwatch.Metric):
    """A Metric to its callers, and to alarms and graphs whichever spelling has data."""

    def __init__(self, metric: cloudwatch.Metric, owner: str) -> None:
        """`owner` tells endpoints apart, since the expressions of one graph share their ids."""
        self._plain, self._owner = metric, owner
        super().__init__(
            metric_name=SPELLINGS[0], label=metric.label, color=metric.color, **self._common()
        )

    def with_(
        self, options: cloudwatch.MetricOptions | None = None, **props: Any
    ) -> cloudwatch.Metric:
        """The CDK's own calls arrive with `options`, and Python's with keywords."""
        if options is not None:
            props = {name: getattr(options, name) for name in signature(type(options)).parameters}
        return TwoSpellings(self._plain.with_(**props), self._owner)

    def to_metric_config(self) -> cloudwatch.MetricConfig:
        metric = self._plain
        suffix = re.sub(r"\W", "_", f"{metric.statistic}_{self._owner}")
        series = {
            f"processed{number}_{suffix}": cloudwatch.Metric(metric_name=name, **self._common())
            for number, name in enumerate(SPELLINGS)
        }
        return cloudwatch.MathExpression(
            expression=f"MAX([{', '.join(series)}])",
            using_metrics=dict(series),
            label=metric.label or SPELLINGS[0],
            color=metric.color,
            period=metric.period,
        ).to_metric_config()

    def _common(self) -> dict[str, Any]:
        props = ("namespace", "statistic", "period", "unit", "account", "region")
        return {prop: getattr(self._plain, prop) for prop in props} | {
            "dimensions_map": self._plain.dimensions
        }
