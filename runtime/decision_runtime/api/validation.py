"""Checks a body against a model, naming each field that is wrong."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import PydanticCustomError

from decision_core.limits import MAX_ORDERS
from decision_runtime.api.strict_json import Location, field_name
from decision_runtime.errors import InvalidRequest


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)


Model = TypeVar("Model", bound=BaseModel)


class InvalidFields(InvalidRequest):
    def __init__(self, problems: list[tuple[Location, str, str]]) -> None:
        """Each problem is a location, a message and a type."""
        super().__init__("; ".join(f"{field_name(at)}: {message}" for at, message, _ in problems))
        self.problems = problems


def validate(model: type[Model], body: Any, location: Location = ()) -> Model:
    try:
        return model.model_validate(body)
    except ValidationError as error:
        raise InvalidFields(
            [
                (
                    [*location, *found["loc"]],
                    "Input should be an object" if found["type"] == "model_type" else found["msg"],
                    found["type"],
                )
                for found in error.errors(include_input=False, include_url=False)[:5]
            ]
        ) from None


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        raise PydanticCustomError("content_type", "Input should be a string, an object or an array")
    return value


Content = Annotated[Any, AfterValidator(_content)]
Orders = Annotated[int, Field(ge=1, le=MAX_ORDERS)]
