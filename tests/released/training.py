"""Trains a tiny model, and makes the files that come of using it: sheets, a run and a journal."""

import asyncio
import json
import os
import random
import re
import shutil
import string
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import gguf
import numpy as np
from aiohttp import web

from decision_client import load_questions
from decision_lab.local.models import resolve_model
from tests.captures.support import Captures, fill
from tests.client.scripted import model_error, scripted_server
from tests.released.running import decisions
from tests.released.surface import main
from tests.support.servers import server
from tests.support.trained_models import tickets, write_table

QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"billing": "charges", "shipping": "parcels", "account": None},
    },
    "urgent": {
        "type": "yes_no",
        "instructions": "Is it urgent?",
        "criteria": {"yes": "today", "no": "later"},
    },
    "mood": {
        "type": "score",
        "instructions": "How upset?",
        "criteria": ["calm", "annoyed", "angry"],
    },
}
SHEETS = ("review.xlsx", "review.csv")
JOURNAL = "labelled.jsonl.progress"
_WIDTH, _TOKENS = 32, 128
_ODD_STATES = [
    {"text": "Hmm. I was charged for a parcel and cannot sign in.", "total": 99.5, "plan": "PRO"},
    {"text": "Café €5, 請求", "total": 1e6, "plan": "unheard of"},
    {"text": "My parcel is late. " * 60, "total": "12", "plan": "free"},
    {"text": "I forgot my password."},
    {"total": 180, "plan": "pro"},
]


def save(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def only_results(_folder, names):
    return set(names) - {"predictions.jsonl", "metrics.json"}


def serving(folder, calibration=None):
    settings = {"SEMIF_CALIBRATION": calibration.read_text()} if calibration else {}
    return server(weights=resolve_model(str(folder / "tickets.gguf")), **settings)


def as_sent(question_file):
    return {name: question.to_json() for name, question in load_questions(question_file).items()}


def evaluate(running, folder, sheet, out):
    # A run holds the path of its cases, which must not be one machine's.
    with chdir(folder):
        decisions("evaluate", sheet, "--concurrency=1", "--url", running.url, "--out", out)


def calibrate(source, out):
    decisions("calibrate", source, "--method=bias", "--target-recall=billing=0.5", "--out", out)


def predict(running, folder, refused=()):
    """Gives the exit status and the states that were asked about."""
    with _as_endpoint(running, refused) as script, chdir(folder):
        flags = ["--questions=questions.json", "--other-columns", "--concurrency=1"]
        status = main()(
            ["predict", "inbox.csv", "--endpoint=router", "--out=labelled.jsonl", *flags]
        )
    return status, [json.loads(body)["state"] for body in script.bodies]


@contextmanager
def _as_endpoint(running, refused):
    """A journal belongs to an endpoint's name or URL, and only a name is the same in every run."""

    async def forward(request):
        if (body := await request.json())["state"] in refused:
            return await model_error(400, {"error": "no", "code": "invalid_request"})(request)
        return web.json_response(await asyncio.to_thread(running.ok, body))

    with scripted_server() as script:
        script.play(forward)
        with mock.patch.dict(os.environ, AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME=script.url):
            yield script


def record(folder):
    folder.mkdir()
    save(folder / "questions.json", QUESTIONS)
    save(folder / "questions-as-sent.json", questions := as_sent(folder / "questions.json"))
    cases = _cases(seed=1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _train(folder, scratch)
        with serving(folder) as running:
            _record_sheets(running, folder, scratch, cases[::7], questions)
            _record_journal(running, folder, scratch, [state for state, _ in cases[3::23]])
    states = [*(state for state, _ in cases[5::37]), *_ODD_STATES]
    requests = [{"state": state, "questions": questions} for state in states]
    for name, calibration in (("answers", None), ("calibrated", folder / "calibration.json")):
        with serving(folder, calibration) as running:
            asked = [{"request": each, "answers": running.ok(each)["answers"]} for each in requests]
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in asked))


