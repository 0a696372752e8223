"""Turns an app's templates into one set of resources, and resolves their values where it can.

So a change shows where it takes effect, though it comes through a parameter, a mapping, a
condition, a nested stack or another stack. What only a deploy knows is text with a marker in it.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from decision_cli.app.assembly import NESTED_STACK, Json, Stack, Template

#: A resource's key or a parameter's name, and the attribute if there is one.
REFERENCE = re.compile("⟦([^¦⟧]*)¦?([^⟧]*)⟧")
_NO_VALUE = object()


@dataclass(frozen=True, kw_only=True)
class Resource:
    key: str
    """Its stack, any nested stacks and its logical id, joined by slashes."""
    name: str
    """Its construct's path, if the template gives that."""
    stack: str
    type: str
    properties: Json
    attributes: Json
    """The rest, such as DeletionPolicy and Metadata."""


@dataclass
class App:
    resources: dict[str, Resource] = field(default_factory=dict)
    exports: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By stack and name."""
    settings: dict[tuple[str, str], Any] = field(default_factory=dict)
    """What a stack has besides resources, by stack and name."""


def resolve(stacks: Sequence[Stack]) -> App:
    app, roots = App(), list[_Scope]()
    roots += [_Scope(stack, stack.templates[0], stack.parameters, roots) for stack in stacks]
    for root in roots:
        root.exported = {root.value(name): output for name, output in root.export_names()}
    for root in roots:
        stack, content = root.stack, root.template.content
        app.resources |= {resource.key: resource for resource in root.resources()}
        app.exports |= {(stack.id, name): root.output(key) for name, key in root.exported.items()}
        settings = {name: value for name, value in content.items() if name != "Resources"}
        # Only the CDK's own metadata uses this condition.
        settings["Conditions"] = content.get("Conditions", {}) | {"CDKMetadataAvailable": None}
        settings |= {"tags": stack.tags, "termination protection": stack.termination_protection}
        app.settings |= {(stack.id, name): _as_text(value) for name, value in settings.items()}
    return app


def text_of(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _as_text(value: Any) -> Any:
    """CloudFormation takes 1 and "1" alike."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else text_of(value)


def _is_known(value: Any) -> bool:
    return "⟦" not in text_of(value)


