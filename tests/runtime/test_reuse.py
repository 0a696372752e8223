"""Reuse and batching save tokens, and change no answer. On both engines and both kinds of model."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from decision_lab.local.models import LocalModel, converted_model
from decision_runtime.instruct.costs import Tiles
from tests.support.servers import decision, server, words
from tools.random_weights import random_model


# test_exactness.py compares SmolLM2's reused prompts with the reference on the recent engine too.
@pytest.fixture(
    scope="module",
    params=[("packaged", "hybrid"), ("recent", "hybrid"), ("packaged", "smollm")],
    ids="-".join,
)
def start(request):
    return partial(server, *request.param)


@pytest.fixture(scope="module")
def reusing(start):
    with start(SM_LLAMA_CPP_PARALLEL=2) as running:
        yield running


@pytest.fixture(scope="module")
def fresh(start):
    with start(SEMIF_REPEATABLE="true") as running:
        yield running


def questions(state, count):
    return [decision(state, f"{words(3, n)}?", id=f"q{n}") for n in range(count)]


def assert_same_as_fresh(fresh, decisions, results):
    for asked, result in zip(decisions, results, strict=True):
        assert result["id"] == asked["id"]
        expected = fresh.decide(asked)["probabilities"]
        assert result["probabilities"] == pytest.approx(expected, abs=1e-3)


def test_the_instruction_is_never_evaluated_again(reusing):
    for seed in range(3):
        assert reusing.decide(decision(words(10, seed)))["reused_tokens"] >= 30


def test_one_request_evaluates_its_state_once(reusing, fresh):
    asked = questions(words(80, "one request"), 4)
    reply = reusing.ok({"decisions": asked})

    timing = reply["timing"]
    assert timing["prefix_tokens"] > 80
    assert timing["evaluated_tokens"] < timing["prefix_tokens"] + timing["true_suffix_tokens"]
    assert timing["branch_state_bytes"] > 0
    assert_same_as_fresh(fresh, asked, reply["results"])


def test_more_interleaved_states_than_slots_are_all_reused(reusing, fresh):
    rounds = zip(*(questions(words(60, f"interleaved {n}"), 2) for n in range(4)), strict=True)
    asked = [item for each_state in rounds for item in each_state]
    results = [reusing.decide(item) for item in asked]

    assert all(result["evaluated_tokens"] < 40 for result in results[4:])
    assert_same_as_fresh(fresh, asked[4:], results[4:])


def test_a_short_state_is_saved_once_it_returns(reusing):
    first, _, third = [reusing.decide(item) for item in questions(words(20, "short"), 3)]
    assert third["reused_tokens"] >= first["reused_tokens"] + 20


def test_concurrent_callers_share_a_new_state(reusing):
    asked = questions(words(100, "concurrent"), 4)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(reusing.decide, asked))
    assert sum(result["evaluated_tokens"] > 100 for result in results) == 1


def test_no_caller_gets_anothers_result(reusing, fresh):
    # States that differ only at their very end, which a careless match would confuse.
    shared = words(50, "mixed")
    asked = [
        decision(f"{shared} {n % 3}" if n % 2 else words(8, n), options=2 + n % 4, id=f"c{n}")
        for n in range(12)
    ]
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(reusing.decide, asked))
    assert_same_as_fresh(fresh, asked, results)


def test_a_chat_in_between_changes_no_answer(reusing, fresh):
    asked = questions(words(60, "chat"), 2)
    reusing.decide(asked[0])
    reusing.ok({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2})
    assert_same_as_fresh(fresh, asked[1:], [reusing.decide(asked[1])])


def test_repeatable_mode_reuses_nothing_and_repeats_exactly(fresh):
    asked = decision(words(30, "repeat"))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fresh.decide, [asked] * 3))
    assert [result["reused_tokens"] for result in results] == [0, 0, 0]
    assert len({tuple(result["probabilities"]) for result in results}) == 1


def test_question_first_reuses_the_question(start):
    asked = [decision(words(8, seed), words(70, "fixed")) for seed in range(3)]
    layout = {"SEMIF_LAYOUT": "question-first"}
    with start(**layout) as reusing:
        results = [reusing.decide(item, debug=True) for item in asked]
    with start(SEMIF_REPEATABLE="true", **layout) as fresh:
        assert_same_as_fresh(fresh, asked, results)
    assert all(result["evaluated_tokens"] < 30 for result in results[1:])
    assert results[0]["prompt"].index("Question:") < results[0]["prompt"].index("Situation:")
    assert results[0]["prompt_version"] == "question-first-v1"


def test_a_model_that_can_rewind_reads_a_new_prefix_in_one_pass_and_still_reuses_it(smollm):
    def ask(state, question):
        asked = decision(words(160, state), words(3, question))
        return smollm.ok({"decisions": [asked]})

    first = ask("one pass", 0)
    ask("in between", 0)  # takes the same slot
    again = ask("one pass", 0)
    assert first["timing"]["prefill_seconds"] == 0 < first["timing"]["branch_state_bytes"]
    assert again["timing"]["evaluated_tokens"] == 1
    expected = first["results"][0]["probabilities"]
    assert again["results"][0]["probabilities"] == pytest.approx(expected, abs=1e-3)


def add_sliding_window(model):
    """Six layers of Gemma 3, five of which see only the last 96 tokens."""
    writer, width = model.writer, 128
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(6)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_sliding_window(96)
    writer.add_chat_template("chatml")
    model.matrix("token_embd.weight", model.vocabulary([]), width)
    model.norm("output_norm", width)
    for block in (f"blk.{number}" for number in range(6)):
        for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            model.matrix(f"{block}.{name}.weight", width, width)
        for name in ("attn", "post_attention", "ffn", "post_ffw"):
            model.norm(f"{block}.{name}_norm", width)
        for name in ("attn_q", "attn_k"):
            model.norm(f"{block}.{name}_norm", width // 2)


@pytest.mark.both_engines
def test_states_are_reused_once_a_sliding_window_has_shown_that_it_cannot_rewind(engine):
    weights = LocalModel(path=random_model("sliding-6", "gemma3", add_sliding_window), source="s")
    rounds = zip(*(questions(words(200, f"sliding {n}"), 4) for n in range(2)), strict=True)
    asked = [item for each_state in rounds for item in each_state]
    with server(engine, weights) as running:
        results = [running.decide(item) for item in asked]
    with server(engine, weights, SEMIF_REPEATABLE="true") as fresh:
        assert_same_as_fresh(fresh, asked, results)
    assert all(result["evaluated_tokens"] < 40 for result in results[-2:])


def test_a_question_just_short_of_a_tile_takes_the_end_of_its_state_along():
    state = words(300, "tile")
    sizes = {"door": 31, "card": 31, "bank": 3}
    asked = [decision(state, " ".join([word] * size), id=word) for word, size in sizes.items()]
    with server("recent", converted_model("smollm2-135m")) as running:
        own_tokens = running.ok({"decisions": asked[:1]})["timing"]["true_suffix_tokens"]
        near, far = (running.decide(item) for item in asked[1:])
    assert 56 < own_tokens < 64
    assert near["evaluated_tokens"] == 64
    assert far["evaluated_tokens"] < 40


@pytest.mark.parametrize(
    ("held", "new", "overlap"), [(400, 60, 4), (400, 30, 0), (4000, 30, 34), (400, 64, 0)]
)
def test_that_pays_only_where_attention_is_the_larger_cost(held, new, overlap):
    assert Tiles(loss=5e-4).overlap(held, new) == overlap
    assert Tiles().overlap(held, new) == 0
