"""`perdure show`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.cli import connection, formatting, screen
from perdure.cli.arguments import Json, RunId
from perdure.cli.commands.checkpoints import print_checkpoints
from perdure.cli.invocation import command

if TYPE_CHECKING:
    from perdure.engine.client.status import RunInfo
    from perdure.messages import Message


LATEST = 20  # checkpoints and model calls that `show` lists


async def show(
    run: RunId, /, *, json: Json = False, transcript: bool = False, withheld: bool = False
) -> None:
    """
    Args:
        transcript: Add the whole conversation.
        withheld: Add the conversation, with the text that moderation withholds.
    """
    from perdure.engine.client.status import WITHHELD

    found = await connection.find(run)
    info = await found.show()
    messages = await found.transcript(withheld=withheld) if transcript or withheld else None
    if json:
        told = [message.model_dump(mode="json", exclude={"native"}) for message in messages or ()]
        screen.say_json(info.model_dump(mode="json") | ({} if messages is None else {"transcript": told}))
        return
    _describe(info)
    if messages:
        _heading("Transcript")
        for message in messages:
            _message(message)
    screen.say()
    hints = formatting.next_steps(info)
    if any(message.text == WITHHELD for message in messages or ()):
        hints.append(("The agent is moderated. For the text:", command("show", info.id, "--withheld")))
    formatting.say_hints([*hints, ("Web UI:", info.url)])


def _describe(info: RunInfo) -> None:
    facts = {
        "Run": info.id,
        "Agent": info.agent,
        "Handed to": info.handed_to,
        "Rehearsal": "it calls no write tool" if info.is_rehearsal else "",
        "User": info.user,
        "Session": info.session,
        "Metadata": ", ".join(f"{key}={value}" for key, value in info.metadata.items()),
        "Started": screen.when(info.created_at),
        "Status": screen.state(info.status),
    }
    screen.table([((name, "dim"), fact) for name, fact in facts.items() if fact])
    texts = {
        "Reason": [info.reason] if info.reason else [],
        "Retrying": [f"Since {screen.when(info.retrying.since)}: {info.retrying.reason}"]
        if info.retrying
        else [],
        "Question": [*map(formatting.question, info.questions)],
        "Waits for": [*map(formatting.awaited, info.waits_for)],
        "Sleeps until": [screen.when(info.sleeps_until)] if info.sleeps_until else [],
        "Signals": [*map(formatting.signal, info.signals)],
        "Result": [formatting.value(info.result)] if info.status == "succeeded" else [],
        "Unread": info.unread,
        "Notes": info.notes,
    }
    for title, lines in texts.items():
        if lines:
            _heading(title)
            screen.quote("\n".join(lines))
    if info.writes:
        _heading("Writes")
        screen.table(map(formatting.write, info.writes), indent=2)
    if info.approvals:
        _heading("Approvals")
        screen.table(map(formatting.approval, info.approvals), indent=2)
    if info.checkpoints:
        _heading("Checkpoints", len(info.checkpoints), command("checkpoints", info.id))
        print_checkpoints(info.checkpoints[-LATEST:], info.writes, indent=2)
    if info.calls:
        _heading("Model calls", len(info.calls), command("show", info.id, "--json"))
        header = ["step", "node", "model", "in", "cached", "out", "cost"]
        screen.table(map(formatting.call, info.calls[-LATEST:]), header=header, indent=2)
    _heading("Cost")
    totals = {f"node {node}": cost for node, cost in info.cost_by_node.items()}
    totals |= {"run": info.cost} | ({"session": info.session_cost} if info.session_cost else {})
    screen.table([(name, formatting.cost(cost)) for name, cost in totals.items()], indent=2)


def _heading(title: str, count: int = 0, whole: str = "") -> None:
    more = f" (the last {LATEST} of {count:,}; for all: {whole})" if count > LATEST else ""
    screen.say()
    screen.say((title, "bold"), (more, "dim"))


def _message(message: Message) -> None:
    lines = [message.text] if message.text else []
    if message.role == "assistant":
        speaker, lines = "model", lines + [f"→ {call.name} {call.arguments}" for call in message.calls]
    else:
        lines += [f"[{file.name}, {file.media_type}]" for file in message.attachments]
        if message.role == "tool":
            speaker = f"{message.name} failed" if message.is_error else message.name
        else:
            speaker = "user" if message.kind == "message" else message.kind
    screen.say((f"  {speaker}: ", "cyan"), "\n".join(lines))
