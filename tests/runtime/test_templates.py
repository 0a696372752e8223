"""The letter is read where the model answers, with every chat template that llama.cpp has."""

import asyncio
import re

import gguf
import pytest

from decision_core.calibration import Calibration, Identity, Rule, Scoring
from decision_core.errors import StartupError
from decision_core.long_values import pack
from decision_lab.errors import LocalError
from decision_lab.local.llama_source import llama_source
from decision_lab.local.models import LocalModel
from decision_runtime.engine.process import running_engine
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.instruct.frame import make_frame
from decision_runtime.instruct.template import render_template
from tests.runtime.template_endings import ADJUSTED, AS_RENDERED, NOT_FOR_CHAT, TOO_NEW
from tests.support.servers import bare_engine, decision, server
from tools.hybrid_model import add_hybrid
from tools.random_weights import random_model

pytestmark = pytest.mark.both_engines

ENDINGS = {name: end for end, names in (*AS_RENDERED, *ADJUSTED) for name in names.split()}
ADJUSTED_NAMES = {name for _, names in ADJUSTED for name in names.split()}
# Like Mistral 7B's, it puts a space before the answer.
SPACED = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ ' ' + m.content + '</s>' }}"
    "{% elif m.role == 'user' %}{{ '[INST] ' + m.content + ' [/INST]' }}{% endif %}{% endfor %}"
)


def template(name):
    return llama_source() / "models" / "templates" / f"{name}.jinja"


def read_with(engine, name):
    """The frame, and the text that its last tokens spell together with the first letter's."""

    async def scenario():
        command = bare_engine(engine, "--chat-template-file", template(name))
        async with running_engine(command) as process:
            client = process.client
            tokenizer = Tokenizer(client, {1: "<|im_start|>", 2: "<|im_end|>"})
            rendering = await render_template(
                client, (await client.call("/props"))["chat_template"]
            )
            frame = await make_frame(rendering, tokenizer, "Decide.")
            [trail] = await tokenizer.untrusted([frame.trail])
            tokens = [*trail, *frame.tail, frame.labels["A"]]
            return frame, (await client.call("/detokenize", {"tokens": tokens}))["content"]

    return asyncio.run(scenario())


def test_every_template_is_accounted_for():
    assert {path.stem for path in template("any").parent.glob("*.jinja")} == {
        *ENDINGS,
        *NOT_FOR_CHAT,
    }


@pytest.mark.parametrize("name", [*ENDINGS, *NOT_FOR_CHAT])
def test_a_template_is_read_at_its_answer_or_refused_with_the_reason(engine, name):
    if name in NOT_FOR_CHAT or (engine == "packaged" and name in TOO_NEW):
        with pytest.raises(StartupError, match="chat template is not supported"):
            read_with(engine, name)
        return
    frame, spelt = read_with(engine, name)
    assert spelt.endswith(ENDINGS[name] + "A")
    assert not frame.after.endswith(" ")
    assert frame.adjusted == (name in ADJUSTED_NAMES)


def test_no_template_lets_the_clock_into_a_prompt():
    dated = [
        name
        for name in ENDINGS
        if re.search("strftime|date_?(string|time)", template(name).read_text())
    ]
    assert len(dated) > 10
    for name in dated:
        prompts = set()
        # These two zones are 26 hours apart, so they never have the same date.
        for zone in ("WEST+12", "EAST-14"):
            with server(SM_LLAMA_CPP_CHAT_TEMPLATE_FILE=template(name), TZ=zone) as running:
                prompts.add(running.decide(decision(), debug=True)["prompt"])
        assert len(prompts) == 1, name


def test_a_clock_that_cannot_be_fixed_is_refused():
    source = (
        "{% if strftime_now is not none %}{{ strftime_now('%' ~ 'j') }}{% endif %}"
        "{% for m in messages %}{{ m.content }}{% endfor %}"
    )
    with (
        pytest.raises(LocalError, match="reads the clock"),
        server(SM_LLAMA_CPP_CHAT_TEMPLATE=source),
    ):
        pass


def test_a_space_before_the_answer_belongs_to_the_letter(engine, reference):
    with server(engine, SM_LLAMA_CPP_CHAT_TEMPLATE=SPACED) as running:
        result = running.decide(decision(options=2), debug=True)
    assert result["prompt"].endswith(" [/INST]")
    assert result["answer_token_ids"] == reference.tokens(" A") + reference.tokens(" B")


@pytest.mark.parametrize(
    "ending", [" [/INST]", "</s>"], ids=["after text", "after a special token"]
)
def test_the_same_holds_for_a_sentencepiece_vocabulary(engine, ending):
    fields = gguf.GGUFReader(llama_source() / "models" / "ggml-vocab-llama-spm.gguf").fields
    tokens, scores, types = (
        fields[f"tokenizer.ggml.{name}"].contents() for name in ("tokens", "scores", "token_type")
    )

    def fill(model):
        def vocabulary(*_):
            model.writer.add_tokenizer_model("llama")
            model.writer.add_token_list(tokens)
            model.writer.add_token_scores(scores)
            model.writer.add_token_types(types)
            return len(tokens)

        model.vocabulary = vocabulary
        add_hybrid(model, 256, 4)

    weights = LocalModel(path=random_model("hybrid-sentencepiece", "qwen35", fill), source="spm")
    source = SPACED.replace(" [/INST]", ending)
    with server(engine, weights, SM_LLAMA_CPP_CHAT_TEMPLATE=source) as running:
        result = running.decide(decision(options=2), debug=True)
    assert result["prompt"].endswith(ending)
    assert [tokens[token] for token in result["answer_token_ids"]] == ["\u2581A", "\u2581B"]


def test_a_model_that_will_not_say_a_letter_is_reported(hybrid, smollm):
    assert hybrid.events("low_letter_mass")[0]["mass"] < 0.01
    assert not smollm.events("low_letter_mass")


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "openai-gpt-oss-120b"])
def test_a_released_calibration_applies_only_where_the_prompt_is_unchanged(name):
    settings = {"SM_LLAMA_CPP_CHAT_TEMPLATE_FILE": template(name)}
    with server(**settings) as running:
        result = running.decide(decision())

    def calibrated(version):
        scoring = Scoring(**result["scoring"] | {"prompt_version": version})
        rules = [Rule(questions=[result["question_hash"]], method=Identity())]
        file = pack("SEMIF_CALIBRATION", Calibration(scoring=scoring, rules=rules).to_json())
        with server(**settings, **file) as running:
            return running.decide(decision())["calibrated"]

    if name in ADJUSTED_NAMES:
        with pytest.raises(LocalError, match=r"stops short of the answer.*calibrate` again"):
            calibrated("state-first-v1")
    assert calibrated("state-first-v2" if name in ADJUSTED_NAMES else "state-first-v1")
