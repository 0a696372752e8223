"""Runs the staging job of a synthesized template against the emulator's S3."""

import json
import uuid

import boto3
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk.artifacts import Model, ModelArtifact
from tests.cdk.artifacts.synthesis import ENV, new_stack
from tests.cdk.synth import Synthesized, text


class Deployment:
    def __init__(self, folder, new_bucket) -> None:
        self.stack = new_stack(folder, ENV)
        self.bucket, self.source_name = new_bucket(), new_bucket()
        self.source = s3.Bucket.from_bucket_name(self.stack, "Source", self.source_name)
        self.s3 = boto3.client("s3")

    def upload(self, key: str, content: bytes) -> dict:
        return self.s3.put_object(Bucket=self.source_name, Key=key, Body=content)

    def secret(self, value: str) -> secretsmanager.ISecret:
        name = f"token{uuid.uuid4().hex}"
        boto3.client("secretsmanager").create_secret(Name=name, SecretString=value)
        return secretsmanager.Secret.from_secret_name_v2(self.stack, "Token", name)

    def synth(self, model: Model, **props) -> None:
        bucket = s3.Bucket.from_bucket_name(self.stack, "Target", self.bucket)
        ModelArtifact(self.stack, "Weights", model=model, bucket=bucket, **props)
        self.synthesized = Synthesized(self.stack)
        self.job = self.synthesized.one("Custom::StagedModel")["Job"]
        self.prefix = json.loads(text(self.job))["prefix"]

    def stage(self, model: Model | None = None, **props):
        if model is not None:
            self.synth(model, **props)
        return self.synthesized.run_build("Custom::StagedModel", JOB=self.job, RETRY_SECONDS="0")

    def staged(self) -> dict[str, bytes]:
        """The whole bucket, so that an object outside the prefix shows too."""
        keys = [o["Key"] for o in self.s3.list_objects_v2(Bucket=self.bucket).get("Contents", [])]
        return {
            key.removeprefix(self.prefix): self.s3.get_object(Bucket=self.bucket, Key=key)[
                "Body"
            ].read()
            for key in keys
        }
