"""Commands that only read. None needs a worker."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from perdure.cli import arguments, screen, shell, times, words
from perdure.cli.arguments import Json, Limit, RunId
from perdure.cli.feed import brief
from perdure.cli.invocation import command, load_app
from perdure.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from perdure.engine.info import RunInfo, WriteInfo
    from perdure.messages import Message
    from perdure.store.checkpoints import Checkpoint

Time = Annotated[str | None, Parameter(metavar="TIME")]

LATEST = 20  # checkpoints and model calls that `show` lists


async def show(
    run: RunId, /, *, json: Json = False, transcript: bool = False, withheld: bool = False
) -> None:
    """
    Args:
        transcript: Add the whole conversation.
        withheld: Add the conversation, with the text that moderation withholds.
    """
    from perdure.engine.info import WITHHELD

    found = await shell.find(run)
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
    hints = words.next_steps(info)
    if any(message.text == WITHHELD for message in messages or ()):
        hints.append(("The agent is moderated. For the text:", command("show", info.id, "--withheld")))
    words.say_hints([*hints, ("Web UI:", info.url)])


def _describe(info: RunInfo) -> None:
    facts = {
        "Run": info.id,
        "Agent": info.agent,
        "User": info.user,
        "Session": info.session,
        "Started": screen.when(info.created_at),
        "Status": screen.state(info.status),
    }
    screen.table([((name, "dim"), fact) for name, fact in facts.items() if fact])
    texts = {
        "Reason": [info.reason] if info.reason else [],
        "Question": [*map(words.question, info.questions)],
        "Result": [words.value(info.result)] if info.status == "succeeded" else [],
        "Unread": info.unread,
        "Notes": info.notes,
    }
    for title, lines in texts.items():
        if lines:
            _heading(title)
            screen.say("  ", words.hanging("\n".join(lines)))
    if info.writes:
        _heading("Writes")
        screen.table(map(words.write, info.writes), indent=2)
    if info.checkpoints:
        _heading("Checkpoints", len(info.checkpoints), command("checkpoints", info.id))
        _checkpoints(info.checkpoints[-LATEST:], info.writes, indent=2)
    if info.calls:
        _heading("Model calls", len(info.calls), command("show", info.id, "--json"))
        header = ["step", "node", "model", "in", "cached", "out", "cost"]
        screen.table(map(words.call, info.calls[-LATEST:]), header=header, indent=2)
    _heading("Cost")
    totals = {f"node {node}": cost for node, cost in info.cost_by_node.items()}
    totals |= {"run": info.cost} | ({"session": info.session_cost} if info.session_cost else {})
    screen.table([(name, words.cost(cost)) for name, cost in totals.items()], indent=2)


def _heading(title: str, count: int = 0, whole: str = "") -> None:
    more = f" (the last {LATEST} of {count:,}; for all: {whole})" if count > LATEST else ""
    screen.say((f"\n{title}", "bold"), (more, "dim"))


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
    screen.say((f"  {speaker}: ", "cyan"), words.hanging("\n".join(lines), 4))


async def list_(
    *,
    status: str | None = None,
    agent: str | None = None,
    user: str | None = None,
    session: str | None = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """
    Args:
        status: Only those that are running, waiting, paused, undoing, succeeded, failed or cancelled.
        agent: Only this agent's.
        user: Only this user's.
        session: Only this session's.
    """
    agent = agent and arguments.spelled(agent, load_app().agents)  # it may be one that the app no longer has
    wanted = arguments.status(status) if status else None
    client = await shell.connect()
    runs = await client.list(status=wanted, agent=agent, user=user, session=session, limit=limit)
    if json:
        screen.say_json([run.model_dump(mode="json") for run in runs])
    elif not runs:
        screen.aside("No runs match." if status or agent or user or session else "No runs yet.")
    else:
        rows = [
            (
                (run.id, "bold"),
                run.agent,
                run.user,
                screen.state(run.status),
                screen.when(run.created_at),
                brief(run.question.text if run.question else run.reason or "", 60),
            )
            for run in runs
        ]
        screen.table(rows, header=["run", "agent", "user", "status", "started", ""])


async def checkpoints(
    run: RunId,
    /,
    *,
    node: str | None = None,
    label: str | None = None,
    since: Time = None,
    until: Time = None,
    json: Json = False,
) -> None:
    """
    Args:
        node: Only those in this node.
        label: Only those with this label.
        since: Only from this time on: 14:05, 2026-12-25 14:05, yesterday, 10m ago.
        until: Only up to this time.
    """
    first = times.moment(since) if since else None
    last = times.moment(until, end=True) if until else None
    handle = await shell.find(run)
    found = await handle.checkpoints(node=node, label=label, since=first, until=last)
    if json:
        screen.say_json([point.model_dump(mode="json") for point in found])
    elif found:
        _checkpoints(found, (await handle.show()).writes)
    else:
        screen.aside("No checkpoints match.")


def _checkpoints(points: Sequence[Checkpoint], writes: Sequence[WriteInfo], indent: int = 0) -> None:
    following: defaultdict[int | None, list[str]] = defaultdict(list)
    for write in writes:
        following[write.checkpoint].append(f"{write.tool} ({write.state})")
    rows = [
        (
            str(point.number),
            screen.when(point.at),
            point.node,
            point.label or "",
            ", ".join(following[point.number]),
        )
        for point in points
    ]
    screen.table(rows, header=["number", "time", "node", "label", "then wrote"], indent=indent)


def graph(agent: str | None = None, /) -> None:
    """
    Args:
        agent: One of the app's agents. It can be left out if there is only one.
    """
    from perdure.strategies.mermaid import mermaid

    names = list(load_app().agents)
    if agent is None and len(names) != 1:
        raise InputError(f"Name an agent to draw. This app has: {', '.join(names) or 'none'}.")
    screen.say(mermaid(arguments.agent_named(agent or names[0]).strategy))
