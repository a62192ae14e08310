"""Reading users' functions: their hints, their docstrings, and what to pass them."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from perdure.agents.context import Context
from perdure.errors import DefinitionError

# The part of a docstring that describes parameters, in each style.
_PARAMETERS: dict[Literal["google", "numpy", "sphinx"], re.Pattern[str]] = {
    "google": re.compile(r"(?im)^(args|arguments|params|parameters):.*(\n+[ \t].*)+\n*"),
    "numpy": re.compile(r"(?im)^(args|arguments|params|parameters) *\n-+(\n(?!.+\n-{3,} *$).*)*\n?"),
    "sphinx": re.compile(r"(?m)^:(param|parameter|arg|argument|key|keyword|type) .*(\n+[ \t].*)*\n?"),
}


class Function:
    """A user's function. Perdure supplies `self` and its `Context`; the other parameters are its own."""

    allows_kwargs = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise DefinitionError(f"A function is needed here, not {type(function).__name__}.")
        self.call = function
        # What a partial has bound stays bound: a model neither sees nor overrides it.
        self._plain, bound = (
            (function.func, function.keywords) if isinstance(function, partial) else (function, {})
        )
        self.name: str = getattr(self._plain, "__name__", type(self._plain).__name__)
        self._docstring = inspect.getdoc(self._plain) or ""
        if _is_callable_object(self._plain):
            self._plain = type(self._plain).__call__
            self._docstring = inspect.cleandoc(self._plain.__doc__ or self._docstring)
        try:
            self.hints = get_type_hints(self._plain, localns=_local_names(self._plain), include_extras=True)
        except (NameError, TypeError) as error:
            raise DefinitionError(f"{self.name}: its type hints cannot be read: {error}.") from None
        parameters = {n: p for n, p in inspect.signature(function).parameters.items() if n not in bound}
        self.has_kwargs = False
        for parameter in list(parameters.values()):
            if parameter.kind is parameter.VAR_KEYWORD and self.allows_kwargs:
                self.has_kwargs = True
                del parameters[parameter.name]
            elif parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise DefinitionError(f"{self.name}: parameter {parameter} cannot be passed by name.")
        self.is_async = inspect.iscoroutinefunction(self._plain)
        self.is_method = "self" in parameters
        self.contexts = [name for name in parameters if self._is_context(name)]
        self.parameters = {n: p for n, p in parameters.items() if n != "self" and n not in self.contexts}

    def _is_context(self, name: str) -> bool:
        hint = self.hints.get(name, Context if name == "ctx" else None)
        kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        return [get_origin(kind) or kind for kind in kinds if kind is not type(None)] == [Context]

    def hint(self, name: str) -> Any:
        if name not in self.hints:
            what = "its result" if name == "return" else f"parameter {name}"
            raise DefinitionError(f"{self.name}: {what} needs a type hint.")
        return self.hints[name]

    def only_parameter(self) -> str:
        if len(self.parameters) != 1:
            raise DefinitionError(f"{self.name} must take one input, not {len(self.parameters)}.")
        return next(iter(self.parameters))

    def must_bind(self, names: Collection[str], role: str) -> None:
        for name, parameter in self.parameters.items():
            if name not in names and parameter.default is parameter.empty:
                known = ", ".join(["ctx", *names])
                raise DefinitionError(f"{role} takes {name}, but can only take: {known}.")

    def __call__(self, ctx: Context, values: Mapping[str, Any], instance: object = None) -> Any:
        """Call it with those of `values` that it names."""
        own = {name: values[name] for name in self.parameters if name in values}
        owner = {"self": instance} if self.is_method else {}
        return self.call(**owner, **dict.fromkeys(self.contexts, ctx), **own)

    def documentation(self) -> tuple[str, dict[str, str]]:
        """Its docstring without the parameters, and the description of each parameter."""
        import griffe

        for style, section in _PARAMETERS.items():
            described = {
                parameter.name: parameter.description
                for part in griffe.parse(griffe.Docstring(self._docstring), style, warnings=False)
                if isinstance(part, griffe.DocstringSectionParameters)
                for parameter in part.value
            }
            if described:
                return section.sub("", self._docstring).strip(), described
        return self._docstring, {}


class ContextFunction(Function):
    """A function of the context alone, under whatever name. It may be async."""

    def __init__(self, function: Callable[..., Any], role: str, arguments: Collection[str] = ()) -> None:
        """`arguments` are names that its author may have expected to be a call's arguments."""
        if not callable(function):
            raise DefinitionError(f"{role} must be a function of ctx, not {type(function).__name__}.")
        super().__init__(function)
        first = next(iter(self.parameters), None)
        if first and not self.contexts and first not in (*arguments, *self.hints):
            self.contexts = [first]
            del self.parameters[first]
        self.must_bind((), role)


class SchemaFunction(Function):
    """The function of a tool that has its own schema. It takes arguments by name, or as one dict."""

    allows_kwargs = True

    def __init__(self, function: Callable[..., Any], names: Collection[str], owner: str) -> None:
        super().__init__(function)
        self._takes_dict = "arguments" in self.parameters
        self._bound = function.keywords if isinstance(function, partial) else {}
        self.must_bind(["arguments", *names], f"The function of {owner}")
        takes_all = self._takes_dict or self.has_kwargs
        if lost := [name for name in names if name not in self.parameters and not takes_all]:
            raise DefinitionError(
                f"The function of {owner} does not take {lost[0]}. Add that, `**kwargs` or `arguments`."
            )

    def __call__(self, ctx: Context, values: Mapping[str, Any], instance: object = None) -> Any:
        given = values["arguments"]
        own = {name: None for name, each in self.parameters.items() if each.default is each.empty}
        own |= {
            name: value
            for name, value in given.items()
            if name in self.parameters or (self.has_kwargs and name not in self._bound)
        }
        whole = {"arguments": given} if self._takes_dict else {}
        return self.call(**own | whole | dict.fromkeys(self.contexts, ctx))

    def documentation(self) -> tuple[str, dict[str, str]]:
        return "", {}


def _is_callable_object(function: object) -> bool:
    return inspect.isfunction(type(function).__call__) and not (
        inspect.isclass(function) or hasattr(function, "__wrapped__")
    )


def _local_names(function: Callable[..., Any]) -> dict[str, Any]:
    """The variables of the functions that are defining this one, which a hint in quotes may name."""
    names: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame and "<locals>" in (qualified := getattr(function, "__qualname__", "")):
        if qualified.startswith(f"{frame.f_code.co_qualname}."):
            names = dict(frame.f_locals) | names
        frame = frame.f_back
    return names
