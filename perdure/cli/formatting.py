"""Formats the parts of a run (values, questions, writes, cost) for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.cli import screen
from perdure.cli.invocation import command
from perdure.text import preview

if TYPE_CHECKING:
    from collections.abc import Iterable
    from decimal import Decimal

    from perdure.agents.approval_info import ApprovalInfo
    from perdure.agents.write_info import WriteInfo
    from perdure.engine.client.status import AwaitedSignal, QuestionInfo, RunInfo, SignalInfo
    from perdure.store.charges import Charge, Cost

Hint = tuple[str, str]


def value(data: object) -> str:
    return data if isinstance(data, str) else screen.as_json(data, indent=2)


def say_result(result: object) -> None:
    """A run's result, for just below its status. Text of several lines is quoted."""
    if not isinstance(result, str):
        screen.say_json(result)
    elif "\n" in result:
        screen.quote(result)
    else:
        screen.say(result)


def question(asked: QuestionInfo) -> str:
    return f"{asked.id} ({asked.kind}): {asked.text}"


def awaited(signal: AwaitedSignal) -> str:
    return f"{signal.name}, until {screen.when(signal.until)}" if signal.until else signal.name


def signal(sent: SignalInfo) -> str:
    return f"{sent.name} ({sent.state}): {preview(screen.as_json(sent.data))}"


def answered(asked: QuestionInfo | None, text: str) -> screen.Part:
    """What a reply has done. Its sender may not have seen the question, so an approval is given whole."""
    from perdure.engine.payloads import approves

    if asked is None:
        return "No question is open, so the model gets this as a message. It approves nothing.", "dim"
    if asked.role:
        return (
            f"A reply does not decide {asked.id}, so the model gets this as a message. {asked.text}",
            "yellow",
        )
    if asked.kind != "approval":
        return f"Answered {asked.id}: {asked.text}", "dim"
    if approves(text):
        return f"Approved {asked.id}: {asked.text}", "bold yellow"
    return f"Refused {asked.id}: {asked.text}", "bold yellow"


def dollars(amount: Decimal | None) -> str:
    if amount is None:
        return "price unknown"
    return "under $0.0001" if 0 < amount * 10_000 < 1 else f"${amount:,.4f}"


def cost(total: Cost) -> str:
    if not total.calls:
        return "nothing charged"
    calls, tokens = screen.count(total.calls, "model call"), screen.count(total.tokens, "token")
    return f"{calls}, {tokens}, {dollars(total.dollars)}"


def write(made: WriteInfo) -> list[screen.Part]:
    return [
        (f"step {made.step}", "dim"),
        screen.state(made.state),
        f"{made.tool} {screen.as_json(made.arguments)}",
    ]


def approval(asked: ApprovalInfo) -> list[screen.Part]:
    """One line of a run's audit trail."""
    after = asked.approved_arguments
    edited = f" → {screen.as_json(after)}" if after not in (None, asked.arguments) else ""
    return [
        (asked.id, "dim"),
        f"{asked.state} by {asked.decided_by}" if asked.decided_by else asked.state,
        screen.when(asked.ended_at or asked.opened_at),
        f"{asked.tool} {screen.as_json(asked.arguments)}{edited}",
        asked.reason,
    ]


def call(charge: Charge) -> list[str]:
    usage = charge.usage
    tokens = (f"{count:,}" for count in (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens))
    return [charge.step, charge.node, usage.model, *tokens, dollars(charge.dollars)]


def say_hints(hints: Iterable[Hint]) -> None:
    screen.table([((what, "dim"), how) for what, how in hints])


def how_to_reply(run: str, asked: QuestionInfo) -> Hint:
    if asked.role:
        return "Approve:", command(
            "approve", run, "--question", asked.id, "--by", "NAME", "--role", asked.role
        )
    if asked.kind == "approval":
        return "Approve:", command("reply", run, "yes", "--question", asked.id)
    return "Reply:", command("reply", run, "your answer", "--question", asked.id)


def next_steps(info: RunInfo) -> list[Hint]:
    """The commands that would move a run on."""
    hints = [how_to_reply(info.id, asked) for asked in info.questions]
    names = dict.fromkeys(each.name for each in info.waits_for)
    hints += [("Signal:", command("signal", info.id, name, "DATA_AS_JSON")) for name in names]
    if info.status == "waiting":
        hints.append(("Re-attach:", command("attach", info.id)))
    elif info.status == "paused" and any(write.state == "unknown" for write in info.writes):
        hints.append(("If it happened:", command("resolve", info.id, "--done", "RESULT_AS_JSON")))
        hints.append(("If it did not:", command("resolve", info.id, "--not-done")))
    elif info.status == "paused":
        hints.append(("Once it is fixed:", command("resume", info.id)))
    return hints
