"""Embeds the training texts with the code and the arithmetic that will serve the model."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from decision_core.classifier import Arithmetic, Encoder
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_core.names import Env
from decision_core.sizing import plan_encoder
from decision_lab.errors import LocalError
from decision_lab.local.background import BackgroundLoop, background_loop
from decision_lab.local.engine import llama_server_for
from decision_lab.progress import progress_bar
from decision_runtime import encoder as running
from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.command import as_arguments, encoder_flags
from decision_runtime.engine.encoders import engine_encoder, threaded_encoder
from decision_runtime.engine.hardware import usable_cores
from decision_runtime.engine.process import running_engine
from decision_runtime.errors import RequestError
from decision_runtime.trained.embedder import Embedder, count_tokens
from decision_runtime.trained.heads import Array
from decision_runtime.usage import Usage

_TEXTS_AT_ONCE, _SECONDS_FOR_A_BLOCK = 256, 86_400


def training_cores() -> int:
    threads = os.environ.get(Env.THREADS, "")
    return int(threads) if threads.isdecimal() and int(threads) else usable_cores()


def embed_all(file: ModelFile, encoder: Encoder, texts: Sequence[str]) -> tuple[Array, Array]:
    """Each text's vector, and its number of tokens. One that is repeated is embedded once."""
    places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    distinct, blocks, tokens = list(places), [], list[int]()
    try:
        with _started(file, encoder.arithmetic) as (loop, started):
            embedder = Embedder(started, file.get("embedding_length"), encoder.part_tokens)

            async def embed(block: Sequence[str]) -> Array:
                split = [await embedder.split(text) for text in block]
                tokens.extend(count_tokens([parts]) for parts in split)
                return await embedder.embed(split, Usage(), _SECONDS_FOR_A_BLOCK)

            with progress_bar("Embedding", len(distinct), "texts") as progress:
                for start in range(0, len(distinct), _TEXTS_AT_ONCE):
                    blocks.append(loop.run(embed(distinct[start : start + _TEXTS_AT_ONCE])))
                    progress.update(len(blocks[-1]))
    except (StartupError, RequestError) as error:
        raise LocalError(f"could not run the encoder {file.path.name}: {error}") from error
    rows = [places[text] for text in texts]
    return np.concatenate(blocks)[rows], np.array(tokens)[rows]


@contextmanager
def _started(
    file: ModelFile, arithmetic: Arithmetic
) -> Iterator[tuple[BackgroundLoop, running.Encoder]]:
    cores, backlog = training_cores(), Backlog(_SECONDS_FOR_A_BLOCK)
    if running.runs_in_process(file):
        threaded = threaded_encoder(file, arithmetic, cores, backlog, low_priority=False)
        with background_loop() as loop, loop.enter(threaded) as encoder:
            yield loop, encoder
    else:
        flags = encoder_flags(file, plan_encoder(cores)) | {"log-verbosity": "1"}
        with background_engine(file.path, flags) as (loop, engine):
            yield loop, loop.run(engine_encoder(engine, file, backlog))


@contextmanager
def background_engine(
    gguf: Path, flags: Mapping[str, str]
) -> Iterator[tuple[BackgroundLoop, EngineClient]]:
    """Starts llama-server. Its client works only on the loop that comes with it."""
    command = [str(llama_server_for(gguf)), *as_arguments(flags)]
    with background_loop() as loop, ExitStack() as stack:
        with redirect_stdout(StringIO()):  # the runtime logs what a loading engine prints
            engine = stack.enter_context(loop.enter(running_engine(command)))
        yield loop, engine.client
