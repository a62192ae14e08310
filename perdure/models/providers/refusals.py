"""What to leave out of a request when a provider refuses one part of it.

This takes the place of a table of what each model supports, which would always be out of date.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from perdure.messages import Attachment, Message
from perdure.models.base import ModelParams, Request
from perdure.models.providers.errors import Rejection
from perdure.models.providers.portable import without_files
from perdure.models.schemas import asking_for

_STALE_REASONING = re.compile(
    r"bound to a different conversation|invalid .?signature|encrypted.content|thought.signature", re.I
)
_UNSUPPORTED = re.compile(
    r"support|\bonly\b|not (allowed|permitted)|unknown|unrecogni[sz]ed|deprecated", re.I
)
_EFFORT = re.compile(r"effort|\breasoning\b|\bthinking\b", re.I)
_COMPLEX_SCHEMA = re.compile(r"schema is too complex|grammar is too large", re.I)
_FILE = re.compile(r"image|audio|video|pdf|file_data|\b(document|file)\b", re.I)
_MAX_SINGLE_FILES = 8


def without_refused_part(request: Request, rejection: Rejection) -> Request | None:
    """The request without the earlier reasoning, hint or schema mode that the error names."""
    if rejection.status != 400:
        return None
    message = f"{rejection} {rejection.param}"
    if _STALE_REASONING.search(message):
        # Reasoning is also tied to things that cannot be seen from here, such as the account.
        messages = [_without_reasoning(each) for each in request.messages]
        return replace(request, messages=messages) if messages != [*request.messages] else None
    if request.must_call and "tool_choice" in message:
        return replace(request, must_call=False)
    if request.schema and _COMPLEX_SCHEMA.search(message):
        return replace(request, schema=None, instructions=asking_for(request.schema, request.instructions))
    return None


def without_refused_param(params: ModelParams, rejection: Rejection) -> ModelParams | None:
    """The parameters without the one that the model does not support. A limit is never dropped."""
    message = f"{rejection} {rejection.param}"
    if rejection.status not in (400, 422) or not _UNSUPPORTED.search(f"{rejection.kind} {message}"):
        return None
    if params.temperature is not None and "temperature" in message.lower():
        return params.model_copy(update={"temperature": None})
    if params.effort and _EFFORT.search(message):
        # A model that cannot stop reasoning should reason as little as it can.
        return params.model_copy(update={"effort": "low" if params.effort == "none" else None})
    return None


def names_a_file(rejection: Rejection) -> bool:
    if rejection.status == 500:  # Ollama's status for an image that it cannot decode
        return "image" in str(rejection)
    is_refused = not (rejection.is_temporary or rejection.is_overflow or rejection.status in (401, 403, 404))
    return is_refused and bool(_FILE.search(f"{rejection.kind} {rejection} {rejection.param}"))


def files_to_leave_out(request: Request) -> Iterator[Collection[Attachment]]:
    """An error seldom says which file is at fault: try without each, newest first, then the older half."""
    attached = (file for each in request.messages if each.role != "assistant" for file in each.attachments)
    files = list(dict.fromkeys(attached))
    yield from ([file] for file in files[::-1][:_MAX_SINGLE_FILES])
    kept = len(files) if len(files) > 1 else 0
    while kept:
        kept //= 2
        yield files[: len(files) - kept]


def leaving_out(request: Request, files: Collection[Attachment]) -> Request:
    if not files:
        return request
    messages = [without_files(each, files, "the model's provider refused it") for each in request.messages]
    return replace(request, messages=messages)


def _without_reasoning(message: Message) -> Message:
    return message.model_copy(update={"native": None}) if message.role == "assistant" else message
