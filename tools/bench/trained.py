"""Times a trained model beside the bare engine, a language model and its own training.

Usage: python -m tools.bench.trained FILE --label-column NAME. FILE is a CSV with a `text` column.
"""

import argparse
import asyncio
import csv
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from decision_core.model_file import read_model_file
from decision_core.sizing import plan_encoder
from decision_lab.local.engine import recent_engine
from decision_lab.local.models import DEFAULT_MODEL, resolve_model
from decision_lab.local.runtime import running_runtime
from decision_lab.training.embedding import embed_all
from decision_lab.training.encoders import find_encoder
from decision_runtime.engine.command import as_arguments, encoder_flags
from decision_runtime.engine.hardware import usable_cores
from decision_runtime.engine.process import running_engine
from tools.bench.traffic import Traffic

ROUNDS, ONE_BY_ONE, TOGETHER, CALLERS = 7, 100, 320, 32
QUESTION = {"type": "noul", "instructions": "Is it a refund?"}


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


async def serving(model: Path, texts: list[str], with_demo: bool) -> None:
    file, engine = read_model_file(model), recent_engine()
    assert file.classifier
    questions = {"q": file.classifier.questions[0].question}
    flags = encoder_flags(file, plan_encoder(usable_cores())) | {"log-verbosity": "1"}
    new, rounds = itertools.cycle(texts), []
    with running_runtime(resolve_model(str(model)), engine, {}, lambda _: None) as ours:
        async with running_engine([str(engine), *as_arguments(flags)]) as process:
            bare = str(process.client._session._base_url)
            for _ in range(ROUNDS):
                few, many = (list(itertools.islice(new, n)) for n in (ONE_BY_ONE, TOGETHER))
                asked = [
                    [{"state": text, "questions": questions} for text in each]
                    for each in (few, many)
                ]
                rounds.append(
                    [
                        await seconds_for(
                            bare, "/v1/embeddings", [{"input": text} for text in few]
                        ),
                        await seconds_for(ours.url, "/invocations", asked[0]),
                        await seconds_for(bare, "/v1/embeddings", [{"input": many}]),
                        await seconds_for(ours.url, "/invocations", asked[1], CALLERS),
                    ]
                )
    bare_one, one, batched, crowd = map(median, zip(*rounds, strict=True))
    slower, share = sorted(r[1] / r[0] for r in rounds), sorted(r[2] / r[3] for r in rounds)
    print(
        f"One decision: {1000 * one / ONE_BY_ONE:.1f} ms, and the bare embedding "
        f"{1000 * bare_one / ONE_BY_ONE:.1f} ms: {_spread(slower)} times (target: at most 1.3)\n"
        f"{CALLERS} callers: {TOGETHER / crowd:.0f} a second, and the engine's batch "
        f"{TOGETHER / batched:.0f}: {_spread(share)} of it (target: at least 0.85)"
    )
    if with_demo:
        with running_runtime(resolve_model(DEFAULT_MODEL), engine, {}, lambda _: None) as demo:
            slow = await seconds_for(demo.url, "/invocations", asked[0][:2]) / 2
        print(
            f"{DEFAULT_MODEL}: {slow:.1f} s, or {slow * ONE_BY_ONE / one:.0f} times (target: 1,000)"
        )


def _spread(ratios: Sequence[float]) -> str:
    return f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def training(file: str, label: str, texts: list[str], model: Path) -> None:
    encoder, weights = find_encoder("english")
    started = time.perf_counter()
    embed_all(weights, encoder.part_tokens, texts)
    alone, times = time.perf_counter() - started, []
    for rows in (len(texts) // 10, len(texts)):
        flags = [
            "--question=Which?",
            f"--label-column={label}",
            f"--limit={rows}",
            f"--out={model}",
        ]
        started = time.perf_counter()
        command = [sys.executable, "-m", "decision_client", "train", file, *flags]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    print(
        f"Training on {len(texts):,} texts: {times[1]:.0f} s, and embedding alone {alone:.0f} s: "
        f"{times[1] / alone:.2f} times (target: at most 1.5). A tenth of them: {times[0]:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--label-column", default="label")
    parser.add_argument("--model", type=Path, help="time only the serving of this trained model")
    arguments = parser.parse_args()
    with Path(arguments.file).open(encoding="utf-8", newline="") as table:
        texts = [row["text"] for row in csv.DictReader(table)]
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or Path(folder, "trained.gguf")
        if not arguments.model:
            training(arguments.file, arguments.label_column, texts, model)
        asyncio.run(serving(model, texts[::3], with_demo=not arguments.model))


if __name__ == "__main__":
    main()
