"""Assemblies to compare: synthesized ones, and ones of templates that a test writes."""

import json
from pathlib import Path

from stacks import add_stacks
from tests.cdk.synth import new_app
from tests.support.assemblies import new_folder

NO_CHANGES = (0, "No changes.\n")


def synthesized(build=add_stacks, **context):
    """`build` fills the app, which is the ready-made one by default."""
    build(app := new_app(**{"aws:cdk:enable-path-metadata": True}, **context))
    return Path(app.synth().directory)


def written(resources, environment="unknown-account/unknown-region", stack=(), **sections):
    """An app of one stack, named Shop."""
    folder = Path(new_folder())
    (folder / "template.json").write_text(json.dumps({"Resources": resources, **sections}))
    artifact = {
        "type": "aws:cloudformation:stack",
        "environment": f"aws://{environment}",
        "properties": {"templateFile": "template.json", **dict(stack)},
    }
    (folder / "manifest.json").write_text(json.dumps({"artifacts": {"Shop": artifact}}))
    return folder


def resource(kind, attributes=(), **properties):
    kind = kind if kind.startswith("Custom::") else f"AWS::{kind}"
    return {"Type": kind, "Properties": properties, **dict(attributes)}


def section(text, heading):
    """The lines under a heading, without their indent."""
    _, _, rest = text.partition(f"\n\n{heading}\n")
    return [line.strip() for line in rest.partition("\n\n")[0].splitlines()]
