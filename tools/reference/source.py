"""Reads types and descriptions from the source, whose text is the same in every Python version."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

_PARAM = re.compile(r":param (\w+): (.*?)(?=:param |\Z)", re.DOTALL)


@dataclass(frozen=True)
class Described:
    type: str
    description: str


def _definition(thing: Callable[..., object]) -> ast.ClassDef | ast.FunctionDef:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    assert isinstance(definition, ast.ClassDef | ast.FunctionDef)
    return definition


def summary(thing: Callable[..., object]) -> str:
    """The docstring of a class or a function, up to its `:param` lines."""
    return (ast.get_docstring(_definition(thing)) or "").partition(":param ")[0]


def attributes(kind: type) -> dict[str, Described]:
    """The fields or enum members of one class that have a string under them."""
    found = {}
    for pair in pairwise(_definition(kind).body):
        match pair:
            case ast.AnnAssign(ast.Name(name), annotation), ast.Expr(ast.Constant(str(text))):
                found[name] = Described(ast.unparse(annotation), text)
            case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                found[name] = Described("", text)
    return found


def parameters(function: Callable[..., object], more_docs: str = "") -> dict[str, Described]:
    """A function's typed parameters, with the `:param` lines of its docstring or of `more_docs`."""
    definition = _definition(function)
    assert isinstance(definition, ast.FunctionDef)
    described = dict(_PARAM.findall(more_docs + (function.__doc__ or "")))
    return {
        each.arg: Described(ast.unparse(each.annotation), described.get(each.arg, ""))
        for each in [*definition.args.args, *definition.args.kwonlyargs]
        if each.annotation and each.arg != "cls"
    }