@dataclass
class _Scope:
    """One template, and what its names mean."""

    stack: Stack
    template: Template
    parameters: Mapping[str, Any]
    roots: Sequence["_Scope"]
    exported: dict[str, str] = field(default_factory=dict)
    """The output that has each export's name."""
    inner: dict[str, "_Scope"] = field(default_factory=dict)

    def resources(self) -> Iterator[Resource]:
        for logical_id, declared in self._section("Resources").items():
            attributes, kind = dict(declared), declared["Type"]
            if (condition := self._holds(attributes.pop("Condition", None))) == "false":
                continue
            metadata = attributes.pop("Metadata", {})
            properties = self.value(attributes.pop("Properties", {}))
            properties = (
                properties if isinstance(properties, dict) else {"If": properties}
            )  # a macro
            attributes = self.value(attributes) | {"Condition": condition}
            attributes.pop("DependsOn", None)  # which only orders the deploy
            attributes["Metadata"] = _as_text(
                {name: each for name, each in metadata.items() if not name.startswith("aws:")}
            )
            if nested := self._nested(logical_id):
                yield from nested.resources()
                properties |= {"TemplateURL": None, "Parameters": None}
            key = self._key(logical_id)
            name = re.sub("(/Resource|/Default)+$", "", metadata.get("aws:cdk:path", key))
            if kind != "AWS::CDK::Metadata":
                yield Resource(
                    key=key,
                    name=name,
                    stack=self.stack.id,
                    type=kind,
                    properties=properties,
                    attributes=attributes,
                )

    def export_names(self) -> Iterator[tuple[Any, str]]:
        for key, output in self._section("Outputs").items():
            if "Export" in output and self._holds(output.get("Condition")) != "false":
                yield output["Export"]["Name"], key

    def output(self, key: str) -> Any:
        return self.value(self._section("Outputs").get(key, {}).get("Value"))

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [each for each in map(self.value, value) if each is not _NO_VALUE]
        if not isinstance(value, dict):
            return text_of(value)
        match list(value.items()):
            case [("Ref", str(name))]:
                return self._ref(name)
            case [("Fn::If", [name, yes, no])]:
                if (condition := self._holds(name)) in ("true", "false"):
                    return self.value(yes if condition == "true" else no)
                return {"If": condition} | self.value({"Then": yes, "Else": no})
            case [("Fn::Sub", str(text) | [str(text), _] as argument)]:
                own = self.value(argument[1]) if isinstance(argument, list) else {}
                return re.sub(r"\$\{([^!}]+)\}", lambda name: self._named(name[1], own), text)
            case [(name, argument)] if name.startswith("Fn::"):
                return self._call(name.removeprefix("Fn::"), self.value(argument))
            case [("Condition", str(name))] if name in self._section("Conditions"):
                return self._holds(name)
        return {key: it for key, each in value.items() if (it := self.value(each)) is not _NO_VALUE}

    def _call(self, function: str, argument: Any) -> Any:
        match function, argument:
            case "GetAtt", [str(logical_id), str(attribute)]:
                return self._attribute(logical_id, attribute)
            case "GetAtt", str(name):
                return self._named(name, {})
            case "Join", [str(separator), list(parts)]:
                return separator.join(map(text_of, parts))
            case "FindInMap", [str(name), str(first), str(second), *_]:
                rows = _as_text(self._section("Mappings").get(name, {}))
                if second in rows.get(first, {}):
                    return rows[first][second]
                argument = [{key: row.get(second, row) for key, row in rows.items()}, *argument[1:]]
            case "Equals", [first, second] if _is_known(argument):
                return text_of(first == second)
            case "Not" | "And" | "Or", list() if _is_known(argument):
                truths = [each == "true" for each in argument]
                results = {"Not": not any(truths), "And": all(truths), "Or": any(truths)}
                return text_of(results[function])
            case "ImportValue", str(name):
                for root in self._roots_in(self.stack.region):
                    if name in root.exported and root.stack.account == self.stack.account:
                        return root.output(root.exported[name])
            case "GetStackOutput", {"StackName": name, "OutputName": output}:
                roots = self._roots_in(argument.get("Region"))
                if len(roots := [root for root in roots if root.stack.name == name]) == 1:
                    return roots[0].output(output)
        return f"⟦{function}⟧({text_of(argument)})"

    def _ref(self, name: str) -> Any:
        if name in self._section("Resources"):
            return f"⟦{self._key(name)}⟧"
        parameter = self._section("Parameters").get(name)
        # The value of the other types is read from Parameter Store at each deploy.
        if parameter and not parameter["Type"].startswith("AWS::SSM::Parameter::Value"):
            return self.parameters.get(name, text_of(parameter.get("Default", f"⟦{name}⟧")))
        known = {
            "AWS::NoValue": _NO_VALUE,
            "AWS::Region": self.stack.region,
            "AWS::AccountId": self.stack.account,
        }
        return known.get(name) or f"⟦{name}⟧"

    def _named(self, name: str, own: Json) -> str:
        logical_id, _, attribute = name.partition(".")
        if name in own:
            return text_of(own[name])
        return text_of(self._attribute(logical_id, attribute) if attribute else self._ref(name))

    def _attribute(self, logical_id: str, attribute: str) -> Any:
        if nested := self._nested(logical_id):
            return nested.output(attribute.removeprefix("Outputs."))
        return f"⟦{self._key(logical_id)}¦{attribute}⟧"

    def _holds(self, condition: str | None) -> str:
        """`true`, `false`, or the expression that a deploy will evaluate."""
        if condition is None:
            return "true"
        return text_of(self.value(self._section("Conditions").get(condition, f"⟦{condition}⟧")))

    def _nested(self, logical_id: str) -> "_Scope | None":
        for template in self.stack.templates:
            if template.path == (*self.template.path, logical_id) and logical_id not in self.inner:
                given = self.template.resources(NESTED_STACK)[logical_id].get("Parameters", {})
                self.inner[logical_id] = _Scope(self.stack, template, self.value(given), self.roots)
        return self.inner.get(logical_id)

    def _roots_in(self, region: str | None) -> list["_Scope"]:
        region = region if region and _is_known(region) else self.stack.region
        return [root for root in self.roots if root.stack.region == region]

    def _key(self, logical_id: str) -> str:
        return "/".join((self.stack.id, *self.template.path[1:], logical_id))

    def _section(self, name: str) -> Json:
        return self.template.content.get(name) or {}
