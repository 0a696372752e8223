"""Measures the runtime beside its peers, on a machine that is doing nothing else.

With --endpoint or --url, it sends the same traffic there, and prints its speed and cost.
"""

import argparse
import asyncio
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from decision_cli.flags.endpoint import add_target, client_for
from decision_cli.flags.evaluation import add_cost_flags, hosting_of
from decision_client import DecisionError
from decision_core.names import Env, Layout
from decision_core.sizing import MIB
from decision_lab.local.engine import recent_engine
from decision_lab.local.models import LocalModel, resolve_model
from tools.bench import ranking, speed, stress, trained
from tools.bench.costly import costly_bodies, costly_rankings, costly_states
from tools.bench.deployed import HEADING, measure_endpoint
from tools.bench.figures import Figure
from tools.bench.servers import Ours, Peer, our_runtime, stock_engine, uncached_engine
from tools.bench.speed import SERIAL, STOCK, UNCACHED, Race, Targets
from tools.bench.traffic import APART, CROWD, FIXED, INTERLEAVED, SHORT, TOGETHER
from tools.hybrid_model import hybrid_model, qwen_sized_model

SMOLLM, HYBRID, QWEN_SIZED, TRAINED = "smollm2-135m", "hybrid", "qwen-sized", "trained"
RANKER = "minilm-ranker"
RACES = {
    "state-first": (speed.state_first, {}),
    "question-first": (speed.question_first, {Env.LAYOUT.value: Layout.QUESTION_FIRST.value}),
    "concurrent": (speed.concurrent, {}),
}
PEERS = {STOCK: stock_engine, UNCACHED: uncached_engine}
WORKLOADS = (*RACES, "encoder", "ranking", "overload", "costly-bodies")
_OVER_NO_CACHE: Targets = {
    (TOGETHER, UNCACHED): 2.5,
    (APART, UNCACHED): 2.5,
    (INTERLEAVED, UNCACHED): 2,
    (FIXED, UNCACHED): 3,
    (CROWD, SERIAL): 0.95,
}
TARGETS: dict[str, Targets] = {
    SMOLLM: {(TOGETHER, STOCK): 1.1, (SHORT, UNCACHED): 1.1, **_OVER_NO_CACHE},
    HYBRID: {(TOGETHER, STOCK): 3.5, (SHORT, UNCACHED): 0.95, **_OVER_NO_CACHE},
}
# Small enough for the overload to fill it.
_SMALL_CACHE = {Env.CACHE_MIB.value: "256"}
# The default, and that of a model that reads images.
_BODY_LIMITS = (256 * 1024, 6 * MIB)
_RANKER_BODY_LIMIT = 2 * MIB
_ENCODER_ROUNDS = 15


def find_model(name: str) -> LocalModel:
    if name == HYBRID:
        return LocalModel(path=hybrid_model(width=768, layers=16, quantize=True), source=name)
    if name == QWEN_SIZED:
        return LocalModel(path=qwen_sized_model(), source=name)
    return resolve_model(name)


async def measure_trained(
    engine: Path, workload: str, arguments: argparse.Namespace
) -> AsyncIterator[Figure]:
    rounds, limit = arguments.rounds or _ENCODER_ROUNDS, _BODY_LIMITS[0]
    with tempfile.TemporaryDirectory() as folder:
        if workload == "encoder":
            path, texts = trained.text_model(Path(folder), arguments.cases, arguments.label_column)
            async for figure in trained.beside_the_peer(path, texts, rounds):
                yield figure
            for figure in trained.in_process(path, texts, rounds):
                yield figure
        elif workload == "costly-bodies":
            model = resolve_model(str(trained.table_model(Path(folder))))
            states = costly_states(limit, trained.QUESTION)
            for label, bodies in (("States", states), ("Other bodies", costly_bodies(limit))):
                async with our_runtime(model, engine, {}) as ours:
                    async for figure in stress.costly(ours, label, bodies):
                        yield figure


