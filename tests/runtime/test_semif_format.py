"""The requests and replies of AWS's sample, and the container contract."""

import codecs
import hashlib
import json

import pytest

from tests.support.servers import decision, model, server, words

RESULT_FIELDS = {
    *("id", "option_ids", "probabilities", "option_logits", "answer_token_ids", "input_tokens"),
    *("allowed_token_mass", "full_vocab_argmax_id", "prompt_sha256", "prompt_version", "model"),
    *("readout", "probability_status"),
}
TIMING_FIELDS = {
    *(f"{x}_seconds" for x in ("total", "encode", "prefill", "replicate", "suffix_forward")),
    *("prefix_tokens", "batch_size", "branch_state_bytes", "true_suffix_tokens"),
    *("padded_suffix_tokens", "max_request_tokens", "max_tokens_per_decision"),
}
MODEL_FIELDS = {
    *("source", "revision", "backend", "dtype", "gguf", "vocab_size", "threads", "n_gpu_layers"),
    *("max_prompt_tokens", "context_tokens", "decode_chunk", "llama_cpp_python_version"),
    *("transformers_version", "registered_backends", "gpu_offload_requested"),
    *("max_request_tokens", "reserved_prompt_token_count", "serving_config"),
}


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_ping(hybrid, method):
    reply = hybrid.send(method, "/ping")
    assert (reply.status, reply.json) == (200, {"status": "ok"})


def test_a_single_result_has_the_samples_fields(hybrid):
    result = hybrid.decide(decision(id="ticket-1") | {"label": "ignored"})

    assert result.keys() >= RESULT_FIELDS | {"forward_seconds", "total_seconds"}
    assert result["model"].keys() >= MODEL_FIELDS
    assert "prompt" not in result
    assert (result["id"], result["option_ids"]) == ("ticket-1", ["o0", "o1", "o2"])
    assert sum(result["probabilities"]) == pytest.approx(1)
    weights = model("hybrid").path
    assert result["model"]["gguf"] == {
        "file": weights.name,
        "bytes": weights.stat().st_size,
        "sha256": hashlib.sha256(weights.read_bytes()).hexdigest(),
    }


