"""`Untrusted` and `Grounded`, and finding the parts of a value that carry one."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    Required,
    TypeAlias,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from perdure.errors import DefinitionError
from perdure.messages import Attachment, AttachmentData

T = TypeVar("T")


class Mark(Enum):
    UNTRUSTED = "Untrusted"
    GROUNDED = "Grounded"


Untrusted: TypeAlias = Annotated[T, Mark.UNTRUSTED]
"""An outsider may have written this field or result."""

Grounded: TypeAlias = Annotated[T, Mark.GROUNDED]
"""A model must have this argument from the user, the instructions or a trusted field."""


class Leaf(NamedTuple):
    """A scalar in a value, or a key of one of its dicts. An attachment is a leaf with its name."""

    text: str
    is_marked: bool
    is_number: bool = False


def has_mark(hint: Any, mark: Mark) -> bool:
    """Whether the mark is anywhere in a type."""
    seen, waiting = [], [hint]
    while waiting:
        if (each := waiting.pop()) is mark:
            return True
        if each not in seen:
            seen.append(each)
            waiting += [*get_args(each), *_field_hints(each).values(), *_aliased(each)]
    return False


def leaves(value: Any, hint: Any = Any, mark: Mark = Mark.UNTRUSTED) -> Iterator[Leaf]:
    """A mark counts whether it is in the hint or in the class of an object, since the two may disagree."""
    return _leaves(value, [hint] if has_mark(hint, mark) else [], mark, False)


def _leaves(value: Any, hints: Sequence[Any], mark: Mark, is_marked: bool) -> Iterator[Leaf]:
    hints = [] if is_marked else list(_alternatives(hints))
    is_marked = is_marked or any(hint is mark for hint in hints)
    if value is None or isinstance(value, bool):
        return
    if isinstance(value, Attachment | AttachmentData):
        yield Leaf(str(dict(value).get("name") or "attachment"), is_marked or mark is Mark.UNTRUSTED)
    elif (parts := _parts(value, hints, mark)) is not None:
        for part, inner in parts:
            yield from _leaves(part, inner, mark, is_marked)
    else:
        # A scalar where a marked structure was promised may be that structure's text.
        is_marked = is_marked or (type(value) not in hints and any(has_mark(hint, mark) for hint in hints))
        if isinstance(value, int | float | Decimal) and not isinstance(value, Enum):
            yield Leaf(_number(value), is_marked, is_number=True)
        elif text := str(value if type(value) is str else _as_json(value)).strip():
            yield Leaf(text, is_marked)


def _parts(value: Any, hints: list[Any], mark: Mark) -> Iterable[tuple[Any, list[Any]]] | None:
    """What a container holds, each with the hints that may apply to it."""
    if isinstance(value, str | int | float):
        return None
    if isinstance(value, RootModel):
        return [(value.root, [*hints, type(value)])]
    named = [_field_hints(hint) for hint in (*hints, type(value))]
    generic = [args for hint in hints if not _field_hints(hint) and (args := get_args(hint))]

    def of_field(name: Any) -> list[Any]:
        return [each[name] for each in named if name in each] + [args[-1] for args in generic]

    if (record := _fields(value, mark)) is not None:
        return [(part, of_field(name)) for name, part in record.items()]
    if isinstance(value, Mapping):
        keys = (key for key in value if not any(key in each for each in named))
        # A key that a marked class does not declare may be an alias of the marked field.
        unknown = [hint for hint in hints if _field_hints(hint) and has_mark(hint, mark)]
        return [
            *((key, [args[0] for args in generic] + unknown) for key in keys),
            *((part, of_field(key) or unknown) for key, part in value.items()),
        ]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [(part, list(_item_hints(hints, n, len(value)))) for n, part in enumerate(value)]
    return None


def _item_hints(hints: list[Any], index: int, length: int) -> Iterator[Any]:
    for hint in hints:
        args = get_args(hint)
        if get_origin(hint) is tuple and len(args) == length and ... not in args:
            yield args[index]
        else:
            yield from args if args and not _field_hints(hint) else [hint]


def _fields(value: Any, mark: Mark) -> dict[str, Any] | None:
    """A model is not shown a result's excluded fields, but it does write an argument's."""
    if isinstance(value, BaseModel):
        kind = type(value)
        shown = [
            name for name, field in kind.model_fields.items() if mark is Mark.GROUNDED or not field.exclude
        ]
        return {name: getattr(value, name, None) for name in shown} | (value.model_extra or {})
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def _alternatives(hints: Iterable[Any]) -> Iterator[Any]:
    """The members of unions, the types behind aliases, and the metadata of `Annotated`."""
    for hint in hints:
        if get_origin(hint) in (Annotated, Union, UnionType, Required, NotRequired):
            yield from _alternatives(get_args(hint))
        elif behind := _aliased(hint):
            yield from _alternatives(behind)
        else:
            yield hint


def _aliased(hint: Any) -> list[Any]:
    """What a `NewType`, a `type` statement or a `RootModel` stands for."""
    if isinstance(hint, type):
        return [_declared(hint)["root"]] if issubclass(hint, RootModel) else []
    return [getattr(hint, name) for name in ("__supertype__", "__value__") if hasattr(hint, name)]


def _field_hints(hint: Any) -> Mapping[Any, Any]:
    kind = get_origin(hint) or hint
    if not isinstance(kind, type) or not (declared := _declared(kind)):
        return {}
    given = dict(zip(getattr(kind, "__parameters__", ()), get_args(hint), strict=False))

    def filled(field: Any) -> Any:
        if isinstance(field, TypeVar):
            return given.get(field, field)
        free = () if isinstance(field, type) else getattr(field, "__parameters__", ())
        return field[tuple(given.get(each, each) for each in free)] if free else field

    return {name: filled(field) for name, field in declared.items()} if given else declared


@lru_cache(maxsize=1000)
def _declared(kind: type) -> Mapping[Any, Any]:
    if issubclass(kind, BaseModel):
        computed = {name: field.return_type for name, field in kind.model_computed_fields.items()}
        return {name: field.rebuild_annotation() for name, field in kind.model_fields.items()} | computed
    if not (is_dataclass(kind) or is_typeddict(kind) or hasattr(kind, "_fields")):
        return {}
    try:
        return get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    except NameError as error:
        # A class that was defined in a function may name others that cannot be found from here.
        written = {
            n: h for base in kind.__mro__[::-1] for n, h in vars(base).get("__annotations__", {}).items()
        }
        if any(mark.value in str(hint) for hint in written.values() for mark in Mark):
            raise DefinitionError(f"The marks of {kind.__name__} cannot be read: {error}.") from None
        return written


def _as_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def _number(value: int | float | Decimal) -> str:
    """Without an exponent or trailing zeros, so that 10.0 and 10.00 are 10."""
    exact = Decimal(repr(value) if isinstance(value, float) else value)
    if not exact.is_finite() or abs(exact.adjusted()) > 100:
        return str(exact)
    text = format(exact, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text
