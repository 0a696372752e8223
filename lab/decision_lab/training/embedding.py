"""Embeds the training texts with the engine and the code that will serve the model."""

import asyncio
import os
from collections.abc import Sequence

import numpy as np

from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_core.names import Env
from decision_core.sizing import plan_encoder
from decision_lab.errors import LocalError
from decision_lab.local.engine import engine_for
from decision_lab.progress import progress_bar
from decision_runtime.engine.command import as_arguments, encoder_flags
from decision_runtime.engine.hardware import usable_cores
from decision_runtime.engine.process import running_engine
from decision_runtime.errors import RequestError
from decision_runtime.trained.embedder import Embedder
from decision_runtime.trained.heads import Array

_TEXTS_AT_ONCE = 256


def embed_all(file: ModelFile, part_tokens: int, texts: Sequence[str]) -> tuple[Array, Array]:
    """Each text's vector, and its number of tokens. One that is repeated is embedded once."""
    places = {text: at for at, text in enumerate(dict.fromkeys(texts))}
    threads = os.environ.get(Env.THREADS, "")
    plan = plan_encoder(int(threads) if threads.isdecimal() else usable_cores())
    flags = encoder_flags(file, plan) | {"log-verbosity": "1"}
    command = [str(engine_for(file.path)), *as_arguments(flags)]
    try:
        vectors, tokens = asyncio.run(_embed(command, file, part_tokens, list(places)))
    except (StartupError, RequestError) as error:
        raise LocalError(f"could not run the encoder {file.path.name}: {error}") from error
    rows = [places[text] for text in texts]
    return vectors[rows], tokens[rows]


async def _embed(
    command: list[str], file: ModelFile, part_tokens: int, texts: list[str]
) -> tuple[Array, Array]:
    async with running_engine(command) as engine:
        embedder = await Embedder.start(engine.client, file, part_tokens)
        blocks, tokens = [], []
        with progress_bar("Embedding", len(texts), "texts") as progress:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                split = [await embedder.split(t) for t in texts[start : start + _TEXTS_AT_ONCE]]
                tokens += [sum(part.tokens for part in parts) for parts in split]
                blocks.append(await embedder.embed(split))
                progress.update(len(blocks[-1]))
        return np.concatenate(blocks), np.array(tokens)
