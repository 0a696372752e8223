"""Custom::StagedModel: completes when the staging build has."""

import hashlib

from .builds import BuildRunner
from .request import Attributes, Request


def stage(request: Request) -> Attributes | None:
    # If only the project differs, the files are staged already, and their source may be gone.
    old, new = request.old_properties, request.properties
    is_staged = old is not None and {**old, "ProjectName": ""} == {**new, "ProjectName": ""}
    return (
        {"ContentKey": _content_key(request)} if is_staged or _builds(request).advance() else None
    )


def stop(request: Request) -> bool:
    # The files stay: another stack may be serving them from a shared bucket.
    return _builds(request).stop()


def _content_key(request: Request) -> str:
    """Adds the values of any parameters that choose the files, which synthesis could not see."""
    key = request.properties["ContentKey"]
    chosen = request.properties.get("ChosenAtDeploy")
    return key if chosen is None else f"{key}-{hashlib.sha256(chosen.encode()).hexdigest()[:16]}"


def _builds(request: Request) -> BuildRunner:
    job, key = request.properties["Job"], request.properties["ContentKey"]
    job = job.replace(f"/{key}/", f"/{_content_key(request)}/")
    return BuildRunner(request, job, "Staging the model")
