"""Reads a deployed stack into the form that a synthesized one has."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from decision_cli.app.account import Account
from decision_cli.app.assembly import NESTED_STACK, Json, Stack, Template
from decision_cli.releasing.deployed import DeployedStack
from decision_client import ConfigurationError
from decision_lab.installed import require

#: `cdk deploy` starts afresh from these.
_EMPTY = ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
_NOT_ASCII = re.compile("[^\0-\x7f]")


def deployed(account: Account, stack: Stack) -> Stack | None:
    """None if the deploy would be its first."""
    found = DeployedStack.find(account.client("cloudformation"), stack.name)
    if found is None or found.status in _EMPTY:
        return None
    found.require_settled()
    description = found.description
    return replace(
        stack,
        templates=list(_templates(found, (stack.name,))),
        tags={each["Key"]: each["Value"] for each in description.get("Tags", [])},
        termination_protection=description.get("EnableTerminationProtection", False),
        parameters={
            each["ParameterKey"]: each.get("ParameterValue", "")
            for each in description.get("Parameters", [])
        },
    )


def _templates(stack: DeployedStack, path: tuple[str, ...]) -> Iterator[Template]:
    body = stack.template
    yield (template := Template(path, _parse_yaml(body) if isinstance(body, str) else body))
    for arn, logical_id in (
        stack.ids(NESTED_STACK).items() if template.resources(NESTED_STACK) else ()
    ):
        if arn and (nested := DeployedStack.find(stack.client, arn)):
            yield from _templates(nested, (*path, logical_id))


def _parse_yaml(text: str) -> Json:
    """The CDK sends YAML when it has no bucket for the template, as for a release's stack."""
    require("Reading a stack that was deployed as YAML", "local", "yaml")
    import yaml

    class Loader(yaml.BaseLoader):  # type: ignore[misc]
        """Leaves every scalar as text, as CloudFormation does."""

    def function(loader: Any, name: str, node: Any) -> Json:
        value = getattr(loader, f"construct_{node.id}")(node)
        return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}

    Loader.add_multi_constructor("!", function)
    try:
        return dict(yaml.load(text, Loader))
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ConfigurationError(f"its template is neither JSON nor YAML ({error})") from error


def as_returned(stack: Stack, before: Stack) -> Stack:
    """GetTemplate returns each character outside ASCII as `?`, which is no change."""
    if any(_NOT_ASCII.search(_text(template)) for template in before.templates):
        return stack
    mangled = [
        replace(template, content=json.loads(_NOT_ASCII.sub("?", _text(template))))
        for template in stack.templates
    ]
    return replace(stack, templates=mangled)


def _text(template: Template) -> str:
    return json.dumps(template.content, ensure_ascii=False)
