"""What JSON loses of a typed value, and how to put it back.

JSON does not say which fields were set, or which member of a union a value is, and pydantic leaves out
excluded fields. A patch holds only such differences, so most values need none.
"""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Any, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import (
    AnyUrl,
    BaseModel,
    ConfigDict,
    HttpUrl,
    PydanticUserError,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import PydanticCustomError, to_jsonable_python

from perdure.messages import Attachment

MISSING: Any = object()

_SCALARS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        float,
        bytes,
        Decimal,
        date,
        datetime,
        time,
        timedelta,
        UUID,
        Path,
        IPv4Address,
        IPv6Address,
        AnyUrl,
        HttpUrl,
    )
}
_JSON_SCALARS = {type(None), str, int, bool}
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class Patch(TypedDict, total=False):
    """How one part of a value differs from what validating its JSON gives. This is a stored format."""

    json: Any  # in place of the part's JSON
    type: str  # the scalar or collection to make of it
    zone: str  # a datetime's named time zone
    cls: str  # the model, dataclass or enum to make of it
    strict: bool  # without that class, it would be taken for an unrelated one
    parts: dict[str, "Patch"]  # by field, key or index
    keys: dict[str, "Patch"]  # of a dict
    unset: list[str]


class Classes:
    """The classes that a patch may name: those in a type's own schema, and their loaded subclasses."""

    def __init__(self, *adapters: TypeAdapter[Any]) -> None:
        self._adapters = adapters

    @cached_property
    def _declared(self) -> set[type]:
        found: set[type] = {Attachment}
        for adapter in self._adapters:
            adapter.rebuild()
            schemas = (part for part in walk(adapter.core_schema) if isinstance(part, dict))
            found |= {cls for schema in schemas if isinstance(cls := schema.get("cls"), type)}
        return found

    def name(self, value: object) -> str | None:
        return _name(type(value)) if isinstance(value, tuple(self._declared)) else None

    def find(self, name: str) -> type | None:
        known = list(self._declared)
        for cls in known:
            if _name(cls) == name:
                return cls
            known += cls.__subclasses__()
        # A module has another name when it is run as a script, and a deploy may move a class.
        moved = {cls for cls in known if cls.__qualname__ == name.partition(":")[2]}
        return moved.pop() if len(moved) == 1 else None


def diff(value: Any, data: Any, loaded: Any, classes: Classes) -> Patch:
    """The patch that makes `value` of its JSON, `data`. Without one, validating `data` gives `loaded`."""
    if type(value) in _JSON_SCALARS:
        return {} if is_same(value, data if loaded is MISSING else loaded) else {"json": value}
    if is_record(value):
        return _diff_record(value, data, loaded, classes)
    if isinstance(value, Enum):
        if value is loaded:
            return {}
        name = classes.name(value)
        return {"cls": name, "json": to_jsonable_python(value)} if name else _as_json(value, data)
    if isinstance(value, dict):
        return _diff_dict(value, data, loaded, classes)
    if isinstance(value, tuple(_COLLECTIONS.values())):
        return _diff_collection(value, data, loaded, classes)
    kind: type = Path if isinstance(value, Path) else type(value)
    if kind not in _SCALARS.values():
        return _as_json(value, data)
    if is_same(value, data if loaded is MISSING else loaded):
        return {}
    patch: Patch = {"type": kind.__name__, "json": _scalar(kind).dump_json(value).decode()}
    return patch | {"zone": zone} if (zone := _zone(value)) else patch


def _diff_record(value: Any, data: Any, loaded: Any, classes: Classes) -> Patch:
    name = classes.name(value)
    if not name and not is_record(loaded):  # under `Any`, nothing declares its class
        return _as_json(value, data)
    fields = fields_of(value)
    is_other = bool(name) and type(loaded) is not type(value)
    again = {} if is_other else fields_of(loaded)
    if isinstance(given := _by_field(type(value), data), dict):
        # An excluded field is stored even if it reads back the same today, as `default_factory=today` does.
        patch = _diff_parts(fields, given, {key: again[key] for key in again.keys() & given.keys()}, classes)
    elif _is_equal(value, loaded):  # it has a serializer of its own
        patch = {}
    else:
        patch = _diff_parts(fields, {}, {}, classes) | {"json": {}}
    if name and (is_other or _changes_values(patch)):
        patch["cls"] = name
        if is_record(loaded) and not isinstance(value, type(loaded)):
            patch["strict"] = True
    if isinstance(value, BaseModel) and (unset := [n for n in fields if n not in value.model_fields_set]):
        patch["unset"] = unset
    return patch


