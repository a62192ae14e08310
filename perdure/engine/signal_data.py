"""Checking a signal's data, whether a client or a raw Temporal signal brought it."""

import json
from typing import Any

from pydantic import JsonValue, ValidationError

from perdure.agents.ambiguity import refuse_ambiguous
from perdure.agents.sizes import TooLarge, within
from perdure.agents.values import ValueType
from perdure.base_app import BaseApp
from perdure.errors import InputError
from perdure.text import explain

SIGNAL_LIMIT = 1_000_000  # bytes


def valid_signal(app: BaseApp, kind: ValueType[Any], data: object) -> JsonValue:
    """The data as it is to be stored: validated, then masked."""
    try:
        valid = kind.validate(given := within(SIGNAL_LIMIT, data))
        refuse_ambiguous(given, valid)
        stored = kind.store(app.masked(valid))
    except TooLarge as error:
        raise InputError(f"The signal {kind} is refused: {error}.") from None
    except ValidationError as error:
        raise InputError(f"That is not a valid {kind}: {explain(error)}.") from None
    if len(json.dumps(stored)) > SIGNAL_LIMIT:
        raise InputError(f"The signal {kind} is refused: it is past the limit of {SIGNAL_LIMIT:,} bytes.")
    return stored
