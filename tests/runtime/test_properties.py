"""Seeded property tests for parsing and scoring."""

import asyncio
import json
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from decision_runtime.api import semif
from decision_runtime.api.strict_json import parse_object
from decision_runtime.engine.tokenizer import common_length
from decision_runtime.errors import InvalidRequest
from decision_runtime.instruct.readout import read_options
from tests.support.reference_model import softmax
from tests.support.servers import decision

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)
markers = st.sampled_from(["<think>", "</think>", "<|im_end|>", "<|im_start|>", "\n", "\0", "{{"])
texts = st.lists(st.text(min_size=1, max_size=8) | markers, min_size=1, max_size=5).map("".join)


@given(st.dictionaries(st.text(), json_values), st.booleans())
def test_valid_json_is_read_unchanged(value, escaped):
    assert parse_object(json.dumps(value, ensure_ascii=escaped).encode()) == value


@given(st.integers(0, 200), st.binary(max_size=6))
@settings(max_examples=500)
def test_a_damaged_body_is_parsed_or_refused_but_never_crashes(position, damage):
    body = json.dumps({"decision": decision()}).encode()
    with suppress(InvalidRequest):
        damaged = body[:position] + damage + body[position + 1 :]
        assert semif.parse(parse_object(damaged), 8).by_field()


@given(st.sampled_from(["id", "state", "question", "options"]), json_values)
def test_any_value_of_a_field_is_accepted_or_refused_by_name(field, value):
    try:
        outcome = semif.parse({"decision": decision() | {field: value}}, 8).decision
    except InvalidRequest as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(f"decision.{field}")
    else:
        assert getattr(outcome, field) == value


@given(st.lists(st.integers(0, 2)), st.lists(st.integers(0, 2)))
def test_common_length(first, second):
    length = common_length(tuple(first), tuple(second))
    assert first[:length] == second[:length]
    assert length == min(len(first), len(second)) or first[length] != second[length]


@given(st.integers(0, 2**32), st.integers(2, 16), st.floats(0.1, 6), st.floats(-25, 25))
@example(0, 4, 1.0, -25.0)
@example(14, 11, 2.0, 2.0)
def test_the_readout_recovers_any_distribution(seed, count, spread, option_shift):
    logits = np.random.default_rng(seed).normal(0, spread, 1000).astype(np.float32)
    logits[:count] += option_shift

    async def sample_as_the_engine_does(request):
        biased = logits.copy()
        for token, bias in request["logit_bias"]:
            biased[token] += bias
        listed = softmax(biased.astype(np.float64)).astype(np.float32)
        top = np.argsort(-listed)[: request["n_probs"]]
        top = top[listed[top] >= request["min_p"] * listed.max()]
        entries = [{"id": int(token), "prob": float(listed[token])} for token in top]
        return {"completion_probabilities": [{"top_probs": entries}]}

    reading = asyncio.run(read_options(sample_as_the_engine_does, tuple(range(count))))

    truth = softmax(logits.astype(np.float64))
    assert reading.probabilities == pytest.approx(truth[:count] / truth[:count].sum(), abs=1e-4)
    assert reading.option_mass == pytest.approx(truth[:count].sum(), abs=1e-3)
    assert reading.likeliest_token == truth.argmax()
    offset = math.log(reading.option_mass)
    assert all(math.isfinite(math.log(p) + offset) for p in reading.probabilities)


@given(state=texts, question=texts, options=st.lists(texts, min_size=2, max_size=5))
@settings(max_examples=60)
def test_any_text_is_scored_as_written(hybrid, state, question, options):
    result = hybrid.decide(decision(state, question, options), debug=True)

    assert sum(result["probabilities"]) == pytest.approx(1)
    assert f"Situation: {state}\n\nQuestion: {question}\n" in result["prompt"]
