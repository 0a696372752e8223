"""Measures a trained model's latency while its fallback is idle, and while it is saturated."""

import argparse
import asyncio
import statistics
import time
from typing import Any

import aiohttp

from decision_cli.serving.endpoint import local_endpoint
from decision_core.model_file import read_model_file
from decision_lab.local.models import DEFAULT_MODEL, resolve_model

_ROUNDS, _CALLS, _FALLBACK_CALLERS = 4, 50, 4
# Between calls, so that the fallback is always at work when the next one arrives.
_PAUSE_SECONDS = 0.03
_STATE = "My parcel was due on Monday, and I have heard nothing since."
_UNKNOWN = {"type": "noul", "instructions": "Was this written on a rainy day?"}


async def measure(url: str, known: Any) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {"idle": [], "saturated": []}
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:

        async def ask(question: Any, state: str) -> None:
            body = {"state": state, "questions": {"q": question}}
            async with session.post("/invocations", json=body) as response:
                await response.read()

        async def time_calls(condition: str) -> None:
            for _ in range(_CALLS):
                await asyncio.sleep(_PAUSE_SECONDS)
                start = time.perf_counter()
                await ask(known, _STATE)
                seconds[condition].append(time.perf_counter() - start)

        async def keep_fallback_busy(until: "asyncio.Task[None]") -> None:
            while not until.done():
                await ask(_UNKNOWN, f"{time.monotonic_ns()} {_STATE}")

        for _ in range(_ROUNDS):
            await time_calls("idle")
            timed = asyncio.create_task(time_calls("saturated"))
            await asyncio.gather(
                timed, *(keep_fallback_busy(timed) for _ in range(_FALLBACK_CALLERS))
            )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF that `decisions train` made from texts")
    parser.add_argument("--fallback", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    if not (classifier := read_model_file(resolve_model(arguments.model).path).classifier):
        parser.error(f"{arguments.model} is not a trained model")
    with local_endpoint(arguments.model, fallback=arguments.fallback) as endpoint:
        seconds = asyncio.run(measure(endpoint.runtime.url, classifier.questions[0].question))
    for condition, each in seconds.items():
        median, slow = statistics.median(each), statistics.quantiles(each, n=20)[-1]
        print(f"{condition}: median {1000 * median:.1f} ms, 95th percentile {1000 * slow:.1f} ms")


if __name__ == "__main__":
    main()
