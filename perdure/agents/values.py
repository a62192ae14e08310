"""Storing a typed value, getting the same value back, and showing it as plain JSON.

A value is stored as its JSON if that reads back exactly. Otherwise it is stored as an `Envelope`, under the
one key `$perdure`. So read stored data only with `ValueType.load` or `shown`.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, NotRequired, TypedDict, TypeVar, cast

from pydantic import JsonValue, PydanticUserError, Secret, SecretBytes, SecretStr, TypeAdapter

from perdure.agents import value_patches
from perdure.agents.value_patches import MISSING, Classes, Patch
from perdure.errors import DefinitionError
from perdure.redaction import hide_in

T = TypeVar("T")

MARK = "$perdure"


class Envelope(TypedDict):
    json: Any
    patch: NotRequired[Patch]
    shown: NotRequired[Any]  # where that is not `json`, as with computed fields


def wrap(envelope: Envelope) -> JsonValue:
    """The stored form. Data that only looks like an envelope gets one too, so that it stays data."""
    data = envelope["json"]
    kept: dict[str, Any] = {"json": data}
    if envelope.get("patch"):
        kept["patch"] = envelope["patch"]
    if envelope.get("shown", data) != data:
        kept["shown"] = envelope["shown"]
    is_lookalike = isinstance(data, dict) and any(map(_is_wrapped, [data, *data.values()]))
    return {MARK: kept} if len(kept) > 1 or is_lookalike else cast(JsonValue, data)


def unwrap(stored: Any) -> Envelope:
    return cast(Envelope, stored[MARK]) if _is_wrapped(stored) else {"json": stored}


def _is_wrapped(stored: object) -> bool:
    return isinstance(stored, dict) and stored.keys() == {MARK}


def shown(stored: Any) -> Any:
    """A stored value, or a call's stored arguments, as the plain JSON that a model or a person sees."""

    def one(stored: Any) -> Any:
        envelope = unwrap(stored)
        return envelope.get("shown", envelope["json"])

    is_plain_dict = isinstance(stored, dict) and not _is_wrapped(stored)
    return {name: one(item) for name, item in stored.items()} if is_plain_dict else one(stored)


def with_secrets_hidden(stored: JsonValue) -> JsonValue:
    """The same stored value, but shown without secrets, even by a process that does not know them."""
    visible = shown(stored)
    hidden = hide_in(visible)
    return stored if hidden == visible else wrap({**unwrap(stored), "shown": hidden})


def shown_text(stored: Any) -> str:
    data = shown(stored)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


