"""What a user would write in place of this library: ONNX Runtime and a linear head behind aiohttp.

It checks nothing and calibrates nothing. Only its time is used, so its head is random.
Usage: python -m tools.bench.peer PORT THREADS_FOR_A_TEXT TEXTS_AT_ONCE OPTION...
"""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from aiohttp import web
from pydantic_core import from_json, to_json
from tokenizers import Tokenizer

from decision_lab.local.hub import download

PIN = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")


def application(threads: int, workers: int, options: list[str]) -> web.Application:
    """With no `workers`, the model runs on the event loop, which is fastest for one caller."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    described = Tokenizer.from_file(download(*PIN, "tokenizer.json"))
    described.padding = None
    tokenizer, settings = described.compile(), onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(download(*PIN, "onnx/model_quantized.onnx"), settings)
    head = np.random.default_rng(0).normal(size=(384, len(options))).astype(np.float32)
    pool = ThreadPoolExecutor(workers) if workers else None

    def probabilities(text: str) -> list[float]:
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        weights = np.exp(vector @ head / np.linalg.norm(vector))
        return list((weights / weights.sum()).tolist())

    async def answer(request: web.Request) -> web.Response:
        text, loop = from_json(await request.read())["state"], asyncio.get_running_loop()
        found = (
            await loop.run_in_executor(pool, probabilities, text) if pool else probabilities(text)
        )
        reply = to_json({"probabilities": dict(zip(options, found, strict=True))})
        return web.Response(body=reply, content_type="application/json")

    app = web.Application()
    app.add_routes([web.post("/invocations", answer)])
    return app


if __name__ == "__main__":
    port, threads, workers = map(int, sys.argv[1:4])
    served = application(threads, workers, sys.argv[4:])
    web.run_app(served, host="127.0.0.1", port=port, access_log=None)
