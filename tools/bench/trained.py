"""Times a trained model beside the peer over HTTP, and beside its bare encoder in process."""

import asyncio
import csv
import itertools
import json
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from decision_client import Choice
from decision_core.model_file import read_model_file
from decision_lab import TableOptions, load, train
from decision_lab.local.models import resolve_model
from decision_lab.local.runtime import running_runtime
from decision_runtime.encoder import Input
from decision_runtime.encoder.bert import Bert
from decision_runtime.encoder.vocabulary import Vocabulary
from decision_runtime.engine.hardware import usable_cores
from tools.bench.figures import Figure, mean_ratio
from tools.bench.traffic import Traffic

ROUNDS, ONE_BY_ONE, TOGETHER, CALLERS = 9, 150, 320, 32
QUESTION = {"type": "noul", "instructions": "Is it a refund?"}
# Those of BANKING77, whose texts have 15 tokens with their two ends.
_OPTIONS, _WORDS = 77, 13
# The peer's threads spin for a while after a run, which would slow the next server's turn.
_PAUSE_SECONDS = 0.1


def text_model(folder: Path, cases: Path | None, label: str) -> tuple[Path, list[str]]:
    """A model of one choice, and texts to ask it about. Without `cases`, they are made up."""
    traffic = Traffic("texts")
    rows = [{"text": traffic.text(_WORDS), label: f"intent_{at % _OPTIONS}"} for at in range(1540)]
    if cases:
        with cases.open(encoding="utf-8", newline="") as table:
            rows = list(csv.DictReader(table))
    table_options = TableOptions(label_column=label)
    model = train(rows, "Which?", out=folder / "texts.gguf", table=table_options).model
    return model, [row["text"] for row in rows[:: len(rows) // 1500 + 1]]


def table_model(folder: Path) -> Path:
    """Trains a model of `QUESTION` that reads two texts and a field of each other kind."""
    traffic, cases, model = Traffic("table"), folder / "cases.csv", folder / "table.gguf"
    rows = [
        f"{text},{traffic.text(5)},{at % 37},{('free', 'paid')[at % 2]},2026-01-{at % 28 + 1:02},"
        f"{('', 'a', 'b', 'a;b', 'b;c', 'a;c')[at % 6]},{'yes' if 'refund' in text else 'no'}"
        for at, text in enumerate(traffic.text(12) for _ in range(200))
    ]
    cases.write_text(
        "\n".join(["text,subject,amount,plan,day,tags,label", *rows]), encoding="utf-8"
    )
    (questions := folder / "questions.json").write_text(json.dumps({"label": QUESTION}))
    flags = [f"--questions={questions}", "--other-columns", f"--out={model}"]
    command = [sys.executable, "-m", "decision_client", "train", str(cases), *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return model


async def seconds_for(url: str, path: str, bodies: Sequence[Any], callers: int = 1) -> float:
    """With a caller that does next to nothing, since it shares the cores with the servers."""
    host, port = url.removeprefix("http://").split(":")
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: "
    waiting = [f"{head}{len(text)}\r\n\r\n{text}".encode() for text in map(json.dumps, bodies)]

    async def call() -> None:
        while waiting:
            reader, writer = await asyncio.open_connection(host, int(port))
            headers = b""
            while waiting and b"connection: close" not in headers:
                writer.write(waiting.pop())
                headers = (await reader.readuntil(b"\r\n\r\n")).lower()
                reply = await reader.readexactly(int(headers.split(b"length: ")[1].split()[0]))
                assert headers.startswith(b"http/1.1 200"), reply
            writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(call() for _ in range(callers)))
    return time.perf_counter() - started


async def beside_the_peer(model: Path, texts: Sequence[str], rounds: int) -> AsyncIterator[Figure]:
    """The peer runs in three ways, and each figure is beside the way that is fastest at it."""
    question, cores, new = _question(model), usable_cores(), itertools.cycle(texts)
    with ExitStack() as stack:
        ours = stack.enter_context(running_runtime(resolve_model(str(model)), None, {})).url
        ways = {
            (cores, 0): "peer, all cores on a text",
            (1, 0): "peer, one core",
            (1, cores): "peer, a thread a core",
        }
        peers = [stack.enter_context(_peer(*way, list(question.options))) for way in ways]
        for name, count, callers in (
            ("One caller", ONE_BY_ONE, 1),
            ("32 callers", TOGETHER, CALLERS),
        ):
            seconds: dict[str, list[float]] = {url: [] for url in (ours, *peers)}
            for number in range(rounds + 1):
                asked = {"questions": {"q": question.to_json()}}
                bodies = [asked | {"state": text} for text in itertools.islice(new, count)]
                for url in list(seconds)[:: 1 if number % 2 else -1]:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    took = await seconds_for(url, "/invocations", bodies, callers)
                    seconds[url] += [took] if number else []  # the first round warms up
            own, best = seconds[ours], min((seconds[url] for url in peers), key=median)
            for who, each in zip(("ours", *ways.values()), seconds.values(), strict=True):
                yield Figure(f"{name}, a second: {who}", count / median(each), "")
            value, noise = mean_ratio([theirs / it for theirs, it in zip(best, own, strict=True)])
            yield Figure(
                f"{name} / the best peer, {rounds} rounds", value, "x", at_least=1, noise=noise
            )


def in_process(model: Path, texts: Sequence[str], rounds: int) -> Iterator[Figure]:
    """The bare encoder goes from a text to its vector, with the same arithmetic and threads."""
    file, question, new = read_model_file(model), _question(model), itertools.cycle(texts)
    vocabulary, bert = Vocabulary(file), Bert(file, file.arithmetic, usable_cores())
    first, last = vocabulary.ends

    def timed(call: Callable[[str], object], each: Sequence[str]) -> float:
        started = time.perf_counter()
        for text in each:
            call(text)
        return (time.perf_counter() - started) / len(each)

    with load(model) as client:
        times = [
            (
                timed(lambda text: client.decide(text, question), each),
                timed(
                    lambda text: bert.run([Input([first, *vocabulary.tokenize(text), last])]), each
                ),
            )
            for each in (list(itertools.islice(new, ONE_BY_ONE)) for _ in range(rounds + 1))
        ][1:]
    yield Figure("In process: one decision", 1000 * median(own for own, _ in times), "ms")
    value, noise = mean_ratio([own / bare for own, bare in times])
    name = f"In process: time / bare encoder, {rounds} rounds"
    yield Figure(name, value, "x", at_most=1.25, noise=noise)


def _question(model: Path) -> Choice:
    classifier = read_model_file(model).classifier
    assert classifier
    [trained] = classifier.questions
    return Choice(trained.question["instructions"], trained.options)


@contextmanager
def _peer(threads: int, workers: int, options: Sequence[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = ["-u", "-m", "tools.bench.peer", *map(str, (port, threads, workers)), *options]
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            assert process.stdout.readline(), "the peer did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()
