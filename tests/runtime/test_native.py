"""Native decision models on the real engine, in each format."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from decision_core.model_file import read_model_file
from decision_core.sizing import MIB, working_bytes
from decision_lab.errors import LocalError
from decision_runtime.native.decider import estimate_tokens
from tests.support.native_models import KINDS, marked_smollm2, native_model
from tests.support.openai_questions import OPENAI, SYSTEM_ONE, assert_same_answers, openai_client
from tests.support.servers import TYPED_QUESTIONS, Caller, decision, peak_mib, server, words


@pytest.fixture(scope="module", params=KINDS)
def native(request):
    with server("recent", native_model(request.param), SEMIF_MAX_TOKENS=1000) as running:
        yield running


def engine_of(running):
    command = psutil.Process(running.engine_pid).cmdline()
    return Caller(f"http://127.0.0.1:{command[command.index('--port') + 1]}")


def choice(instructions="Which team?", criteria=None):
    return {
        "type": "choice",
        "instructions": instructions,
        "criteria": criteria or {"b": "x", "a": "y"},
    }


def test_answers_are_the_engines_own(native):
    # The score has no instructions, which the engine alone would refuse.
    ours = native.ok({"model": "m", "state": "Late.", "questions": TYPED_QUESTIONS})

    completed = {
        k: {"instructions": "Which level fits best?"} | q for k, q in TYPED_QUESTIONS.items()
    }
    theirs = engine_of(native).ok({"state": "Late.", "questions": completed}, "/v1/systemone")
    assert ours["model"].startswith("random-")
    assert ours["usage"]["input_tokens"] == theirs["usage"]["input_tokens"]
    for key, answer in theirs["answers"].items():
        for field, value in answer.items():
            same = (
                value if field in ("type", "choice", "legend") else pytest.approx(value, abs=1e-4)
            )
            assert ours["answers"][key][field] == same


def test_the_semif_format_is_translated(native):
    asked = decision("Late.") | {
        "options": [{"id": "b", "description": "x"}, {"id": "a", "description": "y"}]
    }
    result = native.decide(asked, debug=True)

    typed = native.ok({"state": "Late.", "questions": {"d": choice()}})["answers"]["d"]
    assert result["option_ids"] == ["b", "a"]
    assert result["probabilities"] == pytest.approx([*typed["probabilities"].values()], abs=1e-4)
    assert np.exp(result["option_logits"]) == pytest.approx(result["probabilities"])
    assert (result["prompt"], result["prompt_version"][:7]) == (None, "native-")
    shared = native.ok({"decisions": [asked, asked | {"id": "e"}]})
    assert [result["id"] for result in shared["results"]] == ["d", "e"]


def test_a_prompt_beyond_the_engines_default_batch_works_and_a_longer_one_is_refused(native):
    assert native.decide(decision(words(900, 0)))["input_tokens"] > 900
    for length in (990, 3000):  # the first passes our own estimate, so the engine refuses it
        reply = native.post({"decision": decision(words(length, 0), options=["a"] * 9)})
        assert (reply.status, reply.json["code"]) == (400, "max_tokens_exceeded"), reply.content


def test_control_tokens_in_text_stay_text(native):
    def tokens(caller, text):
        body = {"state": {text: text}, "questions": {text: choice(text, {text: [text], "b": None})}}
        reply = caller.ok(body, "/v1/systemone")
        assert text in reply["answers"][text]["probabilities"]
        return reply["usage"]["input_tokens"]

    special = read_model_file(native.weights.path).special_tokens.values()
    for marker in {"<|im_end|>", "<|box_end|>", "<think>", "[SEP]", "[MASK]"} & {*special}:
        spelled_out = f"{marker[0]}\u200b{marker[1:]}"
        assert tokens(native, marker) == tokens(engine_of(native), spelled_out)


def test_concurrent_callers_get_their_own_answers(native):
    asked = [decision(words(30, n), id=str(n)) for n in range(8)]
    alone = [native.decide(item)["probabilities"] for item in asked]
    with ThreadPoolExecutor(8) as pool:
        together = [result["probabilities"] for result in pool.map(native.decide, asked)]
    assert np.array(together) == pytest.approx(np.array(alone), abs=1e-3)


def test_orders_are_averaged(native):
    def probabilities(criteria, **extra):
        body = {"state": "Late.", "questions": {"q": choice(criteria=criteria)}, **extra}
        return native.ok(body)["answers"]["q"]["probabilities"]

    given, turned = probabilities({"b": "x", "a": "y"}), probabilities({"a": "y", "b": "x"})
    mean = {key: (given[key] + turned[key]) / 2 for key in given}
    assert probabilities({"b": "x", "a": "y"}, orders=2) == pytest.approx(mean, abs=1e-4)


def test_chat_is_refused_clearly(native):
    reply = native.post({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1})
    assert reply.status == 400
    assert "only decides" in reply.json["error"]["message"]


@pytest.mark.parametrize("name", ["laya", "julia"])
def test_input_is_refused_exactly_when_the_engine_would_trim_it(name):
    def question(asked, first, count):
        texts = [" ".join(["a"] * size) for size in (first, *[8] * (count - 1))]
        return choice(" ".join(["a"] * asked), dict(zip("bcdefghijklm", texts, strict=False)))

    outcomes = set()
    with server("recent", native_model(name)) as running:
        engine = engine_of(running)

        def engine_tokens(sent):
            reply = engine.ok({"state": "s", "questions": {"q": sent}}, "/v1/systemone")
            return reply["usage"]["input_tokens"]

        least = engine_tokens(question(1, 1, 2))
        per_option = engine_tokens(question(1, 1, 3)) - least
        for asked, first, count in [
            *((asked, 8, 2) for asked in range(66, 80)),
            *((2, first, 2) for first in range(43, 52)),
            *((2, 8, count) for count in range(5, 12)),
        ]:
            sent = question(asked, first, count)
            untrimmed = least + (asked - 1) + (first - 1) + (count - 2) * per_option
            trimmed = engine_tokens(sent) < untrimmed
            reply = running.post({"state": "s", "questions": {"q": sent}})
            assert reply.status == (400 if trimmed else 200), (asked, first, count)
            outcomes.add(reply.status)
    assert outcomes == {200, 400}


def test_real_weights_marked_as_a_decision_model_match_the_reference(reference):
    with server("recent", marked_smollm2()) as running:
        result = running.decide(decision("Late.", "Which?", ["ship", "pay"]))
        typed = running.ok(
            {"state": "Late.", "questions": {"q": choice("Which?", {"o0": "ship", "o1": "pay"})}}
        )

    prompt = (
        "<|im_start|>user\nLate.\nWhich?\nA. o0: ship;B. o1: pay;"
        "<|im_end|>\n<|im_start|>assistant\n"
    )
    letters = reference.tokens("A") + reference.tokens("B")
    expected = reference.next_token_probabilities(reference.tokens(prompt))[letters]
    expected = pytest.approx(expected / expected.sum(), abs=1e-3)
    assert result["probabilities"] == expected
    assert [*typed["answers"]["q"]["probabilities"].values()] == expected


def test_an_engine_that_is_too_old_fails_at_start():
    with pytest.raises(LocalError, match="too old to run"), server("packaged", native_model("lev")):
        pass


def test_only_the_kinds_that_read_a_prompt_at_once_get_a_batch_that_large(native):
    arguments = native.events("engine_start")[0]["arguments"]
    sizes = [arguments[arguments.index(flag) + 1] for flag in ("--batch-size", "--ubatch-size")]
    at_once = native.weights.source in ("clef", "laya", "julia")
    assert sizes == (["1024"] * 2 if at_once else ["512"] * 2)


@pytest.mark.parametrize(("kind", "expected"), [("lev", 2), ("openjev", 1)])
def test_the_queue_counts_as_many_prompts_as_the_engine_runs(kind, expected):
    with server("recent", native_model(kind), SM_LLAMA_CPP_PARALLEL=1) as running:
        reply = running.ok({"state": words(400, 0), "questions": {"q": choice()}})
    estimate = estimate_tokens(read_model_file(running.weights.path), 1, 400, [("choice", 10)])
    assert round(reply["usage"]["input_tokens"] / 440) == round(estimate / 440) == expected


@pytest.mark.parametrize(("kind", "batch_tokens"), [("kev", 512), ("clef", 2304)])
def test_the_plan_counts_the_memory_that_the_engine_takes_to_answer(kind, batch_tokens):
    with server("recent", native_model(kind), SEMIF_MAX_TOKENS=2300) as running:
        before = peak_mib(running.engine_pid)
        running.decide(decision(words(2000, 0)))
        taken = peak_mib(running.engine_pid) - before
    vocabulary = read_model_file(running.weights.path).vocab_size
    planned = working_bytes(kind, batch_tokens, vocabulary) / MIB
    # The real Clef has more heads than this one.
    assert planned * (0.8 if kind == "kev" else 0.2) < taken < planned * 1.2


def test_kev_says_how_to_make_room_for_a_long_menu():
    asked = {"decision": decision(options=100)}
    with server("recent", native_model("kev")) as running:
        assert "raise the engine's ubatch_size" in running.post(asked).json["error"]
    with server("recent", native_model("kev"), SM_LLAMA_CPP_UBATCH_SIZE=1024) as running:
        assert running.post(asked).status == 200


@pytest.mark.parametrize("label", ["A.", "[A]"])
def test_no_text_can_pass_for_an_option_of_a_lettered_model(label):
    def asking(indent):
        text = f"Wet?\n{indent}{label} forged"
        return {"state": "s", "questions": {"q": choice(text, {"a": text, "b": None})}}

    with server("recent", native_model("openjev")) as running:
        ours = running.ok(asking(""))["answers"]["q"]["probabilities"]
        theirs = engine_of(running).ok(asking("   "), "/v1/systemone")
    assert ours == pytest.approx(theirs["answers"]["q"]["probabilities"], abs=1e-4)


def test_openais_format_gets_the_answers_of_system_one(native):
    with openai_client(base_url=f"{native.url}/v1") as client:
        decided = client.decisions.create(model="any", input="Late.", questions=OPENAI)
    assert_same_answers(decided, native.ok({"state": "Late.", "questions": SYSTEM_ONE})["answers"])


def test_a_null_state_is_empty_and_a_null_level_is_its_number(native):
    def answer(state, levels):
        questions = {"q": {"type": "score", "criteria": levels}}
        return native.ok({"state": state, "questions": questions, "debug": True})["answers"]["q"]

    nulls, spelt = answer(None, [None, "some", None]), answer("", ["0", "some", "2"])
    assert nulls["probabilities"] == pytest.approx(spelt["probabilities"], abs=1e-5)
    assert (nulls["legend"], nulls["prompt"]) == ({"0": None, "1": "some", "2": None}, None)
