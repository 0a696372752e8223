"""Which rights a deploy adds: in policies, by a guard that goes, or on the network."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import product
from json import loads
from typing import Any

from decision_cli.app.assembly import Json
from decision_cli.plan.changes import OURS, Changes
from decision_cli.plan.findings import Finding, Topic, counted, quoted, some
from decision_cli.plan.losses import is_meter, noun_of
from decision_cli.plan.resolving import REFERENCE, App, Resource, listed, text_of
from decision_lab.grouping import grouped

_HOLDERS = ("Roles", "Users", "Groups", "RoleName", "UserName", "GroupName")
_IDENTITIES = ("AWS::IAM::Role", "AWS::IAM::User", "AWS::IAM::Group")
#: Properties that restrict, with the value that turns each off.
_GUARDS = {
    "PermissionsBoundary": None,
    "EnableNetworkIsolation": "false",
    "AuthorizationType": "NONE",
    "AuthType": "NONE",
    "PublicAccessBlockConfiguration.BlockPublicAcls": "false",
    "PublicAccessBlockConfiguration.BlockPublicPolicy": "false",
    "PublicAccessBlockConfiguration.IgnorePublicAcls": "false",
    "PublicAccessBlockConfiguration.RestrictPublicBuckets": "false",
}
_RULE_ENDS = ("CidrIp", "CidrIpv6", "SourceSecurityGroupId", "DestinationSecurityGroupId")
_MANAGED = "managed policy"
_SHORTER = {
    "^arn:[^:]*(::Partition⟧)?:([^:]*):(⟦AWS::Region⟧)?:(⟦AWS::AccountId⟧)?:": r"\2:",
    r"⟦\w+⟧\(.*\)": "...",
}


@dataclass(frozen=True)
class _Grant:
    holder: str
    """The key of the role, or of the resource whose own policy this is."""
    action: str
    target: str = ""
    principal: str = ""
    condition: str = ""
    effect: str = "Allow"

    def covers(self, other: "_Grant") -> bool:
        return (
            (self.holder, self.effect) == (other.holder, other.effect)
            and self.condition in ("", other.condition)
            and _matches(other.action.lower(), self.action.lower())
            and _matches(other.target, self.target)
            and _matches(other.principal, self.principal)
        )


def _matches(text: str, pattern: str) -> bool:
    # After `all but`, a wider pattern is a narrower right.
    is_plain = not pattern.startswith("all but ")
    return text == pattern or (is_plain and fnmatchcase(text, pattern.replace("[", "[[]")))


def rights(changes: Changes) -> Iterator[Finding]:
    old, new = (set(_grants(app)) for app in (changes.before, changes.after))
    resources = changes.before.resources | changes.after.resources
    added = {each.key for each in changes.added}

    def named(text: str) -> str:
        for pattern, shorter in _SHORTER.items():
            text = re.sub(pattern, shorter, text)
        return REFERENCE.sub(
            lambda it: f"<{resources[it[1]].name if it[1] in resources else it[1]}>", text
        )

    def beyond(these: set[_Grant], those: set[_Grant], effect: str) -> list[_Grant]:
        unmatched = (each for each in these - those if each.effect == effect)
        return sorted((it for it in unmatched if not any(o.covers(it) for o in those)), key=repr)

    grown = beyond(new, old, "Allow")
    # A first deploy has hundreds of grants, so the ordinary ones of new resources share a line.
    ordinary = [each for each in grown if each.holder in added and not _stands_out(each)]
    shown = sorted(set(grown) - set(ordinary), key=lambda it: (not _stands_out(it), repr(it)))
    for (holder, principal, is_managed), grants in grouped(
        shown, lambda each: (each.holder, each.principal, each.action == _MANAGED)
    ).items():
        targets = some(sorted(named(each.target) for each in grants if each.target), 3)
        actions = some(each.action for each in grants)
        who = "anyone " if principal == "*" else principal and f"{quoted(named(principal))} "
        detail = f"{who}may now {actions}" + (f" on {targets}" if grants[0].target else "")
        detail += ", under a condition" if all(each.condition for each in grants) else ""
        detail = f"gains the policy {targets}" if is_managed else detail
        yield Finding(
            Topic.RIGHTS, resources[holder].name if holder in resources else holder, detail
        )
    for holder, grants in grouped(beyond(old, new, "Deny"), lambda each: each.holder).items():
        if holder in changes.after.resources or holder not in resources:
            name = resources[holder].name if holder in resources else holder
            detail = f"a denial of {some(each.action for each in grants)} is lifted or narrowed"
            yield Finding(Topic.RIGHTS, name, detail)
    yield from _guards(changes)
    own = [each for each in ordinary if not each.principal and ":" in each.action]
    for stack, grants in grouped(own, lambda each: resources[each.holder].stack).items():
        roles = counted(len({each.holder for each in grants}), "new role")
        services = some(sorted(each.action.partition(":")[0] for each in grants), 20)
        yield Finding(Topic.RIGHTS, stack, f"{roles} may use {services}")


def _stands_out(grant: _Grant) -> bool:
    if grant.principal:  # but for a service, or a role of this app
        return not re.search(r"\.amazonaws\.com$|^⟦[^⟧]*/[^⟧]*⟧$", grant.principal)
    if grant.action == _MANAGED:
        return not re.search("/service-role/AWSLambda(Basic|VPCAccess)ExecutionRole", grant.target)
    return bool(re.search(r"(^|:)\*$|^all but |^iam:", grant.action))


def _guards(changes: Changes) -> Iterator[Finding]:
    def is_on(resource: Resource, path: str) -> bool:
        value: Any = resource.properties
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value not in (None, _GUARDS[path])

    for was, now in changes.pairs:
        if lost := [path for path in _GUARDS if is_on(was, path) and not is_on(now, path)]:
            yield Finding(Topic.RIGHTS, now.name, f"is no longer restricted by {some(lost)}")
    for now in changes.added:
        if (noun := noun_of(now)) in ("API", "API key") and not is_meter(now):
            yield Finding(Topic.RIGHTS, now.name, f"is a new {noun}")
        if "NONE" in (now.properties.get("AuthorizationType"), now.properties.get("AuthType")):
            yield Finding(Topic.RIGHTS, now.name, "is new, and asks callers for no authorization")


def _grants(app: App) -> Iterator[_Grant]:
    def stable(found: re.Match[str]) -> str:
        """New weights and assets are read from a new place, by the same right as before."""
        kind = app.resources[found[1]].type if found[1] in app.resources else ""
        return f"⟦{kind}⟧" if kind in OURS else found[0]

    for resource in app.resources.values():
        for grant in _grants_of(resource):
            target = re.sub(r"/[0-9a-f]{64}\.\w+$", "/ASSET", grant.target)
            yield replace(grant, target=REFERENCE.sub(stable, target))


def _grants_of(resource: Resource) -> Iterator[_Grant]:
    properties, holders = resource.properties, [resource.key]
    if resource.type.startswith("AWS::IAM::") and resource.type not in _IDENTITIES:
        named = [text_of(each) for name in _HOLDERS for each in listed(properties.get(name))]
        holders = [each.strip("⟦⟧") for each in named] or holders
    for holder in holders:
        for statement in _statements(properties):
            yield from _grants_in(holder, statement)
        for policy in listed(properties.get("ManagedPolicyArns")):
            yield _Grant(holder, _MANAGED, text_of(policy))
    if resource.type == "AWS::Lambda::Permission":
        limits = {name: it for name, it in properties.items() if name.startswith("Source")}
        yield _Grant(
            REFERENCE.sub(r"\1", text_of(properties.get("FunctionName"))),
            text_of(properties.get("Action")),
            principal=text_of(properties.get("Principal")),
            condition=text_of(limits) if limits else "",
        )
    for way, verb in (("Ingress", "connect to"), ("Egress", "be reached at")):
        is_rule = resource.type == f"AWS::EC2::SecurityGroup{way}"
        rules = [properties] if is_rule else listed(properties.get(f"SecurityGroup{way}"))
        for rule in (each for each in rules if isinstance(each, dict)):
            ports = f"{rule.get('IpProtocol')} {rule.get('FromPort')}-{rule.get('ToPort')}"
            action = f"{verb} {'any port' if rule.get('IpProtocol') == '-1' else ports}"
            end = next((rule[name] for name in _RULE_ENDS if name in rule), rule)
            group = REFERENCE.sub(r"\1", text_of(rule.get("GroupId", resource.key)))
            yield _Grant(group, action, principal=text_of(end))


def _statements(value: Any) -> Iterator[Json]:
    """Those of any policy in any type of resource, even one that is JSON in a string."""
    if isinstance(value, str) and '"Effect"' in value:
        with suppress(ValueError):
            value = loads(value)
    if isinstance(value, dict) and "Effect" in value and {"Action", "NotAction"} & value.keys():
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _statements(each)


def _grants_in(holder: str, statement: Json) -> Iterator[_Grant]:
    def field(name: str) -> list[str]:
        if f"Not{name}" in statement:
            return [f"all but {text_of(statement[f'Not{name}'])}"]
        value = statement.get(name, "")
        values = value.values() if isinstance(value, dict) and "If" not in value else [value]
        return [text_of(each) for several in values for each in listed(several)]

    condition = text_of(statement.get("Condition", ""))
    for action, target, principal in product(*map(field, ("Action", "Resource", "Principal"))):
        yield _Grant(holder, action, target, principal, condition, text_of(statement["Effect"]))
