"""Runs the CDK's command line, so that the checks see what a deploy would."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from decision_cli.terminal import say
from decision_client import ConfigurationError

_ADVICE = "or name a synthesized app with --assembly cdk.out"


def synthesize(
    output: Path, context: Sequence[str], profile: str | None, region: str | None
) -> None:
    if not Path("cdk.json").exists():
        raise ConfigurationError(f"there is no cdk.json here; run this where you deploy, {_ADVICE}")
    if not (cdk := shutil.which("cdk", path="node_modules/.bin") or shutil.which("cdk")):
        raise ConfigurationError(f"there is no cdk command; run `npm install aws-cdk`, {_ADVICE}")
    command = [cdk, "synth", "--quiet", "--output", str(output)]
    command += [f"--context={pair}" for pair in context]
    command += ["--profile", profile] if profile else []
    say("Synthesizing the app.")
    # Its messages, and any prompt for an MFA code, go to the user. Standard output is the report's.
    environment = {**os.environ, **({"AWS_REGION": region} if region else {})}
    if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode:
        raise ConfigurationError("`cdk synth` failed; its messages are above")
