"""`perdure approvals`."""

from perdure.cli import connection, screen
from perdure.cli.arguments import Json, Limit


async def approvals(
    *,
    role: str | None = None,
    user: str | None = None,
    after: str | None = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """
    Args:
        role: Only those that this role may decide.
        user: Only those of this user's runs.
        after: The cursor of the previous page's last approval.
    """
    client = await connection.connect()
    found = await client.approvals(role=role and role.strip(), user=user, after=after, limit=limit)
    if json:
        screen.say_json([each.model_dump(mode="json") for each in found])
        return
    if not found:
        screen.aside("No approvals match." if role or user or after else "No approvals are open.")
    for each in found:
        who = " or ".join(filter(None, [each.role, each.escalated_to])) or "the user"
        editable = f"; may edit {', '.join(each.editable)}" if each.editable else ""
        facts = f" of {each.user}, since {screen.when(each.opened_at)}, for {who}{editable}"
        screen.say((f"{each.run} {each.id}", "bold"), (facts, "dim"))
        screen.quote(each.text)
    if len(found) == limit:
        screen.aside("For the next page, add: ", f"--after {found[-1].cursor}")