def _diff_dict(value: dict[Any, Any], data: Any, loaded: Any, classes: Classes) -> Patch:
    plain = all(type(key) is str for key in value)
    if isinstance(data, dict) and len(data) == len(value) and (not plain or data.keys() == value.keys()):
        names, own = list(value if plain else data), Patch()
    else:  # a serializer changed it, or two keys have one spelling
        if _is_equal(value, loaded):
            return {}
        names, own = list(value if plain else _indexed(value)), Patch(json={})
        data = loaded = {}
    if not isinstance(loaded, dict) or len(loaded) != len(value):
        loaded = {}
    again = loaded if plain else dict(zip(names, loaded.values(), strict=False))
    patch = own | _diff_parts(dict(zip(names, value.values(), strict=True)), data, again, classes)
    if not plain:
        keys, keys_again = dict(zip(names, value, strict=True)), dict(zip(names, loaded, strict=False))
        if changed := _diff_parts(keys, {name: name for name in names}, keys_again, classes):
            patch["keys"] = changed["parts"]
    return patch


def _diff_collection(value: Any, data: Any, loaded: Any, classes: Classes) -> Patch:
    kind = next(kind for kind in _COLLECTIONS.values() if isinstance(value, kind))
    patch = Patch()
    if not isinstance(data, list) or len(data) != len(value):
        if _is_equal(value, loaded):
            return {}
        patch, data, loaded = Patch(json=[None] * len(value)), [], MISSING
    is_set, is_alike = kind in (set, frozenset), isinstance(loaded, kind) and len(loaded) == len(value)
    again = loaded if is_alike else ()
    if is_set:
        equal = {item: item for item in again}
        again = [equal.get(item, MISSING) for item in value]
    patch |= _diff_parts(_indexed(value), _indexed(data), _indexed(again), classes)
    if is_set and patch:  # its items have no place by which to find them after validation
        patch |= _diff_parts(_indexed(value), _indexed(data), {}, classes)
    if kind is not list and (not is_alike or _changes_values(patch)):
        patch["type"] = kind.__name__
    return patch


def _diff_parts(
    values: Mapping[str, Any], data: Mapping[str, Any], loaded: Mapping[str, Any], classes: Classes
) -> Patch:
    parts = {
        key: patch
        for key, value in values.items()
        if (patch := diff(value, data.get(key, MISSING), loaded.get(key, MISSING), classes))
    }
    return {"parts": parts} if parts else {}


def _as_json(value: object, data: Any) -> Patch:
    """For a type that only its field's validator can rebuild. An excluded one that has no JSON is lost."""
    with suppress(ValueError):
        return {"json": to_jsonable_python(value)} if data is MISSING else {}
    return {}


def _changes_values(patch: Patch) -> bool:
    parts = patch.get("parts", {}).values()
    return bool(patch.keys() - {"parts", "unset"}) or any(map(_changes_values, parts))


def apply(patch: Patch, data: Any, classes: Classes) -> Any:
    """What to validate in place of `data`. Call `mark_unset` on the result."""
    if not _changes_values(patch):
        return data
    data, name = patch.get("json", data), patch.get("type", "")
    if name in _SCALARS:
        value = _scalar(_SCALARS[name]).validate_json(data)
        return value.astimezone(ZoneInfo(patch["zone"])) if "zone" in patch else value
    cls = classes.find(patch["cls"]) if "cls" in patch else None
    if cls is None and patch.get("strict"):
        gone = PydanticCustomError("class_gone", "It is a {cls}, which the type no longer has", dict(patch))
        raise ValidationError.from_exception_data("value", [{"type": gone, "input": data}])
    data, parts = _by_field(cls, data) if cls else data, patch.get("parts", {})
    if isinstance(data, list) and not cls:
        items = (apply(parts.get(index, {}), item, classes) for index, item in _indexed(data).items())
        return _COLLECTIONS.get(name, list)(items)
    if isinstance(data, dict):
        changed = (key for key, part in parts.items() if _changes_values(part))
        data = data | {key: apply(parts[key], data.get(key), classes) for key in changed}
        keys = patch.get("keys", {})
        data = {apply(keys.get(key, {}), key, classes): item for key, item in data.items()}
    return mark_unset(patch, _build(cls, data, patch.get("unset", []))) if cls else data


