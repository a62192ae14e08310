"""`perdure reply`."""

from perdure.cli import connection, formatting, screen
from perdure.cli.arguments import Detach, RunId, Text
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def reply(run: RunId, text: Text, /, *, question: str | None = None, detach: Detach = False) -> Exit:
    """
    Args:
        text: The answer. To an approval, yes or y approves, and any other text refuses.
        question: The id of the question that this answers. With it, no later one is answered by mistake.
    """
    from perdure.engine.client.status import only_question, open_question

    found = await connection.find(run)
    after, status = await found.last_event(), await found.status()
    meant = open_question(status, question.strip().lower()) if question else only_question(status)
    await found.deliver(text, meant.id if meant else None)
    screen.aside(formatting.answered(meant, text))
    return await follow(found, after, detach=detach)
