"""Small stacks without feature flags, and what their builds are given and say."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import aws_cdk as cdk

ACCOUNT = "111122223333"
ENV = cdk.Environment(account=ACCOUNT, region="us-east-1")
REVISION = "4" * 40
_VALIDATE = "@aws-cdk/core:validateAgainstDefaultRules"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def new_stack(folder: Path, env=None, context=None) -> cdk.Stack:
    app = cdk.App(
        outdir=tempfile.mkdtemp(dir=folder),
        context=context,
        builtin_cloud_formation_validation=_VALIDATE in (context or {}),
        stack_traces=False,
        tree_metadata=False,
    )
    return cdk.Stack(app, "Test", env=env)


def cause_of(build: subprocess.CompletedProcess[str]) -> str:
    assert build.returncode != 0, build.stdout
    last_line = build.stdout.splitlines()[-1]
    assert last_line.startswith("CAUSE: "), build.stdout
    return last_line
