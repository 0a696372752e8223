"""`decisions publish` on the emulator's S3, and the deploy of its file with no local weights."""

import hashlib
import json
from pathlib import Path

import gguf
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from decision_cdk import Model
from decision_cli.main import main
from decision_cli.releasing.publishing import LocalFile
from decision_core.provisioning.published import PublishedModel
from decision_lab.local.models import resolve_model
from tests.cdk.artifacts.synthesis import cause_of
from tests.cdk.synth import refused, text
from tests.cdk.test_app import only
from tests.cdk.trained_header import write_trained

FILE = Path("team.model.json")


@pytest.fixture
def publish(deployment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trained(Path("team.gguf"), accuracy=0.93)
    return lambda *flags, model="team.gguf", folder="models": main(
        ["publish", model, f"s3://{deployment.source_name}/{folder}", *flags]
    )


@pytest.fixture
def calls(monkeypatch):
    """The names of the calls to AWS. One that is in `calls.denied` is refused."""

    class Calls(list):
        denied = ()

    def call(client, name, parameters):
        made.append(name)
        if name in made.denied:
            raise ClientError({"Error": {"Code": "AccessDenied", "Message": "Access Denied"}}, name)
        return real(client, name, parameters)

    made, real = Calls(), BaseClient._make_api_call
    monkeypatch.setattr(BaseClient, "_make_api_call", call)
    return made


def write_gguf(path, architecture="llama", size=0, **metadata):
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        writer.add_string(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with Path(path).open("ab") as file:
        file.write(bytes(size))


def test_the_file_alone_deploys_the_model_and_brings_it_back(
    deployment, publish, calls, monkeypatch
):
    weights = Path("team.gguf").read_bytes()
    key = f"models/{hashlib.sha256(weights).hexdigest()}/team.gguf"
    assert publish() == 0
    first = FILE.read_text()
    calls.clear()
    assert publish() == 0
    assert (FILE.read_text(), "PutObject" in calls) == (first, False)

    write_trained(Path("team.gguf"), accuracy=0.34)
    assert publish() == 0
    changed = set(FILE.read_text().splitlines()) - set(first.splitlines())
    assert any('"value": 0.34' in line for line in changed)
    assert len(changed) <= 6
    Path("team.gguf").unlink()
    FILE.write_text(first)

    model = Model.from_file(FILE)
    assert (model.is_trained, model.licence) == (True, "apache-2.0")
    assert deployment.stage(model).returncode == 0
    assert deployment.staged() == {"team.gguf": weights}
    synthesized = deployment.synthesized
    readable = synthesized.role_may(
        synthesized.build_role_of("Custom::StagedModel"), "s3:GetObject"
    )
    assert [arn.partition("/")[2] for arn in readable if deployment.source_name in arn] == [key]
    monkeypatch.setenv("DECISIONS_CACHE", "cache")
    assert resolve_model(str(FILE)).path.read_bytes() == weights


def test_the_app_takes_it_as_the_model_the_fallback_and_the_candidate(publish):
    write_gguf("big one.gguf", **{"general.license": "cc-by-nc-4.0"})
    assert publish() == publish("--out=big.json", model="big one.gguf") == 0
    context = {"model": str(FILE), "fallback": "big.json", "candidate": str(FILE)}
    outputs = only(**context, accept_licence="cc-by-nc-4.0").template["Outputs"]

    assert "accuracy 93.0%" in outputs["CandidateQuestionTeam"]["Value"]
    assert "/big_one.gguf, SHA-256" in text(outputs["FallbackModelSource"]["Value"])
    assert outputs["FallbackLicence"]["Value"] == "cc-by-nc-4.0 (no commercial use)"


def test_an_edit_is_refused_and_so_are_figures_of_other_weights(deployment, publish):
    publish()
    published = PublishedModel.read(FILE)
    original = FILE.read_text()
    for encoding in ("utf-8-sig", "utf-16"):  # as an editor and a formatter may save it
        FILE.write_text(json.dumps(json.loads(original), indent="\t"), encoding, newline="\r\n")
        assert Model.from_file(FILE).sha256 == published.weights[0].sha256
    FILE.write_text(original.replace("0.93", "0.99"))
    with refused("team.model.json') was changed in trained…`decisions publish` again"):
        Model.from_file(FILE)

    published.trained["questions"][0]["held_out"]["evidence"]["value"] = 0.99
    FILE.write_text(json.dumps(published.to_json()))
    cause = cause_of(deployment.stage(Model.from_file(FILE)))
    assert "does not have the questions and figures that its published file gives" in cause
    assert deployment.staged() == {}


def test_other_bytes_under_the_checksum_are_neither_replaced_nor_deployed(
    deployment, publish, capsys
):
    publish()
    published = PublishedModel.read(FILE)
    key, other = published.key_of(published.weights[0]), Path("team.gguf").read_bytes()[:-1] + b"!"
    deployment.upload(key, other)

    assert publish() == 2
    assert "holds other bytes than its checksum says" in capsys.readouterr().err
    assert deployment.s3.get_object(Bucket=published.bucket, Key=key)["Body"].read() == other
    assert "checksum mismatch" in cause_of(deployment.stage(Model.from_file(FILE)))


def test_a_file_that_changes_during_the_upload_is_noticed(publish, monkeypatch, capsys):
    def read_then_change(path):
        found = read(path)
        path.write_bytes(path.read_bytes()[:-1] + b"!")
        return found

    read = LocalFile.read
    monkeypatch.setattr(LocalFile, "read", read_then_change)
    assert publish() == 2
    assert "changed during the upload" in capsys.readouterr().err
    assert not FILE.exists()


def test_a_large_split_native_model_with_a_projector(deployment, publish, calls):
    shards = [f"kev-0000{number}-of-00002.gguf" for number in (1, 2)]
    write_gguf(shards[0], **{"llama.decision.type": "kev"})
    write_gguf(shards[1], size=17 << 20)
    write_gguf("mmproj.gguf", "clip")

    assert publish("--projector=mmproj.gguf", model=shards[0], folder="") == 0
    assert calls.count("UploadPart") == 2
    model = Model.from_file("kev.model.json")
    assert (model.is_native, model.decision_type) == (True, "kev")
    assert deployment.stage(model).returncode == 0
    assert deployment.staged().keys() == {*shards, "_projector.gguf"}


@pytest.mark.parametrize(
    ("call", "right"),
    [("ListObjectsV2", "ListBucket"), ("PutObject", "PutObject"), ("HeadObject", "GetObject")],
)
def test_a_missing_permission_is_named(publish, calls, capsys, call, right):
    calls.denied = [call]
    assert publish() == 2
    assert f"this needs s3:{right} there" in capsys.readouterr().err
    assert not FILE.exists()


@pytest.mark.parametrize(
    ("flags", "props", "message"),
    [
        (["--out=notes.json"], {}, "notes.json exists"),
        (["--out=team.gguf"], {}, "must be a file that ends in .json"),
        ([], {"model": "absent.gguf"}, "cannot read absent.gguf"),
        ([], {"model": "notes.json"}, "does not end in .gguf"),
        ([], {"model": "m-00002-of-00002.gguf"}, "name m-00001-of-00002.gguf"),
        ([], {"model": "encoder.gguf"}, "decides nothing"),
        ([], {"folder": "models/*"}, "must be a bucket or a folder"),
        ([], {"folder": "models/team.gguf"}, "must be a bucket or a folder"),
    ],
)
def test_bad_input_is_refused_before_any_upload(publish, calls, capsys, flags, props, message):
    Path("notes.json").write_text('{"mine": 1}')
    write_gguf("encoder.gguf", "bert")
    calls.clear()

    assert publish(*flags, **props) == 2
    assert message in capsys.readouterr().err
    assert (calls, Path("notes.json").read_text()) == ([], '{"mine": 1}')
