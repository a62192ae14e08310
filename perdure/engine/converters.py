"""Turning the engine's payloads into Temporal's, with Perdure's own converter or with the user's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticPayloadConverter, ToJsonOptions
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
    PayloadConverter,
)

from perdure.engine import payloads as engine_payloads


class Payloads(CompositePayloadConverter):
    """Leaves out fields that were never set, which keeps histories small."""

    # The SDK makes an instance for each run, and each would otherwise build its own type adapters.
    _shared = PydanticPayloadConverter(ToJsonOptions(exclude_unset=True))

    def __init__(self) -> None:
        super().__init__(*self._shared.converters.values())


def data_converter(codec: PayloadCodec | None = None) -> DataConverter:
    failures = DefaultFailureConverterWithEncodedAttributes if codec else DefaultFailureConverter
    return DataConverter(
        payload_converter_class=Payloads, payload_codec=codec, failure_converter_class=failures
    )


def extended(theirs: DataConverter) -> DataConverter:
    """The user's converter, which gets the engine's payloads as plain data and all else unchanged."""
    base = theirs.payload_converter_class
    if issubclass(base, Payloads | _AsPlainData):
        return theirs
    return replace(theirs, payload_converter_class=type(base.__name__, (_AsPlainData, base), {}))


class _AsPlainData(PayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        plain = [v.model_dump(mode="json", exclude_unset=True) if _is_ours(type(v)) else v for v in values]
        return super().to_payloads(plain)  # type: ignore[safe-super]

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        ours = {n: hint for n, hint in enumerate(type_hints or ()) if _is_ours(hint)}
        hints: Any = type_hints and [None if n in ours else hint for n, hint in enumerate(type_hints)]
        values = super().from_payloads(payloads, hints)  # type: ignore[safe-super]
        return [_adapter(ours[n]).validate_python(v) if n in ours else v for n, v in enumerate(values)]


def _is_ours(hint: object) -> bool:
    if hint is object:  # how the engine asks for any data, which the SDK's default converter refuses
        return True
    kinds = (hint, *get_args(hint))
    return any(getattr(kind, "__module__", None) == engine_payloads.__name__ for kind in kinds)


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
