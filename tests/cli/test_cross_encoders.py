"""A BERT cross-encoder's original files become a GGUF, or are refused with the cause."""

import asyncio
import json

import pytest

from decision_core.provisioning.bert import CheckpointError, cross_encoder, in_folder
from decision_lab import load
from decision_lab.errors import LocalError
from decision_lab.files.io import sha256_of
from decision_lab.local.hub import download, download_if_there
from decision_lab.local.models import resolve_model
from decision_lab.training.bert import FILES, convert_bert
from decision_lab.training.encoders import PINNED as ENCODERS
from decision_runtime.engine.process import running_engine
from tests.support.cross_encoders import (
    BERLIN,
    PASSAGES,
    PINNED,
    are_the_model_cards,
    tiny_checkpoint,
    tokenizer,
    vocab_txt,
)
from tests.support.servers import ENGINES

TEXTS = ["cafe", "Cafe", "café", "tea"]


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DECISIONS_CACHE", str(tmp_path / "cache"))


def scores(model, query="drink", candidates=TEXTS):
    with load(model) as client:
        ranking = client.rank(query, candidates)
    return [each.score for each in sorted(ranking, key=lambda each: each.index)]


@pytest.mark.usefixtures("own_cache")
def test_the_pinned_ranker_has_its_checksum_and_the_model_cards_scores():
    model = resolve_model("minilm-ranker")

    assert sha256_of(model.path) == model.sha256 == PINNED.converted.sha256
    assert model.path.stat().st_size == PINNED.converted.size_bytes
    assert are_the_model_cards(scores("minilm-ranker", BERLIN, PASSAGES))


@pytest.mark.parametrize("rest", ["", f"@{PINNED.revision}/model.safetensors"])
def test_a_repository_is_named_with_or_without_its_commit(rest):
    assert resolve_model(f"hf://{PINNED.repository}{rest}").sha256 == PINNED.converted.sha256


def test_a_file_that_a_repository_lacks_is_no_error():
    assert download_if_there(PINNED.repository, PINNED.revision, "added_tokens.json") is None


def test_llama_server_loads_the_same_file():
    path = resolve_model("minilm-ranker").path
    command = [str(ENGINES["recent"]()), "-m", str(path), "--reranking", "--threads", "1"]

    async def rerank():
        async with running_engine(command) as engine:
            return await engine.client.call("/v1/rerank", {"query": BERLIN, "documents": PASSAGES})

    assert [each["index"] for each in asyncio.run(rerank())["results"]] == [1, 0]


@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        ("english", "eda40e84190c643a981869e40cb816fe379536f5ca3f3d3f0f292b6d7e0514f6"),
        ("multilingual", "74ada53b00508d24e856fed2334500b93e6b16148f45d61ec9cc32e034d778f6"),
    ],
)
def test_a_sentence_encoder_is_the_file_that_the_gguf_package_wrote(tmp_path, name, sha256):
    encoder = ENCODERS[name].encoder
    *_, weights = (download(encoder.source, encoder.revision, file) for file in FILES)
    convert_bert(weights.parent, tmp_path / "encoder.gguf")
    assert sha256_of(tmp_path / "encoder.gguf") == sha256


def with_old_names(tensors):
    return {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in tensors.items()
    }


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    "form",
    [
        {"dtype": "F16"},
        {"dtype": "BF16"},
        {"edit": with_old_names},
        {"files": {"tokenizer.json": None, "vocab.txt": vocab_txt()}},
        {"files": {"tokenizer.json": None, "vocab.txt": b"\xef\xbb\xbf" + vocab_txt("\r\n")}},
        {"files": {"tokenizer.json": json.dumps(tokenizer()).encode("utf-16")}},
    ],
    ids=["F16", "BF16", "gamma and beta", "vocab.txt", "saved on Windows", "UTF-16"],
)
def test_every_form_of_a_checkpoint_gives_the_same_scores(tmp_path, form):
    usual = scores(tiny_checkpoint(tmp_path / "usual"))
    other = tiny_checkpoint(tmp_path / "other", **form)

    assert scores(other / "model.safetensors") == pytest.approx(usual, abs=1e-6)
    assert usual[0] != pytest.approx(usual[3], abs=1e-4)


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(
    ("files", "different"),
    [
        ({}, 2),
        ({"tokenizer_config.json": {"strip_accents": False}}, 3),
        ({"tokenizer_config.json": {"do_lower_case": False}}, 4),
        ({"tokenizer.json": tokenizer(lowercase=False)}, 4),
    ],
)
def test_case_and_accents_count_where_the_tokenizer_keeps_them(tmp_path, files, different):
    assert len(set(scores(tiny_checkpoint(tmp_path / "model", files=files)))) == different


@pytest.mark.usefixtures("own_cache")
def test_a_folder_that_changes_is_converted_again(tmp_path):
    before = scores(tiny_checkpoint(tmp_path / "model"))
    tiny_checkpoint(tmp_path / "model", edit=lambda old: {n: -each for n, each in old.items()})
    assert scores(tmp_path / "model") != before


def without_pooler(tensors):
    return {name: values for name, values in tensors.items() if "pooler" not in name}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"model_type": "xlm-roberta"}, "architecture 'xlm-roberta'"),
        ({"architectures": ["BertModel"]}, "is a BertModel"),
        ({"id2label": dict.fromkeys("012", "label")}, "has 3 labels"),
        ({"id2label": None}, "has 2 labels"),
        ({"hidden_act": "relu"}, "hidden_act 'relu'"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ({"type_vocab_size": 1}, "one segment type"),
        ({"num_attention_heads": 5}, "5 attention heads"),
        ({"hidden_size": None}, "lacks 'hidden_size' in its config.json"),
        ({"hidden_size": 64}, "of the shape"),
        ({"vocab_size": 10}, "its tokenizer is another model's"),
        ({"dtype": "I8"}, "in I8"),
        ({"edit": without_pooler}, "lacks pooler.dense.weight"),
        ({"files": {"config.json": None}}, "has no config.json"),
        ({"files": {"config.json": b"{"}}, "damaged config.json"),
        ({"files": {"config.json": []}}, "damaged config.json"),
        ({"files": {"tokenizer.json": None}}, "neither tokenizer.json nor vocab.txt"),
        ({"files": {"tokenizer.json": tokenizer(added=["iphone"])}}, "such as 'iphone'"),
        ({"files": {"tokenizer_config.json": {"tokenizer_class": "BertJapanese"}}}, "another way"),
        ({"files": {"model.safetensors": None, "pytorch_model.bin": b""}}, "no model.safetensors"),
        ({"files": {"model.safetensors": b"version https://git-lfs"}}, "git lfs pull"),
        ({"files": {"model.safetensors": b""}}, "damaged model.safetensors"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause(tmp_path, fault, cause):
    with pytest.raises(LocalError, match=cause):
        resolve_model(str(tiny_checkpoint(tmp_path, **fault)))


def test_weights_that_are_cut_short_are_refused(tmp_path):
    weights = tiny_checkpoint(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2])
    with pytest.raises(CheckpointError, match="cut short at classifier"):
        cross_encoder(in_folder(tmp_path))