async def measure_ranker(engine: Path, workload: str, rounds: int | None) -> AsyncIterator[Figure]:
    model = resolve_model(RANKER)
    if workload == "ranking":
        async for figure in ranking.beside_the_engine(model, engine, rounds or _ENCODER_ROUNDS):
            yield figure
    elif workload == "costly-bodies":
        async with our_runtime(model, engine, {}) as ours:
            bodies = costly_rankings(_RANKER_BODY_LIMIT)
            async for figure in stress.costly(ours, "Rankings", bodies):
                yield figure


async def measure(
    name: str, engine: Path, workload: str, rounds: int | None
) -> AsyncIterator[Figure]:
    model, targets = find_model(name), TARGETS.get(name, {(CROWD, SERIAL): 0.95})
    if workload == "ranking":
        async with our_runtime(model, engine, {}) as ours:
            yield await ranking.query_once(ours)
    elif workload == "overload":
        async with our_runtime(model, engine, _SMALL_CACHE) as ours:
            async for figure in stress.overload(ours, 10):
                yield figure
    elif workload == "costly-bodies":
        for limit in _BODY_LIMITS:
            settings = _SMALL_CACHE | {Env.MAX_BODY_BYTES.value: str(limit)}
            async with our_runtime(model, engine, settings) as ours:
                label = f"Bodies of {limit // 1024} KiB"
                async for figure in stress.costly(ours, label, costly_bodies(limit)):
                    yield figure
    elif workload in RACES:
        run, settings = RACES[workload]

        @asynccontextmanager
        async def start(names: Sequence[str]) -> AsyncIterator[tuple[Ours, dict[str, Peer]]]:
            async with our_runtime(model, engine, settings) as ours, AsyncExitStack() as peers:
                yield (
                    ours,
                    {
                        name: await peers.enter_async_context(peer(model, engine))
                        for name, peer in PEERS.items()
                        if name in names
                    },
                )

        async for figure in run(Race(start, targets, rounds)):
            yield figure


async def run_locally(arguments: argparse.Namespace) -> int:
    engine, missed = arguments.engine or await asyncio.to_thread(recent_engine), 0
    for name in arguments.models:
        print(f"\n{name}")
        for workload in arguments.workloads:
            if name == TRAINED:
                figures = measure_trained(engine, workload, arguments)
            elif name == RANKER:
                figures = measure_ranker(engine, workload, arguments.rounds)
            else:
                figures = measure(name, engine, workload, arguments.rounds)
            async for figure in figures:
                print(figure, flush=True)
                missed += not figure.met
    return 1 if missed else 0


def run_on_endpoint(arguments: argparse.Namespace) -> int:
    failed = False
    with client_for(arguments) as client:
        hosting = hosting_of(arguments).to_json()
        if hourly := hosting["hourly_usd"]:
            print(f"The instances cost {hourly:.2f} USD an hour ({hosting['price']}).")
        else:
            print("For the cost, give --instance-type or --hourly-price.")
        print(HEADING)
        for row in measure_endpoint(client, hourly, arguments.rounds or 5):
            print(row, flush=True)
            failed = failed or bool(row.failures)
    return 1 if failed else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    models = [TRAINED, RANKER, SMOLLM, HYBRID, QWEN_SIZED]
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--rounds",
        type=int,
        help="the most for each workload (default: as needed; 5 on an endpoint)",
    )
    parser.add_argument("--engine", type=Path, help="a llama-server (default: our own build)")
    parser.add_argument(
        "--cases",
        type=Path,
        help="a CSV with a `text` column, for the trained model (default: made-up texts)",
    )
    parser.add_argument("--label-column", default="label", help="of --cases")
    add_target(parser, required=False, model=False)
    add_cost_flags(parser)
    arguments = parser.parse_args(argv)
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.rounds == 1 and not (arguments.endpoint or arguments.url):
        parser.error("--rounds must be 2 or more, to tell a ratio's noise")
    try:
        if arguments.endpoint or arguments.url:
            return run_on_endpoint(arguments)
        return asyncio.run(run_locally(arguments))
    except DecisionError as error:
        print(f"make bench: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
