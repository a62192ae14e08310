"""The JSON-RPC binding: reading a request, and writing results and errors.

The SDK's own dispatcher is not used. It sends a caller the text of any exception, takes every 1.x for 1.0,
and reads an unknown state in a filter as no filter.
"""

import json
import re
from dataclasses import dataclass
from typing import Any, TypeVar

from a2a.types import ListTasksRequest
from a2a.utils.error_handlers import build_error_details
from a2a.utils.errors import (
    JSON_RPC_ERROR_CODE_MAP,
    A2AError,
    ContentTypeNotSupportedError,
    InternalError,
    InvalidParamsError,
    InvalidRequestError,
    JSONParseError,
    UnsupportedOperationError,
    VersionNotSupportedError,
)
from a2a.utils.proto_utils import validate_proto_required_fields
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import Message

from perdure.errors import InputError, WrongState
from perdure.telemetry import log
from perdure.text import preview

VERSION = "1.0"
MEDIA_TYPES = ("application/json", "application/a2a+json")

Params = TypeVar("Params", bound=Message)


@dataclass
class Request:
    """`read` fills it in as far as it gets, so that an error has the request's id if that is known."""

    id: str | int | float | None = None
    method: str = ""
    params: Any = None

    def read(self, body: bytes, content_type: str, version: str) -> None:
        try:
            sent = json.loads(body, parse_constant=_refuse_constant)
        except (ValueError, RecursionError):
            raise JSONParseError from None
        if not isinstance(sent, dict):
            raise InvalidRequestError("A request is one JSON object. Batches are not supported.")
        id = sent.get("id", False)
        if isinstance(id, bool | list | dict) or id in (float("inf"), float("-inf")):
            raise InvalidRequestError("A request needs an id, which is a string or a number.")
        self.id = id
        if sent.get("jsonrpc") != "2.0" or not isinstance(sent.get("method"), str):
            raise InvalidRequestError('A request needs "jsonrpc": "2.0" and a method.')
        self.method, self.params = sent["method"], sent.get("params", {})
        if content_type.partition(";")[0].strip().lower() not in MEDIA_TYPES:
            raise ContentTypeNotSupportedError("Send the header Content-Type: application/json.")
        if not re.fullmatch(rf"{re.escape(VERSION)}(\.[0-9]+)?", version.strip()):
            asked = preview(version, 20) or "0.3 (the default)"
            raise VersionNotSupportedError(
                f"A2A {asked} is not supported. Send the header A2A-Version: {VERSION}."
            )

    def parsed(self, kind: type[Params]) -> Params:
        if not isinstance(self.params, dict):
            raise InvalidParamsError("`params` must be an object.")
        try:
            params = ParseDict(self.params, kind(), ignore_unknown_fields=True)
            if kind is ListTasksRequest:  # or an unknown state would be ignored too
                ParseDict({"status": self.params.get("status") or 0}, kind())
        except (ParseError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise InvalidParamsError(f"Invalid parameters: {preview(str(error))}") from None
        try:
            validate_proto_required_fields(params)
        except InvalidParamsError as error:
            missing = ", ".join(each["field"] for each in (error.data or {})["errors"])
            raise InvalidParamsError(f"These fields are required: {missing}.", error.data) from None
        return params

    def result(self, result: dict[str, Any]) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error(self, error: Exception) -> dict[str, Any]:
        known = _as_a2a(error)
        details = build_error_details(known)
        details[0]["metadata"] = {}  # the SDK puts a list there, where only strings may be
        fields = {"code": JSON_RPC_ERROR_CODE_MAP[type(known)], "message": known.message, "data": details}
        return {"jsonrpc": "2.0", "id": self.id, "error": fields}


def _as_a2a(error: Exception) -> A2AError:
    if isinstance(error, A2AError):
        return error
    if isinstance(error, InputError):
        kind = UnsupportedOperationError if isinstance(error, WrongState) else InvalidParamsError
        return kind(preview(str(error), 2000))
    log.warning("an A2A request failed", exc_info=error)  # only logged, since it may name hosts and files
    return InternalError("The service cannot do this now; its log says why.")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON.")
