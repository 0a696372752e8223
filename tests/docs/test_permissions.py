"""Finds the AWS calls of the `decisions` command in its source, and checks each of them.

This checks the names of a call's parameters. The stand-ins check the values, as the commands run.
"""

import ast
import re
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import botocore.session
import pytest
from botocore import xform_name

from tests.client.manual import ROOT

PACKAGES = ("cli/decision_cli", "lab/decision_lab", "client/decision_client")
# Methods of regular expressions, paginators and our relay, which SageMaker has too.
HOMONYMS = {"search", "list_models"}
SERVICES = {"sagemaker-runtime": "sagemaker", "service-quotas": "servicequotas"}
_UPLOAD = ["s3:PutObject", "s3:AbortMultipartUpload"]
#: boto3's managed transfers.
TRANSFERS = {
    **dict.fromkeys(("upload_file", "upload_fileobj"), _UPLOAD),
    "download_file": ["s3:GetObject"],
    "download_fileobj": ["s3:GetObject"],
    "copy": ["s3:GetObject", *_UPLOAD],
}
#: Operations that IAM knows by another name.
ACTIONS = {
    "s3:HeadObject": ["s3:GetObject"],
    "s3:HeadBucket": ["s3:ListBucket"],
    "s3:ListObjectsV2": ["s3:ListBucket"],
    "sagemaker:InvokeEndpointWithResponseStream": ["sagemaker:InvokeEndpoint"],
    "sts:GetCallerIdentity": [],
}
#: What AWS asks for beside an operation's own action.
IMPLIED = {"cloudformation:ListStacks", "iam:PassRole", "sagemaker:AddTags"}
#: The commands whose own rows must cover a folder's calls. Any row will do for shared code.
COMMANDS = {
    "batch": ["batch"],
    "captures": ["captures"],
    "doctor": ["doctor"],
    "jobs": ["batch", "train --on"],
    "operating": ["status", "logs"],
    "plan": ["plan"],
}


class Use(NamedTuple):
    place: str
    method: str
    call: ast.Call | None
    """None if the parameters are given elsewhere."""


@cache
def sources():
    files = (file for package in PACKAGES for file in sorted((ROOT / package).rglob("*.py")))
    return {str(file.relative_to(ROOT)): ast.parse(file.read_bytes()) for file in files}


def calls_in(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def name_of(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def texts(call):
    return [each.value for each in call.args if isinstance(each, ast.Constant)]


@cache
def operations():
    """Each method's actions and models, in the services that the code makes a client for."""
    session, found = botocore.session.get_session(), {}
    named = {
        text
        for tree in sources().values()
        for call in calls_in(tree)
        if name_of(call).endswith("client")
        for text in texts(call)
    }
    for service in named & set(session.get_available_services()):
        model = session.get_service_model(service)
        for name in model.operation_names:
            action = f"{SERVICES.get(service, service)}:{name}"
            found.setdefault(xform_name(name), {})[action] = model.operation_model(name)
    return found


def uses_in(place, tree):
    """An operation that is called, handed on, or named to a paginator or to getattr."""
    called = {call.func: call for call in calls_in(tree)}
    pages = {call.func.value: call for call in calls_in(tree) if name_of(call) == "paginate"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr not in HOMONYMS:
            is_transfer = node.attr in TRANSFERS and "s3" in ast.unparse(node.value).lower()
            if is_transfer or node.attr in operations():
                yield Use(place, node.attr, None if is_transfer else called.get(node))
        elif isinstance(node, ast.Call):
            named = set(filter(operations().__contains__, texts(node)))
            yield from (Use(place, method, pages.get(node)) for method in named)
            if name_of(node) == "get_paginator":
                assert named, f"{place} pages through {ast.unparse(node)}, which is not known"
            elif name_of(node) == "getattr" and ast.unparse(node.args[1]).endswith("_job'"):
                verbs = [texts(call)[0] for call in calls_in(tree) if name_of(call) == "_call"]
                kinds = ("training", "transform")
                yield from (Use(place, f"{v}_{kind}_job", None) for v in verbs for kind in kinds)


def faults(call, model):
    """Why botocore would refuse these parameters. Those behind ** cannot be seen."""
    names = {keyword.arg for keyword in call.keywords} - {"PaginationConfig"}
    missing = set() if None in names else set(model.input_shape.required_members) - names
    return sorted(names - {None} - set(model.input_shape.members) | missing)


def needed_by(use):
    """The actions that a call needs. Its parameters tell the services with such a method apart."""
    if use.method in TRANSFERS:
        return TRANSFERS[use.method]
    found = {a: use.call and faults(use.call, m) for a, m in operations()[use.method].items()}
    valid = [action for action, wrong in found.items() if not wrong]
    assert len(valid) == 1, f"{use.place}: {use.method} has these wrong parameters: {found}"
    return ACTIONS.get(valid[0], valid)


@cache
def needs():
    uses = (use for place, tree in sources().items() for use in uses_in(place, tree))
    return sorted({(use.place, action) for use in uses for action in needed_by(use)})


@cache
def listed():
    """The patterns of each row. A name without a service has that of the one before it."""
    page = (ROOT / "docs/security.md").read_text(encoding="utf-8")
    section, rows = page.partition("\n## Commands\n")[2].partition("\n## ")[0], {}
    for command, cell in re.findall(r"^\| (.+?) \| (.+) \|$", section, re.M):
        rows[command], service = set(), ""
        if same := re.match(r"Those of (`\w+`)", cell):
            rows[command] |= rows[same[1]]
        for prefix, name in re.findall(r"`(\w+:)?([A-Z*][\w*]+)`", cell):
            service = prefix or service
            rows[command].add(service + name)
    return rows


def is_listed(place, action):
    commands = COMMANDS.get(place.split("/")[2], ())
    rows = [row for row in listed() if not commands or any(f"`{c}`" in row for c in commands)]
    return any(fnmatchcase(action, pattern) for row in rows for pattern in listed()[row])


def test_every_call_is_valid_and_on_the_permissions_page():
    assert [need for need in needs() if not is_listed(*need)] == []


def test_the_page_asks_for_nothing_that_is_not_called():
    needed = {action for _, action in needs()} | IMPLIED
    patterns = set().union(*listed().values())
    assert [p for p in patterns if not any(fnmatchcase(action, p) for action in needed)] == []


def test_status_logs_plan_and_doctor_only_read():
    folders = ("operating", "plan", "doctor")
    actions = {action for place, action in needs() if place.split("/")[2] in folders}
    assert {a for a in actions if not re.search(":(Describe|Filter|Get|List)", a)} == set()


def found_in(code):
    return [action for use in uses_in("new.py", ast.parse(code)) for action in needed_by(use)]


def test_a_new_call_is_found_however_it_is_written():
    assert found_in("x.delete_endpoint(EndpointName=name)") == ["sagemaker:DeleteEndpoint"]
    assert found_in("retry(x.delete_stack)") == ["cloudformation:DeleteStack"]
    assert found_in("x.get_paginator('list_exports')") == ["cloudformation:ListExports"]
    assert not is_listed("cli/decision_cli/new.py", "sagemaker:DeleteEndpoint")
    assert not is_listed("cli/decision_cli/operating/new.py", "s3:PutObject")


@pytest.mark.parametrize(
    "code",
    [
        "x.describe_endpoint(Name=name)",
        "x.describe_model()",
        "x.get_paginator('list_endpoints').paginate(Limit=1)",
        "x.get_paginator('list_endpoint')",
    ],
)
def test_a_call_that_botocore_would_refuse_is_found(code):
    with pytest.raises(AssertionError, match=r"new\.py"):
        found_in(code)
