"""Describing weights, and what is said about a wrong description."""

import json

import pytest
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk._validation import InvalidProps
from decision_cdk.artifacts import Model, ModelArtifact
from tests.cdk.artifacts.synthesis import REVISION, new_stack, sha256
from tests.cdk.synth import Synthesized

SHA = "a" * 64
GGUF = b"GGUF\x03\0\0\0weights"


def on_hub(repository: str = "acme/model", **props) -> Model:
    defaults = {"file": "m.gguf", "revision": REVISION, "sha256": SHA}
    return Model.from_hugging_face(repository, **defaults | props)


def refusal(create, *arguments, **props) -> str:
    with pytest.raises(InvalidProps) as error:
        create(*arguments, **props)
    return str(error.value)


@pytest.fixture
def bucket(tmp_path) -> s3.IBucket:
    return s3.Bucket.from_bucket_name(new_stack(tmp_path), "Mine", "my-models")


def test_a_split_model_is_named_by_its_first_shard():
    model = on_hub(file="Q4/m-00001-of-00002.gguf", sha256=[SHA.upper(), "b" * 64])

    assert (model.source, model.revision, model.sha256) == ("acme/model", REVISION, SHA)
    assert model.gguf_file == "m-00001-of-00002.gguf"
    assert model.files[1].path == "Q4/m-00002-of-00002.gguf"


@pytest.mark.parametrize(
    ("props", "message"),
    [
        ({"repository": "https://huggingface.co/a/b"}, "use the form 'owner/name'"),
        ({"revision": "main"}, "revision ('main') is not a full commit hash"),
        ({"sha256": "abc"}, "sha256 ('abc') is not valid; use the 64 hex digits"),
        ({"sha256": None}, "sha256 (None) is required"),
        ({"file": "m.safetensors"}, "file ('m.safetensors') does not end in .gguf"),
        ({"file": "../m.gguf"}, "file ('../m.gguf') is not valid"),
        ({"file": "m-00001-of-00003.gguf"}, "sha256 has 1 value(s) for 3 file(s)"),
        ({"file": "m-00002-of-00002.gguf"}, "name 'm-00001-of-00002.gguf'"),
        ({"size_bytes": 0}, "size_bytes (0) is not valid"),
        ({"hub_url": "mirror.example"}, "hub_url is not valid"),
    ],
)
def test_a_wrong_prop_is_named_with_its_fix(props, message):
    assert message in refusal(on_hub, **props)


def test_all_problems_are_listed_at_once():
    message = refusal(on_hub, revision="main", sha256="abc", file="m.bin")

    assert message.startswith("Model.from_hugging_face has 3 problems:\n  - revision")


def test_a_literal_token_is_refused_without_being_repeated():
    message = refusal(on_hub, token="hf_private")

    assert "store it in Secrets Manager" in message
    assert "hf_private" not in message


def test_a_token_is_not_sent_unencrypted(tmp_path):
    token = secretsmanager.Secret.from_secret_name_v2(new_stack(tmp_path), "Token", "token")

    assert "use https://" in refusal(on_hub, token=token, hub_url="http://mirror.example")


def test_mistakes_about_s3_are_named(bucket):
    assert "is not an object key" in refusal(Model.from_s3, bucket, "s3://my-models/m.gguf")
    assert "from_bucket_name" in refusal(Model.from_s3, "my-models", "m.gguf")
    assert "for a GGUF use Model.from_s3" in refusal(Model.from_s3_archive, bucket, "m.gguf")
    assert "gguf_file ('/m.gguf')" in refusal(
        Model.from_s3_archive, bucket, "a.tar.gz", gguf_file="/m.gguf"
    )


def test_an_archives_checksum_is_not_passed_off_as_the_ggufs(bucket):
    model = Model.from_s3_archive(bucket, "a.tar.gz", sha256=SHA)

    assert (model.source, model.sha256, model.gguf_file) == ("s3://my-models/a.tar.gz", None, None)


@pytest.mark.parametrize(
    ("name", "staged"),
    [
        ("my model (v2).gguf", "my_model_v2_.gguf"),
        ("MODEL.GGUF", "MODEL.gguf"),
        ("模型.gguf", "model_.gguf"),
        (".hidden.gguf", "model.hidden.gguf"),
    ],
)
def test_an_odd_file_name_is_made_safe(tmp_path, name, staged):
    (tmp_path / name).write_bytes(GGUF)

    model = Model.from_file(str(tmp_path / name))

    assert (model.source, model.gguf_file) == (staged, staged)
    assert (model.sha256, model.size_bytes) == (sha256(GGUF), len(GGUF))


def test_shards_that_link_into_a_hub_cache_are_uploaded_as_files(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "snapshot").mkdir()
    shards = [GGUF + b"1", GGUF + b"2"]
    for number, content in enumerate(shards, start=1):
        (tmp_path / "blobs" / sha256(content)).write_bytes(content)
        link = tmp_path / "snapshot" / f"m-0000{number}-of-00002.gguf"
        link.symlink_to(f"../blobs/{sha256(content)}")
    stack = new_stack(tmp_path)

    model = Model.from_file(tmp_path / "snapshot" / "m-00001-of-00002.gguf")
    ModelArtifact(stack, "Weights", model=model)

    assets = [a for a in Synthesized(stack).outdir.glob("asset.*") if not a.is_dir()]
    assert sorted(a.read_bytes() for a in assets if not a.is_symlink()) == shards
    assert (model.gguf_file, model.size_bytes) == ("m-00001-of-00002.gguf", 2 * len(shards[0]))


def test_the_template_does_not_depend_on_where_the_file_is(tmp_path):
    templates = []
    for folder in (tmp_path / "here", tmp_path / "thère too"):
        folder.mkdir()
        (folder / "m.gguf").write_bytes(GGUF)
        stack = new_stack(folder)
        ModelArtifact.shared(stack, model=Model.from_file(folder / "m.gguf"))
        templates.append(json.dumps(Synthesized(stack).template))

    assert templates[0] == templates[1]


def test_a_missing_shard_is_named(tmp_path):
    (tmp_path / "m-00001-of-00002.gguf").write_bytes(GGUF)

    message = refusal(Model.from_file, tmp_path / "m-00001-of-00002.gguf")

    assert "m-00002-of-00002.gguf') does not exist" in message


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"version https://git-lfs.github.com/spec/v1", "git lfs pull"), (b"", "not a GGUF file")],
)
def test_a_file_that_is_no_gguf_is_refused(tmp_path, content, message):
    (tmp_path / "m.gguf").write_bytes(content)

    assert message in refusal(Model.from_file, tmp_path / "m.gguf")


def test_a_folder_without_a_cross_encoder_is_refused(tmp_path):
    assert "has no config.json" in refusal(Model.from_file, tmp_path)
