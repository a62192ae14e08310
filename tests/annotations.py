"""Annotations as text that can be pinned, and whether one such text allows all that another does."""

import ast
import builtins
import inspect
import re
import sys
from collections import abc
from types import GenericAlias

from pydantic import BaseModel


def annotations(value):
    """Those of a function or a constructor by parameter, with aliases spelled out and modules left off."""
    if inspect.isclass(value) and issubclass(value, BaseModel):
        return {name: spelled(field.annotation) for name, field in value.model_fields.items()}
    is_class = inspect.isclass(value)
    function = inspect.unwrap(
        value.__init__ if is_class else value if inspect.isroutine(value) else value.__call__
    )
    names = Names(vars(sys.modules[value.__module__]) | getattr(function, "__globals__", {}))
    found = {}
    for name, hint in getattr(function, "__annotations__", {}).items():
        if not (is_class and name == "return"):
            found[name] = spelled(eval(hint, {}, names) if isinstance(hint, str) else hint)
    return found


class Names(dict):
    """A module's names. One that it imports only for type checkers stands for itself."""

    def __missing__(self, name):
        return getattr(builtins, name, None) or type(
            name, (), {"__class_getitem__": classmethod(GenericAlias)}
        )


def spelled(hint):
    text = hint.__name__ if isinstance(hint, type) else str(hint)
    text = re.sub(r"ForwardRef\('([^']*)'\)", r"\1", text).replace("NoneType", "None")
    return re.sub(r"\b(\w+\.)+(?=\w)|[~+-](?=[A-Z])", "", text)


def is_within(narrow, wide):
    try:
        return fits(ast.parse(narrow, mode="eval").body, ast.parse(wide, mode="eval").body)
    except SyntaxError:
        return narrow == wide


def fits(narrow, wide):
    return all(any(fits_one(one, other) for other in members(wide)) for one in members(narrow))


def members(node):
    if isinstance(node, ast.BinOp):
        return members(node.left) + members(node.right)
    name, arguments = split(node)
    if name in ("Union", "Optional", "Literal"):
        return [each for argument in arguments for each in members(argument)] + [ast.Constant(None)] * (
            name == "Optional"
        )
    return members(arguments[0]) if name == "Annotated" else [node]


def split(node):
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.value), node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return ast.unparse(node), []


def fits_one(narrow, wide):
    (name, arguments), (other, others) = split(narrow), split(wide)
    if other in ("Any", "object", "...") or (name, other) == ("int", "float"):
        return True
    if isinstance(narrow, ast.Constant) and type(narrow.value).__name__ == other:
        return True
    classes = [getattr(abc, each, getattr(builtins, each, None)) for each in (name, other)]
    is_subclass = all(map(inspect.isclass, classes)) and issubclass(*classes)
    return (name == other or is_subclass) and all(map(fits, arguments, others))
