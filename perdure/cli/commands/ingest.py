"""The command that puts documents into long-term memory."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import screen
from perdure.cli.invocation import load_app
from perdure.errors import InputError

SHOWN = 5


async def ingest(
    path: Annotated[Path | None, Parameter(help="A folder of text or Markdown files, or one file.")] = None,
    /,
    *,
    user: str | None = None,
    shared: bool = False,
    embeddings: str | None = None,
    reembed: bool = False,
) -> None:
    """Make long-term memory match a folder. Run it again after files are added, changed or removed.

    Args:
        user: Who may recall the documents. By default, the user "default".
        shared: Let every user recall them.
        embeddings: The model, if the app's code names one; by default PERDURE_EMBEDDINGS.
        reembed: Convert all that is stored to that model.
    """
    from perdure.engine.client.starting import checked
    from perdure.toolkits import recall

    if path is None and not reembed:
        raise InputError("Name a folder or a file to ingest.")
    if shared and user is not None:
        raise InputError("Documents are either --shared or one --user's.")
    owner = recall.EVERYONE if shared else checked("user", "default" if user is None else user)
    store, memory = load_app().store, recall.Recall(embeddings)
    if reembed:
        screen.say(f"Embedded {screen.count(await recall.reembed(memory, store), 'passage')} again.")
    if path is None:
        return
    with screen.progress() as report:
        done = await recall.ingest(
            memory,
            store,
            path,
            owner,
            lambda done, total: report(f"Embedding, {done * 10 // total * 10}% done", 0, 0),
        )
    screen.say(
        f"{screen.count(done.files, 'file')} for {owner or 'all users'}: ",
        f"{screen.count(done.added, 'passage')} added, ",
        f"{done.unchanged:,} unchanged, {done.removed:,} removed.",
    )
    if done.skipped:
        names = ", ".join(file.name for file in done.skipped[:SHOWN]) + (
            ", ..." if done.skipped[SHOWN:] else ""
        )
        screen.aside(
            (
                f"Skipped {screen.count(len(done.skipped), 'file')}, empty or of another kind: {names}",
                "yellow",
            )
        )