def _cases(seed):
    """The text, the number and the category each tell part of the answers, and none tells all."""
    chance, cases = random.Random(seed), []
    for row in tickets():
        state = {"text": row.pop("text"), "total": round(chance.uniform(5, 200), 2)}
        state["plan"] = chance.choice(["free", "pro"])
        if state["total"] > 150:
            row["urgent"] = "yes"
        if state["plan"] == "pro" and chance.random() < 0.4:
            row["team"] = "account"
        if chance.random() < 0.15:
            row["mood"] = chance.choice(QUESTIONS["mood"]["criteria"])
        cases.append((state, row))
    return cases


def _train(folder, scratch):
    rows = [state | labels for state, labels in _cases(seed=0)]
    words = {word for row in rows for word in re.findall(r"[a-z]+", row["text"].lower())}
    _write_encoder(scratch / "encoder.gguf", words)
    decisions(
        *("train", write_table(scratch / "tickets.csv", rows), "--other-columns"),
        *("--questions", folder / "questions.json", "--encoder", scratch / "encoder.gguf"),
        *("--out", folder / "tickets.gguf", "--report", scratch / "report"),
        "--target-accuracy=0.6",
    )


def _write_encoder(path, words):
    """A BERT of one layer. Its weights are random, but a text's mean still shows its words."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    starts = sorted({*words, *string.ascii_lowercase, *".,!"})
    tokens = [*special, *(f"\u2581{each}" for each in starts), *string.ascii_lowercase]
    writer, chance = gguf.GGUFWriter(path, "bert"), np.random.default_rng(0)
    writer.add_context_length(_TOKENS)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(2)
    writer.add_tokenizer_model("bert")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_pad_token_id(0)
    writer.add_unk_token_id(1)
    writer.add_bos_token_id(2)
    writer.add_eos_token_id(3)
    writer.add_sep_token_id(3)

    def add(name, *shape, mean=0, spread=0.05):
        writer.add_tensor(name, chance.normal(mean, spread, shape).astype("f4"))

    add("token_embd.weight", len(tokens), _WIDTH, spread=1)
    add("token_types.weight", 2, _WIDTH)
    add("position_embd.weight", _TOKENS, _WIDTH)
    for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
        add(f"{name}.weight", _WIDTH, mean=1)
        add(f"{name}.bias", _WIDTH)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"):
        add(f"blk.0.{name}.weight", _WIDTH, _WIDTH)
        add(f"blk.0.{name}.bias", _WIDTH)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _record_sheets(running, folder, scratch, cases, questions):
    captures, labels = Captures(scratch / "captures"), {}
    for state, given in cases:
        request = {"state": state, "questions": {"team": questions["team"]}}
        captures.add(request, running.ok(request))
        labels[state["text"]] = given["team"]
    for name in SHEETS:
        decisions("captures", "export", captures, "--random=22", "--out", folder / name)
        fill(folder / name, lambda row: labels[json.loads(row["text"])["text"]])
    evaluate(running, folder, SHEETS[0], scratch / "run")
    shutil.copytree(scratch / "run", folder / "run", ignore=only_results)
    calibrate(folder / SHEETS[0], folder / "calibration.json")


def _record_journal(running, folder, scratch, states):
    """The last three rows fail, so the journal stays. `labelled.jsonl` is what a resume gives."""
    for name in (write_table(folder / "inbox.csv", states), folder / "questions.json"):
        shutil.copy(name, scratch)
    assert predict(running, scratch, refused=states[-3:])[0] == 3
    shutil.copy(scratch / JOURNAL, folder)
    status, asked = predict(running, scratch)
    assert (status, asked) == (0, [states[0], *states[-3:]])
    save(folder / "asked-on-resuming.json", asked)
    shutil.copy(scratch / "labelled.jsonl", folder)
