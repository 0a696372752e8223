"""BERT in the runtime's own process, beside its makers' tokenizers and Transformers."""

import json
import random
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from tokenizers import Tokenizer

from decision_core.model_file import read_model_file
from decision_lab.local.hub import download
from decision_lab.local.models import resolve_model
from decision_lab.training.encoders import PINNED, find_encoder
from decision_runtime.encoder import Input
from decision_runtime.encoder.bert import Bert
from decision_runtime.encoder.vocabulary import Vocabulary
from tests.support import cross_encoders
from tests.support.servers import words
from tests.tuning.support import with_pytorch

# ruff: noqa: RUF001
SCRIPTS = {
    "Latin": "Überweisung für São Paulo, Łódź và Hà Nội: İstanbul'a ßtraße",
    "Greek": "Η ΠΑΡΑΓΓΕΛΊΑ μου δεν έφτασε ΠΟΤΈΣ",
    "Cyrillic": "Моя посылка ещё не пришла, а їжак їсть",
    "Armenian": "Իմ ծանրոցը դեռ չի հասել և ուշացել է",
    "Georgian": "ჩემი ამანათი ჯერ არ მოსულა",
    "Hebrew": "הַחֲבִילָה שלי עדיין לא הגיעה",
    "Arabic": "لَمْ يَصِلْ طَرْدِي بعد، رقم ١٢٣ ﷺ",
    "Devanagari": "मेरा पार्सल अभी तक नहीं पहुँचा, ज़रूरी क्षण",
    "Bengali": "আমার পার্সেল এখনও পৌঁছায়নি",
    "Gurmukhi": "ਮੇਰਾ ਪਾਰਸਲ ਅਜੇ ਨਹੀਂ ਪਹੁੰਚਿਆ",
    "Gujarati": "મારું પાર્સલ હજી આવ્યું નથી",
    "Tamil": "என் பொட்டலம் இன்னும் வரவில்லை",
    "Telugu": "నా పార్సెల్ ఇంకా రాలేదు",
    "Sinhala": "මගේ පාර්සලය තවම ශ්\u200dරී ලංකාවට ආවේ නැහැ",
    "Thai": "พัสดุของฉันยังไม่มาถึง น้ำ",
    "Khmer": "កញ្ចប់របស់ខ្ញុំមិនទាន់មកដល់",
    "Myanmar": "ကျွန်တော့်ပါဆယ် မရောက်သေးပါ",
    "Ethiopic": "እሽጌ እስካሁን አልደረሰም።",
    "Han": "我的包裹还没到，訂單𠀀號碼１２３",
    "Kana": "荷物がまだ届きません。ｶﾞｲﾄﾞ パスワード",
    "Hangul": "소포가 아직 도착하지 않았어요 \u1112\u1161\u11ab",
}
ODD = [
    "",
    " \t\r\n ",
    "  two  spaces\u00a0and\u3000wide\u2028ones ",
    "e\u0301 and \u00e9, ﬁ ½ ㎏ ™ Ⅻ",
    "👩\u200d👩\u200d👧 🇩🇪 ❤\ufe0f",
    "zero\u200bwidth soft\u00adhyphen \ufeffmark \u202eturned",
    "nul\0 bell\a \x7f \ufffd \ue000 \U000e0041",
    "x" * 101,
    "\u2581own\u2581marks ##ing control 101",
    "don't—stop… (1,234.50€) a@b.co https://x.y/z?q=1",
    "[CLS] [SEP] [MASK] [UNK] [unused1] <s> </s> <mask> <pad>",
]
PAIRS = [
    (words(query, query), words(text, text))
    for query in (1, 7, 60)
    for text in (1, 2, 15, 16, 17, 63, 130, 257, 410)
] + [(cross_encoders.BERLIN, text) for text in (*cross_encoders.PASSAGES, SCRIPTS["Latin"])]
TEXTS = [*(words(count, count) for count in (1, 15, 16, 17, 120)), *list(SCRIPTS.values())[:4]]


@cache
def file_of(name):
    if name == "ranker":
        return read_model_file(resolve_model("minilm-ranker").path)
    return find_encoder(name)[1]


@cache
def vocabulary_of(name):
    return Vocabulary(file_of(name))


def original(name, file):
    if name == "ranker":
        return cross_encoders.pinned_files()[file]
    return download(PINNED[name].encoder.source, PINNED[name].encoder.revision, file)