def _by_field(cls: type, data: Any) -> Any:
    """A record's JSON under the names of its fields."""
    if issubclass(cls, RootModel):
        return {"root": data}
    if issubclass(cls, BaseModel) and cls.model_config.get("serialize_by_alias") and isinstance(data, dict):
        names = {field.serialization_alias: name for name, field in cls.model_fields.items()}
        return {names.get(key, key): item for key, item in data.items()}
    return data


def _build(cls: Any, data: Any, unset: list[str]) -> Any:
    if issubclass(cls, Enum):
        return _adapter(cls).validate_python(data, strict=False)
    if issubclass(cls, RootModel):
        return cls.model_validate(data["root"], strict=False, by_name=True)
    if issubclass(cls, BaseModel):
        fields = cls.model_fields.items()
        defaults, late = {name: field.default for name, field in fields}, []
        # Where one field's alias is another's name, it would take that field's value.
        by_alias = not any(field.alias in defaults.keys() - {name} for name, field in fields)
    else:
        declared = dataclasses.fields(cls)
        defaults = {field.name: field.default for field in declared}
        late = [field.name for field in declared if not field.init]
        unset, by_alias = list(defaults), True
    # A default need not fit its own hint, as in `name: str = None`.
    skipped = {name for name in unset if name in data and is_same(data[name], defaults.get(name, MISSING))}
    given = {name: item for name, item in data.items() if name not in skipped and name not in late}
    built = _adapter(cls).validate_python(given, strict=False, by_name=True, by_alias=by_alias)
    for name in data.keys() & late:
        object.__setattr__(built, name, data[name])
    return built


def mark_unset(patch: Patch, value: Any) -> Any:
    """Validation counts every stored field as set. Take that back for those that were not."""
    if isinstance(value, BaseModel):
        value.model_fields_set.difference_update(patch.get("unset", ()))
    if parts := patch.get("parts"):
        inside = fields_of(value)
        if isinstance(value, list | tuple | deque):
            inside = _indexed(value)
        elif isinstance(value, dict):
            names = [to_jsonable_python({key: None}).popitem()[0] for key in value]
            inside = dict(zip(names, value.values(), strict=True))
        for key in parts.keys() & inside.keys():
            mark_unset(parts[key], inside[key])
    return value


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a model or a dataclass, excluded ones too."""
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        fields = {name: item for name, item in vars(value).items() if name in declared}
        return fields | (value.model_extra or {})
    names = [field.name for field in dataclasses.fields(value)] if is_record(value) else []
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def children(value: object) -> list[Any]:
    if type(value) in _JSON_SCALARS:
        return []
    if isinstance(value, dict):
        return list(value.values())
    return list(
        value if isinstance(value, list | tuple | set | frozenset | deque) else fields_of(value).values()
    )


def walk(value: object) -> Iterator[Any]:
    """A value and everything inside it."""
    seen, waiting = set(), [value]
    while waiting:
        yield (part := waiting.pop())
        if type(part) not in _JSON_SCALARS and id(part) not in seen:  # an excluded field may form a cycle
            seen.add(id(part))
            waiting += children(part)


def is_same(one: object, other: object) -> bool:
    """Stricter than `==` for scalars, which takes 1 for True and 1.10 for 1.1."""
    return one is other or (
        type(one) is type(other) and str(one) == str(other) and _zone(one) == _zone(other)
    )


def _is_equal(one: object, other: object) -> bool:
    with suppress(ValueError):  # arrays refuse to say
        return bool(one == other)
    return False


def _zone(value: object) -> str | None:
    return value.tzinfo.key if isinstance(value, datetime) and isinstance(value.tzinfo, ZoneInfo) else None


def _indexed(items: Any) -> dict[str, Any]:
    return {str(index): item for index, item in enumerate(items)}


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


@lru_cache(1024)
def _adapter(cls: type) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(cls)
    except PydanticUserError as error:
        raise ValueError(f"{cls.__name__} is not JSON data") from error


@lru_cache
def _scalar(kind: type) -> TypeAdapter[Any]:
    config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(kind, config=config | {"allow_inf_nan": True})
