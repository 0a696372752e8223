"""Synthesizes a CDK app, and reads its cloud assembly: the folder that `cdk synth` writes."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from decision_cli.terminal import say
from decision_client import ConfigurationError

Json = dict[str, Any]
NESTED_STACK = "AWS::CloudFormation::Stack"
LEFT_OUT = (
    'it is deployed, and left out. To keep it, add under "context" in cdk.json: {}. '
    "To remove it, deploy once with {}"
)
_ADVICE = "or name a synthesized app with --assembly cdk.out"


@dataclass(frozen=True)
class Template:
    path: tuple[str, ...]
    """The stack's name, then the logical ids of the nested stacks that lead to it."""
    content: Json

    def resources(self, *kinds: str) -> dict[str, Json]:
        """The properties of each resource of these types."""
        return {
            logical_id: resource.get("Properties", {})
            for logical_id, resource in self.content.get("Resources", {}).items()
            if resource["Type"] in kinds
        }

    def left_out(self, recorded: str | None) -> Iterator[tuple[str, str]]:
        """Each deployed setting that this one lacks, with its lines for cdk.json.

        The ready-made app records its settings in the output `Settings`: see stacks/guard.py.
        """
        records = self.resources("AWS::SSM::Parameter").values()
        text = self.content.get("Outputs", {}).get("Settings", {}).get("Value")
        # Another app may have an output of that name.
        if not (recorded and isinstance(text, str) and text in (r.get("Value") for r in records)):
            return
        given = json.loads(text)
        for key, lines in json.loads(recorded).items():
            if lines and not {key, key.split()[0]} & given.keys():
                yield next(iter(lines)), json.dumps(lines)[1:-1]


@dataclass(frozen=True, kw_only=True)
class Stack:
    id: str
    """As `cdk list` prints it."""
    name: str
    account: str | None
    region: str | None
    bootstrap_parameter: str | None
    bootstrap_version: int
    lookup_role: str | None
    templates: Sequence[Template]
    unread: Sequence[str]
    """Nested stacks whose templates are not in the assembly."""
    tags: Mapping[str, str] = field(default_factory=dict)
    termination_protection: bool = False
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The values that it was deployed with."""


def read_assembly(folder: Path) -> list[Stack]:
    try:
        return list(_stacks(folder))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConfigurationError(f"{folder} is not a cloud assembly ({error!r})") from error


def matching(stacks: Sequence[Stack], patterns: Sequence[str]) -> list[Stack]:
    for pattern in patterns or ["*"]:
        if not any(_matches(stack, pattern) for stack in stacks):
            names = ", ".join(dict.fromkeys(stack.id for stack in stacks)) or "none"
            raise ConfigurationError(f"no stack matches {pattern!r}; the app has {names}")
    return [stack for stack in stacks if any(_matches(stack, p) for p in patterns or ["*"])]


def _matches(stack: Stack, pattern: str) -> bool:
    return fnmatchcase(stack.id, pattern) or fnmatchcase(stack.name, pattern)


def _stacks(folder: Path) -> Iterator[Stack]:
    for name, artifact in _read(folder / "manifest.json").get("artifacts", {}).items():
        properties = artifact.get("properties", {})
        if artifact["type"] == "cdk:cloud-assembly":  # a stage
            yield from _stacks(folder / properties["directoryName"])
        elif artifact["type"] == "aws:cloudformation:stack":
            account, region = artifact["environment"].removeprefix("aws://").split("/")
            unread: list[str] = []
            stack_name, file = properties.get("stackName", name), properties["templateFile"]
            yield Stack(
                id=artifact.get("displayName", name).removesuffix(f" ({stack_name})"),
                name=stack_name,
                account=None if account == "unknown-account" else account,
                region=None if region == "unknown-region" else region,
                bootstrap_parameter=properties.get("bootstrapStackVersionSsmParameter"),
                bootstrap_version=properties.get("requiresBootstrapStackVersion", 0),
                lookup_role=properties.get("lookupRole", {}).get("arn"),
                templates=list(_templates(folder, file, (stack_name,), unread)),
                unread=unread,
                tags=properties.get("tags", {}),
                termination_protection=properties.get("terminationProtection", False),
            )


def _templates(
    folder: Path, file: str, path: tuple[str, ...], unread: list[str]
) -> Iterator[Template]:
    template = Template(path, _read(folder / file))
    yield template
    for logical_id, properties in template.resources(NESTED_STACK).items():
        if nested := _nested_file(folder, json.dumps(properties.get("TemplateURL"))):
            yield from _templates(folder, nested, (*path, logical_id), unread)
        else:
            unread.append(logical_id)


def _nested_file(folder: Path, url: str) -> str | None:
    """A nested template is an asset, and its URL holds the asset's hash."""
    for manifest in sorted(folder.glob("*.assets.json")):
        for digest, asset in _read(manifest).get("files", {}).items():
            if digest in url:
                return str(asset["source"]["path"])
    return None


def _read(file: Path) -> Json:
    try:
        return dict(json.loads(file.read_bytes()))
    except OSError as error:
        raise ConfigurationError(
            f"cannot read {file}: {error.strerror}; run `cdk synth`"
        ) from error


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
