"""The `input` and the `instructions` of OpenAI's Decisions format, as the value a model reads."""

from typing import Any, Literal

from decision_core.questions import as_text
from decision_runtime.api.images import Images
from decision_runtime.api.strict_json import Location
from decision_runtime.api.validation import Content, InvalidFields, Strict, validate


class AnyPart(Strict):
    type: Literal["input_text", "input_image", "input_json", "output_text", "refusal"]


class TextPart(Strict):
    text: str


class RefusalPart(Strict):
    refusal: str


class ImagePart(Strict):
    image_url: str


class JsonPart(Strict):
    data: Content


class AnyItem(Strict):
    type: Literal[
        "message",
        "function_call",
        "function_call_output",
        "custom_tool_call",
        "custom_tool_call_output",
    ] = "message"


class Message(Strict):
    role: Literal["user", "assistant", "system", "developer"]
    content: Any


class FunctionCall(Strict):
    call_id: str
    name: str
    arguments: str


class CustomCall(Strict):
    call_id: str
    name: str
    input: str


class CallOutput(Strict):
    call_id: str
    output: Any


def read_input(value: Any, images: Images) -> Any:
    """A lone message of the user is its content, so that it equals the same text sent bare."""
    if isinstance(value, str):
        return value
    _require_list(value, ["input"], "messages")
    items = [_item(raw, ["input", index], images) for index, raw in enumerate(value)]
    return items[0]["content"] if len(items) == 1 and items[0].get("role") == "user" else items


def read_content(value: Any, location: Location, images: Images) -> Any:
    """A lone JSON part stays an object, whose fields a trained model can read."""
    if isinstance(value, str):
        return value
    _require_list(value, location, "parts")
    parts = [_part(raw, [*location, index], images) for index, raw in enumerate(value)]
    return parts[0] if len(parts) == 1 else "\n\n".join(map(as_text, parts))


def _require_list(value: Any, location: Location, of: str) -> None:
    if not isinstance(value, list):
        problem = f"Input should be a string or a list of {of}"
        raise InvalidFields([(location, problem, "content_type")])


def _item(raw: Any, location: Location, images: Images) -> dict[str, Any]:
    """Without the ids and statuses, which say nothing about the case."""
    kind = validate(AnyItem, raw, location).type
    if kind == "message":
        message = validate(Message, raw, location)
        content = read_content(message.content, [*location, "content"], images)
        return {"role": message.role, "content": content}
    if kind.endswith("_output"):
        result = validate(CallOutput, raw, location)
        output = read_content(result.output, [*location, "output"], images)
        return {"type": kind, "call_id": result.call_id, "output": output}
    model: type[Strict] = FunctionCall if kind == "function_call" else CustomCall
    return {"type": kind} | validate(model, raw, location).model_dump()


def _part(raw: Any, location: Location, images: Images) -> Any:
    match validate(AnyPart, raw, location).type:
        case "input_image":
            return images.take_url(validate(ImagePart, raw, location).image_url, location)
        case "input_json":
            return validate(JsonPart, raw, location).data
        case "refusal":
            return validate(RefusalPart, raw, location).refusal
        case _:
            return validate(TextPart, raw, location).text