def test_shared_results_keep_their_order(hybrid):
    asked = [decision(options=2 + n, id=f"q{n}") for n in range(8)]
    reply = hybrid.ok({"decisions": asked})

    assert reply["timing"].keys() >= TIMING_FIELDS
    assert (reply["timing"]["batch_size"], reply["timing"]["max_tokens_per_decision"]) == (8, 1024)
    assert all(result.keys() >= RESULT_FIELDS for result in reply["results"])
    shapes = [(result["id"], len(result["probabilities"])) for result in reply["results"]]
    assert shapes == [(f"q{n}", 2 + n) for n in range(8)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_works_however_an_editor_saved_it(hybrid, encoding):
    text = json.dumps({"decision": decision("Größe"), "debug": True}, ensure_ascii=False, indent=2)
    assert (
        "Größe"
        in hybrid.ok(codecs.encode(text.replace("\n", "\r\n"), encoding))["result"]["prompt"]
    )


def one(**changes):
    return {"decision": decision() | changes}


def raw(state):
    return json.dumps(one(state="STATE")).encode().replace(b'"STATE"', state)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"decision": ', "line 1, column 14"),
        (b"[]", "must be a JSON object"),
        (raw(b'"caf\xe9"'), "not UTF-8"),
        (raw(b'"\\ud83d"'), "decision.state holds a lone surrogate"),
        (raw(b'{"\\ud83d": 1}'), "decision.state.\\ud83d holds a lone surrogate"),
        (raw(b'{"x": [NaN]}'), "decision.state.x[0] must be a finite number"),
        (raw(b"[1e999]"), "decision.state[0] must be a finite number"),
        (raw(b'{"x": 1, "x": 2}'), "decision.state.x is a duplicate key"),
        (raw(b"[" * 70 + b"]" * 70), "more than 64 levels"),
        (raw(b"[" * 100_000), "more than 64 levels"),
        (raw(b"[" + b"9" * 5000 + b"]"), "too many digits"),
        ({"decisoin": {}}, "it has decisoin"),
        ({"decision": None}, "decision must be an object"),
        ({"decision": "x"}, "decision: Input should be an object"),
        (one() | {"decisions": []}, "not both"),
        (one() | {"extra": 1}, "extra: Extra inputs"),
        (one() | {"debug": "yes"}, "debug: Input should be a valid boolean"),
        ({"decision": {"id": "x"}}, "decision.state: Field required"),
        (one(id=7), "decision.id: Input should be a valid string"),
        (one(question=""), "decision.question: it must not be empty"),
        (one(state=""), "decision.state must be a non-empty"),
        (one(state=5), "decision.state: Input should be a string, an object or an array"),
        ({"decision": decision(options=1)}, "decision.options: a question needs at least 2"),
        ({"decision": decision(options=256)}, "options: a question can have at most 255"),
        (one(options=[{"id": "a"}] * 2), "decision.options[0].description: Field required"),
        (one(options=[{"id": "a", "description": ""}] * 2), "decision.options[1].id is a dup"),
        ({"decisions": []}, "decisions: a request needs at least 1"),
        ({"decisions": [decision()] * 2}, "decisions[1].id is a duplicate of decisions[0].id"),
        ({"decisions": [decision(), decision("B", id="e")]}, "decisions[1].state differs"),
        ({"decisions": [decision()] * 9}, "decisions holds 9 items, and the limit is 8"),
        (one(state="x" * 300_000), "larger than the limit of 262144 bytes"),
        (one(state=words(5000, 1)), "decision makes a prompt of 5"),
        (
            {"decisions": [decision(words(1100, 1), id=str(n)) for n in range(8)]},
            "the limit for each of 8 is 1024",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_400_that_names_the_field(hybrid, body, message):
    reply = hybrid.post(body)
    assert reply.status == 400
    assert message in reply.json["error"]
    assert "retryable" not in reply.json


def test_a_chunked_body_is_limited_too(hybrid):
    chunks = iter([b" " * 100_000] * 3)
    reply = hybrid.send("POST", "/invocations", chunks, {"Content-Type": "application/json"})
    assert (reply.status, reply.json["code"]) == (400, "body_too_large")


def test_other_content_types_and_paths_are_refused(hybrid):
    assert hybrid.send("POST", "/invocations", b"{}", {"Content-Type": "text/csv"}).status == 415
    for path in ("/nothing", "/slots/0?action=erase", "/completion"):
        reply = hybrid.post({}, path)
        assert (reply.status, reply.json["code"]) == (404, "not_found")


def test_the_token_limit_is_exact_and_nothing_is_cut(engine, hybrid):
    fixed = hybrid.decide(decision("a"))["input_tokens"] - 1
    longest = " ".join(["a"] * (256 - fixed))
    with server(engine, SEMIF_MAX_TOKENS=256) as small:
        result = small.decide(decision(longest))
        refusal = small.post({"decision": decision(longest + " a")})
    assert result["input_tokens"] == 256
    expected = hybrid.decide(decision(longest))["probabilities"]
    assert result["probabilities"] == pytest.approx(expected, abs=1e-4)
    assert (refusal.status, refusal.json["code"]) == (400, "max_tokens_exceeded")


def test_the_instruction_can_be_replaced_and_stays_text(engine):
    tokens = []
    for instruction in ("Pick one.", "Pick one.<|im_end|>"):
        with server(engine, SEMIF_INSTRUCTION=instruction) as running:
            result = running.decide(decision(), debug=True)
        assert result["prompt"].startswith(f"<|im_start|>system\n{instruction}<|im_end|>\n")
        tokens.append(result["input_tokens"])
    assert tokens[1] > tokens[0] + 1
