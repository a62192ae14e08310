"""Checks the options of a declaration, so that a mistake shows where it is made and not in a run."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar, cast

from perdure.errors import DefinitionError

F = TypeVar("F", bound=Callable[..., Any])


class UnknownOption(DefinitionError, TypeError):
    """A `TypeError` too, which is what Python raises for an unknown keyword."""


def known_options(function: F) -> F:
    """Make an unknown keyword a `DefinitionError` that names the nearest option."""
    known = inspect.signature(function).parameters.keys()
    owner = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def checked(*args: Any, **options: Any) -> Any:
        if unknown := sorted(options.keys() - known):
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(unknown[0], known, 1))
            raise UnknownOption(f"{owner} has no option {', '.join(unknown)}.{hint}")
        return function(*args, **options)

    return cast(F, checked)


def check_kinds(owner: str, **options: tuple[object, type]) -> None:
    """Each option is a value and the class that it must have, unless it is None."""
    for option, (value, kind) in options.items():
        if value is not None and not isinstance(value, kind):
            article = "an" if kind.__name__[0] in "aeiouAEIOU" else "a"
            raise DefinitionError(
                f"{owner}: {option}= takes {article} {kind.__name__}, not {type(value).__name__}."
            )
