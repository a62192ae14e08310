"""`perdure reply`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import connection, formatting, inputs, screen
from perdure.cli.arguments import Detach, RunId, Text
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit
from perdure.cli.verdicts import UNCLEAR, as_verdict
from perdure.errors import InputError


async def reply(
    run: RunId,
    text: Text,
    /,
    *,
    question: str | None = None,
    attachment: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        text: The answer. To an approval, a plain yes approves, and text that begins with no refuses.
        question: The id of the question that this answers. With it, no later one is answered by mistake.
        attachment: An image, a PDF, audio or video for the model. Repeat it for several.
    """
    from perdure.engine.client.status import only_question, open_question

    files = inputs.attachments(attachment or ())
    found = await connection.find(run)
    after, status = await found.last_event(), await found.status()
    meant = open_question(status, question.strip().lower()) if question else only_question(status)
    if meant and meant.kind == "approval" and not meant.role:
        if (clear := as_verdict(text)) is None:
            raise InputError(f"{meant.id} is still open: {meant.text} {UNCLEAR}")
        text = clear
    await found.deliver(text, meant.id if meant else None, attachments=files)
    screen.aside(formatting.answered(meant or status.question, text))
    return await follow(found, after, detach=detach)