class ValueType(Generic[T]):
    """A type whose values can be stored."""

    def __init__(self, annotation: Any, owner: str, *, may_hold: Any = None) -> None:
        """The classes in the type `may_hold` keep their type where `annotation` says only `Any`."""
        self.annotation = annotation
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        except PydanticUserError:
            raise DefinitionError(
                f"{owner}: {self} cannot be stored as JSON. Use a pydantic model, a dataclass or plain data."
            ) from None
        self._classes = Classes(self.adapter, *([TypeAdapter(may_hold)] if may_hold else []))

    def __str__(self) -> str:
        plain = isinstance(self.annotation, type)
        return self.annotation.__name__ if plain else re.sub(r"\w+\.", "", str(self.annotation))

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def validate(self, value: object) -> T:
        """A value from a user or their code, as this type. Raises `ValidationError`."""
        # Not validate_json, which refuses lone surrogates.
        return cast(T, self.adapter.validate_python(value, strict=False, by_name=True))

    def check(self, value: object) -> JsonValue:
        """Validate a value, and give its stored form."""
        return self.store(self.validate(value))

    def store(self, valid: T) -> JsonValue:
        """The stored form of a valid value. Raises `DefinitionError` if storing would change it."""
        return wrap(self._pack_plain(valid) or self.pack_exactly(valid))

    def dump(self, value: T) -> JsonValue:
        """The stored form of a value that must be kept even if it is not of this type, as a tool's result."""
        return wrap(self._pack_plain(value) or self._pack(value, must_be_exact=False)[0])

    def load(self, stored: object) -> T:
        """A stored value, validated as today's type. Raises `ValidationError`."""
        return self.unpack(unwrap(stored))

    def unpack(self, envelope: Envelope) -> T:
        patch = envelope.get("patch", {})
        value = self.validate(value_patches.apply(patch, envelope["json"], self._classes))
        return cast(T, value_patches.mark_unset(patch, value))

    def pack_exactly(self, value: T) -> Envelope:
        if any(isinstance(part, Secret | SecretStr | SecretBytes) for part in value_patches.walk(value)):
            raise DefinitionError(
                f"{self} holds a secret, which is never stored. Look it up where it is used."
            )
        envelope, loaded = self._pack(value, must_be_exact=True)
        if loaded is MISSING:
            loaded = self.unpack(envelope)  # which raises the cause
        if _is_changed(value, loaded, lambda: self._serialize(loaded) == envelope["json"]):
            raise DefinitionError(
                f"{self} changes each time that it is validated, so it cannot be stored and read back. "
                "Make its validators leave a valid value as it is."
            )
        return envelope

    def _pack_plain(self, value: T) -> Envelope | None:
        """Plain data that reads back as it is. This spares a large value the search for a patch."""
        with suppress(Exception):
            json.dumps(value, allow_nan=False)  # before anything could use up an iterator in it
            data = self.adapter.dump_python(value, mode="json", warnings=False)
            if repr(value) == repr(data) == repr(self.validate(data)):
                return {"json": data}
        return None

    def _pack(self, value: T, *, must_be_exact: bool) -> tuple[Envelope, Any]:
        """Its envelope, and what that reads back as, if it does."""
        data = self._serialize(value)
        envelope: Envelope = {"json": data}
        if not any(
            isinstance(part, Iterator) for part in value_patches.walk(value)
        ):  # which can be read only once
            with suppress(ValueError):  # a computed field that fails must not lose a write's result
                envelope["shown"] = self._serialize(value, round_trip=False)
        loaded = MISSING
        # Validators are users' code, and may raise anything.
        with suppress(Exception):
            loaded = self.unpack(envelope)
        try:
            if patch := value_patches.diff(value, data, loaded, self._classes):
                patched: Envelope = {**envelope, "patch": patch}
                return patched, self.unpack(patched)
        except Exception as error:
            if must_be_exact and loaded is not MISSING and loaded != value:
                raise DefinitionError(
                    f"{self} cannot be stored and read back as it is ({type(error).__name__}). "
                    "Make its validators accept a value that is already valid."
                ) from error
        return envelope, loaded

    def _serialize(self, value: T, *, round_trip: bool = True) -> Any:
        def dump(mode: Any) -> Any:
            return self.adapter.dump_python(
                value, mode=mode, round_trip=round_trip, warnings=False, polymorphic_serialization=True
            )

        data = dump("json")
        return (
            _spell_floats(data, dump("python"))
            if any(map(_is_non_finite, value_patches.walk(value)))
            else data
        )


def _is_non_finite(value: object) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _spell_floats(data: Any, python: Any) -> Any:
    """JSON has no infinity or NaN, and pydantic writes null for some. Write them as strings."""
    if _is_non_finite(python) and (data is None or _is_non_finite(data)):
        return json.dumps(python)
    if isinstance(data, dict | list) and len(data) == len(inside := value_patches.children(python)):
        items = list(map(_spell_floats, value_patches.children(data), inside))
        return dict(zip(data, items, strict=True)) if isinstance(data, dict) else items
    return data


def _is_changed(before: Any, after: Any, has_same_json: Callable[[], bool]) -> bool:
    """`==` is not enough to go by: NaN equals nothing, and a model under `Any` comes back as a dict."""
    pairs = [(before, after)]
    while pairs:
        one, other = pairs.pop()
        if (
            value_patches.is_record(one)
            and value_patches.is_record(other)
            and not isinstance(one, type(other))
        ):
            raise DefinitionError(
                f"A {type(one).__name__} would be read back as a {type(other).__name__}. "
                "Tell them apart with a Literal field."
            )
        if not isinstance(one, set | frozenset):
            pairs += zip(value_patches.children(one), value_patches.children(other), strict=False)
    return not has_same_json() and bool(before != after)
