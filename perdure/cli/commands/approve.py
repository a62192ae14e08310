"""`perdure approve`."""

import json
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import connection, screen
from perdure.cli.arguments import ApprovalId, Approver, Detach, ForCustomer, Reason, Roles, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit
from perdure.errors import InputError

Edits = Annotated[
    tuple[str, ...], Parameter(name="--set", metavar="KEY=JSON", help="A new value for an editable argument.")
]


async def approve(
    run: RunId,
    /,
    *,
    question: ApprovalId,
    by: Approver,
    role: Roles = (),
    edits: Edits = (),
    reason: Reason = "",
    for_customer: ForCustomer = False,
    detach: Detach = False,
) -> Exit:
    arguments = dict(map(_edit, edits))
    if len(arguments) < len(set(edits)):
        raise InputError("--set gives one argument two values.")
    found, id = await connection.find(run), question.strip().lower()
    after, roles = await found.last_event(), [each.strip() for each in role]
    await found.approve(id, by=by, roles=roles, arguments=arguments, reason=reason, for_customer=for_customer)
    screen.aside((f"Approved {id}.", "bold yellow"))
    return await follow(found, after, detach=detach)


def _edit(pair: str) -> tuple[str, object]:
    name, is_pair, text = pair.partition("=")
    if not is_pair:
        raise InputError(f"--set takes KEY=JSON, such as amount=150, not {pair!r}.")
    try:
        return name.strip(), json.loads(text)
    except ValueError:  # a shell has taken a string's quotes; the tool's own types judge it
        return name.strip(), text
