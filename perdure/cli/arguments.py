"""Arguments that several commands take, read as people type them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, get_args

from cyclopts import Parameter, validators

from perdure.cli.invocation import load_app
from perdure.errors import InputError, NotFound

if TYPE_CHECKING:
    from perdure.agents.agent import Agent
    from perdure.engine.payloads import Status


def _no_flag(type_: object, text: str) -> None:
    if re.fullmatch(r"--[a-z][a-z-]*(=.*)?", text):
        raise InputError(f"Unknown option: {text}. If that is your text, put a space before it.")


Text = Annotated[str, Parameter(allow_leading_hyphen=True, validator=_no_flag)]
RunId = Annotated[str, Parameter(help="The run's id.")]
AgentName = Annotated[str, Parameter(help="One of the app's agents.")]
User = Annotated[str, Parameter(help="Whom the agent acts for.")]
OnlyRoles = Annotated[
    list[str] | None, Parameter(help="Act with only this role, not as an operator. Repeat it for several.")
]
ModelName = Annotated[
    str | None, Parameter(help="In place of every model: provider:name, a role, or local (needs no key).")
]
CheckpointNumber = Annotated[int, Parameter(metavar="N", help="The checkpoint's number.")]
Detach = Annotated[bool, Parameter(help="Print the run's id and return, without following it.")]
Meta = Annotated[
    list[str] | None, Parameter(metavar="KEY=VALUE", help="The run's metadata. Repeat it for several keys.")
]
Json = Annotated[bool, Parameter(help="Print JSON.")]
Limit = Annotated[
    int, Parameter(help="At most this many.", validator=validators.Number(gte=1, lte=1_000_000))
]
ApprovalId = Annotated[str, Parameter(metavar="ID", help="The approval's id, as `approvals` lists it.")]
Approver = Annotated[str, Parameter(metavar="NAME", help="Who decides. The audit trail keeps it.")]
Roles = Annotated[tuple[str, ...], Parameter(help="A role that they hold. Repeat it for several.")]
Reason = Annotated[
    str, Parameter(help="Why. A staff member's reason is internal.", allow_leading_hyphen=True)
]
ForCustomer = Annotated[bool, Parameter(help="Pass the reason on to the run's user.")]
PORTS = validators.Number(gte=0, lte=65535)


def agent_named(name: str) -> Agent[Any, Any]:
    try:
        return load_app().agent(spelled(name, load_app().agents))
    except NotFound as error:
        raise InputError(str(error)) from None


def spelled(word: str, known: Iterable[str]) -> str:
    """The known word that is meant, or else `word`. Case and separators matter only to tell two apart."""
    alike = [each for each in known if _plain(each) == _plain(word)]
    return alike[0] if len(alike) == 1 else word


def _plain(word: str) -> str:
    """A minus in front, or anything between two digits, is no mere separator."""
    return re.sub(
        r"(?<=\w)[-_\s]+(?=[^\W\d])|(?<=[^\W\d])[-_\s]+(?=\d)|\.$",
        "",
        unicodedata.normalize("NFKC", word).strip(),
    ).casefold()


def metadata(pairs: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--meta takes KEY=VALUE, such as tenant=acme, unlike {pair!r}.")
        if found.setdefault(key, value) != value:
            raise InputError(f"--meta gives {key} two values.")
    return found


def status(text: str) -> Status:
    from perdure.engine.payloads import Status

    statuses: dict[str, Status] = {name: name for name in get_args(Status)}
    if found := statuses.get(text.strip().lower().replace("canceled", "cancelled")):
        return found
    raise InputError(f"There is no status {text!r}. There are: {', '.join(statuses)}.")
