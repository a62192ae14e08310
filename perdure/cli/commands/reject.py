"""`perdure reject`."""

from perdure.cli import connection, screen
from perdure.cli.arguments import ApprovalId, Approver, Detach, ForCustomer, Reason, Roles, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def reject(
    run: RunId,
    /,
    *,
    question: ApprovalId,
    by: Approver,
    role: Roles = (),
    reason: Reason = "",
    for_customer: ForCustomer = False,
    detach: Detach = False,
) -> Exit:
    found, id = await connection.find(run), question.strip().lower()
    after, roles = await found.last_event(), [each.strip() for each in role]
    await found.reject(id, by=by, roles=roles, reason=reason, for_customer=for_customer)
    screen.aside((f"Refused {id}.", "bold yellow"))
    return await follow(found, after, detach=detach)
