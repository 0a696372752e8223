"""Restates a captured request of OpenAI's Decisions format in System One, as the runtime does.

Unlike the runtime's reader, it leaves images in place and validates nothing: the endpoint did that.
"""

from collections.abc import Mapping
from typing import Any

from decision_client.replies import openai_option_names
from decision_core.questions import as_text

_PART_FIELDS = {"input_json": "data", "input_image": "image_url", "refusal": "refusal"}
_CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}


def state_of(given: Any) -> Any:
    if isinstance(given, str):
        return given
    items = [_item(item) for item in given]
    return items[0]["content"] if len(items) == 1 and items[0].get("role") == "user" else items


def question_of(given: Mapping[str, Any]) -> dict[str, Any]:
    instructions = _content(given["instructions"])
    if given["type"] == "predicate":
        return {"type": "noul", "instructions": instructions}
    criteria: Any
    if given["type"] == "score":
        levels = ((each["label"], each.get("description")) for each in given["levels"])
        criteria = [": ".join(filter(None, level)) for level in levels]
    else:
        names = openai_option_names([each["value"] for each in given["choices"]])
        criteria = {n: c.get("description") for n, c in zip(names, given["choices"], strict=True)}
    return {"type": given["type"], "instructions": instructions, "criteria": criteria}


def _item(item: Mapping[str, Any]) -> dict[str, Any]:
    if (kind := item.get("type", "message")) == "message":
        return {"role": item["role"], "content": _content(item["content"])}
    call = {"type": kind, "call_id": item["call_id"]}
    if field := _CALL_FIELDS.get(kind):
        return call | {"name": item["name"], field: item[field]}
    return call | {"output": _content(item["output"])}


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return content
    parts = [part[_PART_FIELDS.get(part["type"], "text")] for part in content]
    return parts[0] if len(parts) == 1 else "\n\n".join(map(as_text, parts))
