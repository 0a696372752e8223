"""The shipped staging script puts a model and its fallback together, from any form of either."""

import io
import json
import re
import tarfile

import pytest
from aws_cdk import aws_s3 as s3

from decision_cdk import DecisionEndpoint, Model, ModelArtifact
from tests.cdk.artifacts.synthesis import sha256
from tests.cdk.artifacts.test_staging_script import OTHER, WEIGHTS, tar_gz
from tests.cdk.synth import Synthesized, text

STAGED = "Custom::StagedModel"
SHARDS = {"q4/m-00001-of-00002.gguf": OTHER, "q4/m-00002-of-00002.gguf": OTHER + b"2"}


def plain(deployment, key, content):
    deployment.upload(key, content)
    return Model.from_s3(deployment.source, key, sha256=sha256(content), trained=True)


def archived(deployment, members, **props):
    deployment.upload("model.tar.gz", packed := tar_gz(members))
    return Model.from_s3_archive(deployment.source, "model.tar.gz", sha256=sha256(packed), **props)


FALLBACKS = {
    "the same name": (lambda it, _: plain(it, "b/m.gguf", OTHER), {"m.gguf": OTHER}),
    "an archive": (lambda it, _: archived(it, {"./x/any.gguf": OTHER}), {"model.gguf": OTHER}),
    "shards in an archive": (
        lambda it, _: archived(it, SHARDS, gguf_file=next(iter(SHARDS))),
        {name.removeprefix("q4/"): content for name, content in SHARDS.items()},
    ),
    "a packed artifact": (
        lambda it, bucket: ModelArtifact(
            it.stack, "Packed", model=plain(it, "b/m.gguf", OTHER), archive=True, bucket=bucket
        ),
        {"m.gguf": OTHER},
    ),
}


def stage_all(deployment, fallback, **props):
    """Runs each build as CloudFormation would, and returns what the container mounts."""
    bucket = s3.Bucket.from_bucket_name(deployment.stack, "Target", deployment.bucket)
    model, fallback = plain(deployment, "a/m.gguf", WEIGHTS), fallback(deployment, bucket)
    DecisionEndpoint(
        deployment.stack, "Router", model=model, fallback=fallback, bucket=bucket, **props
    )
    template = Synthesized(deployment.stack)
    builds = {key: each["Properties"] for key, each in template.by_id(STAGED).items()}
    for key in sorted(builds, key=lambda key: len(template.waits_for(key) & builds.keys())):
        job = re.sub(
            r"<(\w+)\.ContentKey>", lambda at: builds[at[1]]["ContentKey"], text(builds[key]["Job"])
        )
        result = template.run_build(key, JOB=job)
        assert result.returncode == 0, result.stdout
    deployment.prefix = json.loads(job)["prefix"]
    mounted = {k: v for k, v in deployment.staged().items() if not k.startswith("decision-")}
    return mounted, template.environment


@pytest.mark.parametrize("form", FALLBACKS)
def test_the_fallback_gets_a_folder_of_its_own(deployment, form):
    fallback, files = FALLBACKS[form]
    mounted, environment = stage_all(deployment, fallback)

    assert mounted == {"m.gguf": WEIGHTS} | {f"fallback/{k}": v for k, v in files.items()}
    assert environment["SEMIF_FALLBACK_GGUF_PATH"] == f"/opt/ml/model/fallback/{min(files)}"


def test_in_an_archive_both_are_open_to_a_user_who_is_not_root(deployment):
    mounted, _ = stage_all(deployment, FALLBACKS["the same name"][0], archive=True)

    with tarfile.open(fileobj=io.BytesIO(mounted["model.tar.gz"])) as archive:
        modes = {member.name: member.mode for member in archive}
        assert archive.extractfile("fallback/m.gguf").read() == OTHER
    assert modes == {"fallback": 0o755, "m.gguf": 0o644, "fallback/m.gguf": 0o644}
