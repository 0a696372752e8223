"""A template with its references filled in, under names as long as CloudFormation's."""

import hashlib
import re
from fnmatch import fnmatchcase

from tests.cdk.artifacts.synthesis import ACCOUNT
from tests.cdk.synth import listed

ARNS = {
    "AWS::CodeBuild::Project": "codebuild:{where}:project/{name}",
    "AWS::ECR::Repository": "ecr:{where}:repository/{name}",
    "AWS::IAM::Role": f"iam::{ACCOUNT}:role/{{name}}",
    "AWS::KMS::Key": "kms:{where}:key/{name}",
    "AWS::Lambda::Function": "lambda:{where}:function:{name}",
    "AWS::Logs::LogGroup": "logs:{where}:log-group:{name}:*",
    "AWS::S3::Bucket": "s3:::{name}",
}
NAME_PROPERTIES = ("EndpointName", "InferenceComponentName", "Name", "AlarmName")


class Deployed:
    def __init__(self, template, region="us-east-1", partition="aws"):
        self.template, self.region, self.partition = template, region, partition
        self.resources = template["Resources"]
        self._pseudo = {
            "AWS::AccountId": ACCOUNT,
            "AWS::Partition": partition,
            "AWS::Region": region,
            "AWS::StackId": self.arn("cloudformation", f"stack/Test/{'0' * 36}"),
            "AWS::StackName": "Test",
            "AWS::URLSuffix": "amazonaws.com.cn" if partition == "aws-cn" else "amazonaws.com",
        }

    def arn(self, service, resource):
        return f"arn:{self.partition}:{service}:{self.region}:{ACCOUNT}:{resource}"

    def ids(self, pattern):
        return [key for key, value in self.resources.items() if fnmatchcase(value["Type"], pattern)]

    def properties(self, logical_id):
        return self.resolve(self.resources[logical_id].get("Properties", {}))

    def documents_of(self, role_id):
        """Its inline policies."""
        own = self.resources[role_id]["Properties"].get("Policies", [])
        attached = [
            properties
            for key in self.ids("AWS::IAM::Policy")
            if {"Ref": role_id} in (properties := self.resources[key]["Properties"])["Roles"]
        ]
        return [self.resolve(policy["PolicyDocument"]) for policy in own + attached]

    def allows(self, role_id, action, resource, context=None):
        verdicts = {
            statement["Effect"]
            for document in self.documents_of(role_id)
            for statement in document["Statement"]
            if matches(statement["Action"], action)
            and matches(statement["Resource"], resource)
            and holds(statement.get("Condition", {}), context or {})
        }
        return verdicts == {"Allow"}

    def resolve(self, value):
        match value:
            case {"Ref": name}:
                return self._pseudo.get(name) or self._name(name)
            case {"Fn::GetAtt": [name, attribute]}:
                return self._attribute(name, attribute)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self.resolve(parts))
            case {"Fn::Split": [separator, text]}:
                return self.resolve(text).split(separator)
            case {"Fn::Select": [index, parts]}:
                return self.resolve(parts)[index]
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.+?)\}", lambda name: self.resolve({"Ref": name[1]}), text)
            case {"Fn::FindInMap": path}:
                mapping, key, field = self.resolve(path)
                return self.template["Mappings"][mapping][key][field]
            case dict():
                return {key: self.resolve(inner) for key, inner in value.items()}
            case list():
                return [self.resolve(inner) for inner in value]
            case _:
                return value

    def _name(self, logical_id):
        properties = self.resources[logical_id].get("Properties", {})
        for name in NAME_PROPERTIES:
            if name in properties and not self.resources[logical_id]["Type"].startswith("Custom"):
                return self.resolve(properties[name])
        suffix = hashlib.sha256(logical_id.encode()).hexdigest()[:12]
        return f"test-{logical_id[:45]}-{suffix}".lower()

    def _attribute(self, logical_id, attribute):
        kind, name = self.resources[logical_id]["Type"], self._name(logical_id)
        if attribute == "Digest":
            return f"sha256:{'d' * 64}"
        if attribute == "Arn" and kind in ARNS:
            where = f"{self.region}:{ACCOUNT}"
            return f"arn:{self.partition}:{ARNS[kind].format(where=where, name=name)}"
        return name


def matches(patterns, value):
    # IAM knows * and ? alone, so a bracket stands for itself.
    return any(fnmatchcase(value, pattern.replace("[", "[[]")) for pattern in listed(patterns))


def holds(condition, context):
    known = {"ArnLike", "Bool", "StringEquals", "StringEqualsIfExists", "StringLike"}
    assert condition.keys() <= known, f"teach this evaluator {condition}"
    return all(
        matches(allowed, context[key]) if key in context else operator.endswith("IfExists")
        for operator, tests in condition.items()
        for key, allowed in tests.items()
    )
