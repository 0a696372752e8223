"""The emulator's entry point: ministack, handing what it lacks to stand-ins in the test process.

This runs in the emulator's environment and replaces private parts of the pinned ministack.
"""

import json
import os
import threading
import urllib.request
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from ministack.app import main
from ministack.services import cloudwatch, cloudwatch_logs, codebuild, ecr, iam, lambda_svc, s3, ssm
from ministack.services.cloudformation import provisioners, stacks

STAND_INS = os.environ["STAND_IN_URL"]
TYPES = os.environ["STAND_IN_TYPES"].split()


def ask(action: str, **arguments: Any) -> Any:
    request = urllib.request.Request(f"{STAND_INS}/{action}", json.dumps(arguments).encode())
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        answer = json.load(response)
    if "error" in answer:
        raise ValueError(answer["error"])
    return answer["result"]


def create(kind: str, logical_id: str, props: dict, _stack: str) -> tuple:
    return tuple(ask("create", kind=kind, logical_id=logical_id, props=props))


def update(kind: str, physical_id: str, _old: dict, props: dict, _stack: str, logical_id: str):
    return tuple(
        ask("update", kind=kind, logical_id=logical_id, physical_id=physical_id, props=props)
    )


def delete(kind: str, physical_id: str, _props: dict) -> None:
    """ministack's clean-up deletes all that was replaced before all that was removed, and tries
    once. CloudFormation's tries again, so what had to wait for another deletion goes after it.
    """
    try:
        ask("delete", kind=kind, physical_id=physical_id)
    except ValueError:
        refused.append((kind, physical_id))
        raise
    for earlier in list(refused):
        with suppress(ValueError):
            ask("delete", kind=earlier[0], physical_id=earlier[1])
            refused.remove(earlier)


def start_build(request: dict) -> tuple:
    """ministack's StartBuild drops the request's overrides, so they are passed on here."""
    project = codebuild._projects.get(request["projectName"])
    if project is None:
        return codebuild.error_response_json("ResourceNotFoundException", "No such project", 400)
    return codebuild.json_response(ask("start_build", project=project, request=request))


def create_project(logical_id: str, props: dict, stack: str) -> tuple:
    """ministack drops a project's LogsConfig."""
    name, attributes = provisioners._codebuild_project_create(logical_id, props, stack)
    codebuild._projects[name]["logsConfig"] = props["LogsConfig"]
    return name, attributes


def forward(action: str, request: dict) -> tuple:
    return codebuild.json_response(ask(action, request=request))


def delete_bucket(name: str, props: dict) -> None:
    """ministack would drop a bucket with objects in it, which S3 refuses."""
    if s3._buckets.get(name, {}).get("objects"):
        raise ValueError(f"The bucket you tried to delete is not empty: {name}")
    provisioners._s3_delete(name, props)


def create_log_group(logical_id: str, props: dict, stack: str) -> tuple:
    """ministack would replace a group that exists, which CloudFormation refuses."""
    if (name := props.get("LogGroupName")) in cloudwatch_logs._log_groups:
        raise ValueError(f"Resource of type 'AWS::Logs::LogGroup' {name} already exists")
    return provisioners._cwlogs_create(logical_id, props, stack)


def put_parameter(request: dict) -> tuple:
    """ministack would move a parameter back to the standard tier, which Parameter Store refuses."""
    stored = ssm._lookup_parameter(request["Name"])[1] or {}
    if (stored.get("Tier"), request.get("Tier")) == ("Advanced", "Standard"):
        return ssm.error_response_json(
            "ValidationException", "An advanced parameter cannot be downgraded.", 400
        )
    return store_parameter(request)


def put_alarm(parameters: dict, request: dict, *formats: Any, **named: Any) -> tuple:
    """ministack drops an alarm's metric math, which DescribeAlarms returns."""
    reply = store_alarm(parameters, request, *formats, **named)
    if "Metrics" in request and reply[0] == 200:
        cloudwatch._alarms[request["AlarmName"]]["Metrics"] = request["Metrics"]
    return reply


def download_url(request: dict) -> tuple:
    """ministack's would lead to the real ECR."""
    url = f"{STAND_INS}/blobs/{request['repositoryName']}@{request['layerDigest']}"
    return ecr.json_response({"downloadUrl": url, "layerDigest": request["layerDigest"]})


async def call_logs(method: str, path: str, headers: dict, body: bytes, query: dict) -> tuple:
    """ministack cannot give a log group a key, or take it away."""
    if not headers.get("x-amz-target", "").endswith("ssociateKmsKey"):
        return await handle_logs(method, path, headers, body, query)
    request = json.loads(body)
    cloudwatch_logs._log_groups[request["logGroupName"]]["kmsKeyId"] = request.get("kmsKeyId")
    return cloudwatch_logs.json_response({})


def delete_log_group(name: str, props: dict) -> None:
    """Not while a function's last line is being written, which would bring the group back."""
    with changing_logs:
        provisioners._cwlogs_delete(name, props)


def write_lambda_logs(function: dict, *arguments: Any, **options: Any) -> None:
    """ministack would create a missing log group, which Lambda does only if its role may."""
    config = function.get("config") or function
    group = config.get("LoggingConfig", {}).get("LogGroup")
    if group and may_create(config["Role"].rsplit("/", 1)[1], group):
        group_creators.add(config["Role"])  # remembered, as a late line may follow the role's end
    with changing_logs:
        if not group or group in cloudwatch_logs._log_groups or config["Role"] in group_creators:
            emit_lambda_logs(function, *arguments, **options)


def may_create(role_name: str, group: str) -> bool:
    role = iam._roles.get(role_name, {})
    return bool(role.get("AttachedPolicies")) or any(
        fnmatchcase(cloudwatch_logs._make_group_arn(group), resource)
        for policy in role.get("InlinePolicies", {}).values()
        for statement in json.loads(policy)["Statement"]
        if "logs:CreateLogGroup" in statement["Action"]
        for resource in as_list(statement["Resource"])
    )


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


refused: list[tuple[str, str]] = []
group_creators: set[str] = set()
changing_logs = threading.RLock()
emit_lambda_logs, lambda_svc._emit_lambda_logs = lambda_svc._emit_lambda_logs, write_lambda_logs
handle_logs, cloudwatch_logs.handle_request = cloudwatch_logs.handle_request, call_logs
store_parameter, ssm._put_parameter = ssm._put_parameter, put_parameter
store_alarm, cloudwatch._put_metric_alarm = cloudwatch._put_metric_alarm, put_alarm
ecr._get_download_url_for_layer = download_url
for kind in TYPES:
    provisioners._RESOURCE_HANDLERS[kind] = {
        "create": partial(create, kind),
        "update": partial(update, kind),
        "update_with_logical_id": True,
        "delete": partial(delete, kind),
    }
provisioners._RESOURCE_HANDLERS["AWS::S3::Bucket"]["delete"] = delete_bucket
provisioners._RESOURCE_HANDLERS["AWS::Logs::LogGroup"]["create"] = create_log_group
provisioners._RESOURCE_HANDLERS["AWS::Logs::LogGroup"]["delete"] = delete_log_group
provisioners._RESOURCE_HANDLERS["AWS::CodeBuild::Project"]["create"] = create_project
# The stand-ins call the emulator back, so they must not block its event loop.
blocks = stacks._runs_on_worker_thread
stacks._runs_on_worker_thread = lambda kind: kind in TYPES or blocks(kind)
codebuild._start_build = start_build
codebuild._batch_get_builds = partial(forward, "batch_get_builds")
codebuild._list_builds_for_project = partial(forward, "list_builds_for_project")
main()