def run(name, arithmetic, inputs, cores=1):
    bert, vocabulary = Bert(file_of(name), arithmetic, cores), vocabulary_of(name)
    bert._short_tokens = 0  # or a short text would get one core, whatever `cores` is
    first, last = vocabulary.ends
    batch = []
    for each in inputs:
        start, *rest = ([*vocabulary.tokenize(text), last] for text in np.atleast_1d(each).tolist())
        tokens = [first, *start, *(token for text in rest for token in text)]
        batch.append(Input(tokens, len(start) + 1 if rest else None))
    return np.array(bert.run(batch))


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    original("english", "tokenizer_config.json")
    folders = [str(original(name, "model.safetensors").parent) for name in ("ranker", "english")]
    asked = tmp_path_factory.mktemp("reference") / "asked.json"
    asked.write_text(json.dumps({"logits": [folders[0], PAIRS], "vectors": [folders[1], TEXTS]}))
    script = Path(__file__).with_name("reference_bert.py")
    return json.loads(with_pytorch(script, asked).stdout.splitlines()[-1])


@pytest.mark.parametrize("name", ["english", "multilingual", "ranker"])
def test_tokens_are_those_of_the_encoders_own_tokenizer(name):
    described = json.loads(original(name, "tokenizer.json").read_bytes())
    own = Tokenizer.from_str(json.dumps(described | {"padding": None, "truncation": None}))
    own, ours = own.compile(), vocabulary_of(name)
    letters, chance = "".join([*SCRIPTS.values(), *ODD[:-1]]), random.Random(0)
    mixed = ["".join(chance.choices(letters, k=30)) for _ in range(500)]

    assert len(SCRIPTS) >= 20
    for text in [*SCRIPTS.values(), *ODD[:-1], *mixed]:
        assert [ours.ends[0], *ours.tokenize(text), ours.ends[1]] == list(own.encode(text).ids), (
            text
        )
    # The one difference: a control token in a text stays text.
    added = described["added_tokens"]
    control = {each["id"] for each in added if "unk" not in each["content"].lower()}
    assert not control & set(ours.tokenize(ODD[-1]))


def test_the_rankers_float32_logits_are_those_of_transformers(reference):
    assert run("ranker", "float32", PAIRS)[:, 0] == pytest.approx(reference["logits"], abs=0.01)


def test_the_pinned_ranker_is_served_in_int8_which_is_near(reference):
    assert file_of("ranker").arithmetic == "int8"
    errors = np.abs(run("ranker", "int8", PAIRS)[:, 0] - reference["logits"])
    assert errors.mean() < 0.25


@pytest.mark.parametrize(("arithmetic", "least"), [("float32", 0.9999), ("int8", 0.97)])
def test_vectors_are_those_of_transformers(reference, arithmetic, least):
    assert (run("english", arithmetic, TEXTS) * reference["vectors"]).sum(axis=1).min() > least


@pytest.mark.parametrize("arithmetic", ["float32", "int8"])
def test_more_cores_change_no_vector(arithmetic):
    one, four = (run("english", arithmetic, TEXTS, cores) for cores in (1, 4))
    assert np.abs(one - four).max() < 1e-6


@pytest.mark.parametrize(("name", "inputs"), [("english", TEXTS), ("ranker", PAIRS)])
def test_an_input_gets_the_same_result_alone_and_in_a_batch(name, inputs):
    together = run(name, "int8", inputs[:4])
    assert [run(name, "int8", [each])[0].tolist() for each in inputs[:4]] == together.tolist()


def test_only_a_long_text_or_a_callers_loop_gets_threads_that_spin(monkeypatch):
    bert, now = Bert(file_of("english"), "int8", 2), [1e9]
    bert._on_several = spinning = Mock(wraps=bert._on_several)
    monkeypatch.setattr("decision_runtime.encoder.bert.time", Mock(monotonic=lambda: now[0]))

    def spins(tokens, pause, **options):
        now[0] += pause
        spinning.reset_mock()
        bert.run([Input([0] * tokens)], **options)
        return spinning.run.called

    assert not any(spins(15, pause=0.01) for _ in range(8))
    assert spins(100, pause=0.01)
    assert [spins(15, pause=0.001) for _ in range(4)] == [False, False, True, True]
    assert not spins(100, pause=0.001, others_wait=True)


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    program = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', 0)\n"
        "def watch(event, given):\n"
        "    if event == 'import' and given[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True); os._exit(0)\n"
        "sys.addaudithook(watch); import decision_runtime.in_process"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1\n"
