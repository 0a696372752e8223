"""Makes the errors of `train`, `evaluate`, `calibrate` and `predict` useful to a Python caller."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import ParamSpec, TypeVar, get_args

from decision_client import ConfigurationError, DecisionError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_FLAG = re.compile(r"--[a-z]+(?:-[a-z]+)*")
#: An argument that is annotated with one of these classes must be an instance of it.
_EXAMPLES = {
    "DecisionClient": 'DecisionClient("my-endpoint") or DecisionClient(url=endpoint.url)',
    "Hosting": "Hosting(hourly_price=0.1)",
    "Limits": "Limits(min_accuracy=0.9)",
    "TableOptions": 'TableOptions(text_column="message")',
    "Target": "Target(accuracy=0.9)",
}


def explains_arguments(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Checks the client and the groups of settings, and translates the flags that an error names.

    Messages name flags because the commands print them. The Python spelling goes in a note, which
    a traceback shows and `str(error)` leaves out.
    """
    parameters = inspect.signature(function).parameters
    classes = {
        name: kind
        for name, parameter in parameters.items()
        for kind in get_args(parameter.annotation) or [parameter.annotation]
        if isinstance(kind, type) and kind.__name__ in _EXAMPLES
    }
    spellings = {name: f"{name}=..." for name in parameters}
    for name, kind in classes.items():
        for field in fields(kind) if is_dataclass(kind) else ():
            spelling = f"{name}={kind.__name__}({field.name}=...)"
            spellings[field.name] = spellings[f"{name}_{field.name}"] = spelling
    if "questions" in parameters:
        spellings["question"] = spellings["questions"]

    @wraps(function)
    def explained(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        for name, value in keywords.items():
            if name in spellings and name not in parameters:
                raise ConfigurationError(f"{name} is not an argument; write {spellings[name]}")
            if name in classes and not isinstance(value, parameters[name].annotation):
                kind = classes[name].__name__
                raise ConfigurationError(f"{name} must be a {kind}, such as {_EXAMPLES[kind]}")
        try:
            return function(*arguments, **keywords)
        except DecisionError as error:
            _note_spellings(error, spellings)
            raise

    return explained


def _note_spellings(error: DecisionError, spellings: Mapping[str, str]) -> None:
    for flag in dict.fromkeys(_FLAG.findall(str(error))):
        if spelling := spellings.get(flag.removeprefix("--").replace("-", "_")):
            error.add_note(f"In Python, {flag} is {spelling}")
