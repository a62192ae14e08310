"""The runs that a command is given, as arguments or on standard input."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from perdure.cli import screen
from perdure.cli.invocation import Exit
from perdure.errors import InputError, NotFound, SetupError

if TYPE_CHECKING:
    from perdure.engine.client.client import Client
    from perdure.engine.client.run import Run

RunIds = Annotated[
    str,
    Parameter(
        help="The runs' ids. With none, or with -, it reads ids or the output of `list` from standard input.",
    ),
]


def read(given: Sequence[str]) -> list[str]:
    if not given and sys.stdin.isatty():
        raise InputError("Name at least one run, or pipe in the output of `list`.")
    ids = [id.strip() for id in given if id != "-"]
    if not given or "-" in given:
        ids += _parse(sys.stdin.read().strip())
    return list(dict.fromkeys(ids))


def _parse(text: str) -> list[str]:
    """An id on each line, or the table or the JSON that `list` prints."""
    if text.startswith("["):
        try:
            return [str(run["id"] if isinstance(run, dict) else run) for run in json.loads(text)]
        except (ValueError, KeyError):
            raise InputError("Standard input is not the JSON that `list --json` prints.") from None
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if lines and (header := re.match(r"run {2,}(?=agent )", lines[0])):
        return [line[: header.end()].strip() for line in lines[1:]]
    return lines


async def find(client: Client, ids: Sequence[str]) -> tuple[list[Run[Any]], set[Exit]]:
    """The runs that exist, and the exit codes so far. A wrong id is reported, and does not stop the rest."""
    found, exits = [], set()
    for id in ids:
        try:
            found.append(await client.get(id))
        except (InputError, NotFound, SetupError) as error:
            screen.error(str(error))
            exits.add(Exit.FAILED)
    if not ids:
        screen.aside("No runs were given.")
    return found, exits
