"""The same traffic against an endpoint that is already running, with what it costs."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from decision_client import DecisionClient, EndpointError, map_in_order
from decision_client.errors import ENDPOINT_WIDE_ERRORS
from tools.bench.figures import percentile
from tools.bench.traffic import (
    APART,
    CROWD,
    FIXED,
    INTERLEAVED,
    SHORT,
    TOGETHER,
    Request,
    Traffic,
    Workload,
)

HEADING = f"{'':<30}{'p50 ms':>9}{'p95 ms':>9}{'decisions/s':>13}{'USD per 1,000':>15}{'failed':>8}"


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    latencies: list[float]
    """Of the requests that were answered, in seconds, with any retries."""
    decisions_per_second: float
    usd_per_1000: float | None
    failures: list[EndpointError]

    def __str__(self) -> str:
        p50, p95 = (
            f"{1000 * percentile(self.latencies, percent):.0f}" if self.latencies else "-"
            for percent in (50, 95)
        )
        cost = "-" if self.usd_per_1000 is None else f"{self.usd_per_1000:.4f}"
        line = f"{self.name:<30}{p50:>9}{p95:>9}{self.decisions_per_second:>13.2f}{cost:>15}"
        return f"{line}{len(self.failures):>8}" + "".join(f"  {x}" for x in self.failures[:1])


def measure_endpoint(
    client: DecisionClient, hourly_usd: float | None, rounds: int
) -> Iterator[Row]:
    # Not seeded: the endpoint would still hold the states of the run before.
    traffic = Traffic(uuid.uuid4().hex)
    client.invoke(SHORT.one_round(traffic)[0])  # connects, and wakes an endpoint that sleeps
    for workload in (SHORT, TOGETHER, APART, INTERLEAVED, FIXED, CROWD):
        bodies = [body for _ in range(rounds) for body in workload.one_round(traffic)]
        yield _measure(client, workload, bodies, hourly_usd)


def _measure(
    client: DecisionClient, workload: Workload, bodies: list[Request], hourly_usd: float | None
) -> Row:
    def call(body: Request) -> tuple[float, int] | EndpointError:
        start = time.perf_counter()
        try:
            client.invoke(body)
        except ENDPOINT_WIDE_ERRORS:
            raise
        except EndpointError as error:
            return error
        return time.perf_counter() - start, len(body.get("decisions", [body]))

    start = time.perf_counter()
    outcomes = list(map_in_order(call, bodies, concurrency=workload.callers))
    answered = [outcome for outcome in outcomes if isinstance(outcome, tuple)]
    rate = sum(decisions for _, decisions in answered) / (time.perf_counter() - start)
    return Row(
        name=workload.name,
        latencies=[seconds for seconds, _ in answered],
        decisions_per_second=rate,
        usd_per_1000=1000 * hourly_usd / 3600 / rate if rate and hourly_usd else None,
        failures=[outcome for outcome in outcomes if isinstance(outcome, EndpointError)],
    )
