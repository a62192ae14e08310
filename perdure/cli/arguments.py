"""Arguments that several commands take, read as people type them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from cyclopts import Parameter

from perdure.cli.invocation import load_app
from perdure.errors import InputError, NotFound
from perdure.text import explain

if TYPE_CHECKING:
    from perdure.agents.agent import Agent
    from perdure.engine.data import Status
    from perdure.messages import Attachment

UNITS = {
    **dict.fromkeys(["s", "sec", "second"], timedelta(seconds=1)),
    **dict.fromkeys(["m", "min", "minute"], timedelta(minutes=1)),
    **dict.fromkeys(["h", "hr", "hour"], timedelta(hours=1)),
    **dict.fromkeys(["d", "day"], timedelta(days=1)),
    **dict.fromkeys(["w", "wk", "week"], timedelta(weeks=1)),
    **dict.fromkeys(["mo", "month"], timedelta(days=30)),
    **dict.fromkeys(["y", "yr", "year"], timedelta(days=365)),
}
LONGEST = timedelta(days=365_000)
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?|an?(?= )) *([a-z]+)"


def _no_flag(type_: object, text: str) -> None:
    if re.fullmatch(r"--[a-z][a-z-]*(=.*)?", text):
        raise InputError(f"Unknown option: {text}. If that is your text, put a space before it.")


Text = Annotated[str, Parameter(allow_leading_hyphen=True, validator=_no_flag)]
RunId = Annotated[str, Parameter(help="The run's id.")]
AgentName = Annotated[str, Parameter(help="One of the app's agents.")]
User = Annotated[str, Parameter(help="Whom the agent acts for.")]
ModelName = Annotated[
    str | None, Parameter(help="In place of every model: provider:name, a role, or local (needs no key).")
]
Detach = Annotated[bool, Parameter(help="Print the run's id and return, without following it.")]
Json = Annotated[bool, Parameter(help="Print JSON.")]


def agent_named(name: str) -> Agent[Any, Any]:
    try:
        return load_app().agent(spelled(name))
    except NotFound as error:
        raise InputError(str(error)) from None


def spelled(agent: str) -> str:
    """Letter case, and the choice of - or _, matter only where they tell two agents apart."""
    alike = [known for known in load_app().agents if _plain(known) == _plain(agent)]
    return alike[0] if len(alike) == 1 else agent


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).lower()


def status(text: str) -> Status:
    from perdure.engine.data import Status

    statuses: dict[str, Status] = {name: name for name in get_args(Status)}
    if found := statuses.get(text.strip().lower().replace("canceled", "cancelled")):
        return found
    raise InputError(f"There is no status {text!r}. There are: {', '.join(statuses)}.")


def input_for(agent: Agent[Any, Any], text: str) -> object:
    """Text as it is for an agent that takes text, and else JSON."""
    from pydantic import ValidationError

    shape = agent.strategy.input
    if shape.annotation is str:
        return text
    try:
        return shape.adapter.validate_json(text)
    except ValidationError as error:
        with suppress(ValidationError):  # a date, or one of some words, needs no quotes
            return shape.load(text)
        fields = ", ".join(f'"{name}": ...' for name in shape.schema.get("properties", ()))
        form = f"JSON like {{{fields}}}" if fields else "JSON"
        raise InputError(f"{agent.name} takes {shape}, as {form}. {explain(error)}.") from None


def attachments(files: Sequence[Path]) -> list[Attachment]:
    from perdure.engine.launch import INPUT_LIMIT
    from perdure.messages import Attachment

    try:
        if (size := sum(file.stat().st_size for file in files)) > (limit := INPUT_LIMIT * 3 // 4):  # base64
            raise InputError(f"The attachments have {size:,} bytes, past the limit of {limit:,}.")
        return [Attachment.from_file(file) for file in files]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot attach that: {error}") from None


def duration(text: str) -> timedelta:
    """Such as `30d`, `2 weeks`, `1h30m` or `an hour and 5 minutes`."""
    if re.fullmatch(r"[\d. ]+M", text.strip()):
        raise InputError(f"{text!r} could be minutes or months. Write min or mo.")
    if (span := _span(text)) is None:
        raise InputError(f"{text!r} is no length of time. Write a number and a unit: 30d, 2 weeks, 1h30m.")
    return span


def _span(text: str) -> timedelta | None:
    words = " ".join(re.sub(r",(?= )|\band\b", " ", text.lower()).split())
    if not words or re.sub(_SPAN, "", words).strip():
        return None
    seconds = 0.0
    for number, name in re.findall(_SPAN, words):
        if not (unit := UNITS.get(name) or (len(name) > 2 and UNITS.get(name.removesuffix("s")))):
            return None
        seconds += unit.total_seconds() * (1 if number.isalpha() else float(number))
    return timedelta(seconds=min(seconds, LONGEST.total_seconds()))


def moment(text: str, *, end: bool = False) -> datetime:
    """Such as `14:05`, `25 Dec 2026 2pm`, `yesterday` or `10m ago`, in local time unless it names a zone.

    With `end`, what it leaves out is as late as can be: a date means the end of that day.
    """
    from dateutil import parser

    now, words = datetime.now(), text.strip()
    if words.lower() == "now":
        return now.astimezone()
    if _span(ago := re.sub(r"(?i)\s*ago$", "", words)) is not None:
        return now.astimezone() - duration(ago)
    for days, day in enumerate(("today", "yesterday")):
        words = re.sub(f"(?i){day}", f"{now - timedelta(days=days):%Y-%m-%d}", words)
    rest = datetime.combine(now, datetime.max.time() if end else datetime.min.time())
    orders = [False] if re.match(r"\d{4}", words) else [False, True]
    try:
        with warnings.catch_warnings(action="error"):  # it only warns of a zone that it does not know
            readings = {
                parser.parse(words.upper(), default=rest, dayfirst=first).astimezone() for first in orders
            }
    except (ValueError, OverflowError, Warning):
        raise InputError(
            f"{text!r} is no time. Write 14:05, 2026-12-25 14:05, yesterday or 10m ago."
        ) from None
    if len(readings) > 1 or (words.isdigit() and len(words) != len("YYYYMMDD")):
        raise InputError(f"{text!r} can be read in several ways. Write it like 2026-12-25 14:05.")
    return readings.pop()
