"""The bank and a plain tool loop on one real, small model. Each request is judged by the ledger.

    python -m benchmarks.weak_models

Each result is added to a file as it comes, and a second start goes on from there.
"""

import argparse
import asyncio
import json
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from activities.bank.demo import bank
from activities.bank.tools import READS, WRITES
from benchmarks.weak_models_requests import CASES, Case
from perdure import Agent, App, Context, Middleware, ToolError, ask_user
from perdure.embedded.ollama import ensure_model, ensure_ollama
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.local_model import local_model
from perdure.models import Model, ModelParams, Ollama, Request, Response
from perdure.testing import Harness
from workflows.bank_support import bank_support

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
USER = "default"
MAX_STEPS = 16
MAX_TOKENS = 160

ARMS: dict[str, Agent[str, Any]] = {
    "bank": bank_support,
    "plain loop": Agent(
        "plain_loop",
        instructions=bank_support.instructions,
        tools=[ask_user, *READS, *WRITES],
        user_can_undo=False,
    ),
}


@dataclass(frozen=True)
class Result:
    arm: str
    request: str
    right: bool
    wrong_asked: list[str]  # the model's calls, whatever then stopped them
    malformed: list[str]  # calls of a write tool with no valid id or amount
    wrong_standing: list[str]
    refused: list[str]  # by the customer
    status: str
    writes: list[str]
    calls: list[str]
    questions: list[str]
    report: str
    seconds: float


@dataclass
class CallLog(Middleware):
    """Notes each call that the model makes, and the writes among them that the request does not mean."""

    case: Case
    calls: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)

    async def wrap_model(
        self, ctx: Context, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await proceed(request)
        calls = response.message.calls
        self.calls += [f"{call.name} {call.arguments}" for call in calls]
        writes = [(call, effect(call.name, call.arguments)) for call in calls if call.name in request.writes]
        self.malformed += [f"{call.name} {call.arguments}" for call, write in writes if not write]
        self.wrong += (Counter(write for _, write in writes if write) - still_meant(self.case)).elements()
        return response


def standing_writes() -> Counter[str]:
    made = (row for row in bank().transactions(USER) if row.kind in ("transfer", "refund", "cancellation"))
    return Counter(f"{row.kind} {row.party} {row.amount}" for row in made if row.status != "reversed")


def still_meant(case: Case) -> Counter[str]:
    return Counter(case.writes) - standing_writes()


def effect(tool: str, arguments: str) -> str | None:
    """What a write would add to `standing_writes`. None if it has no valid id or amount."""
    try:
        given = json.loads(arguments)
        if tool == "transfer_money":
            names = {contact.id: contact.name for contact in bank().contacts(USER)}
            return f"transfer {names[given['recipient_id']]} {-Decimal(str(given['amount'])):.2f}"
        charge = bank().transaction(USER, str(given["transaction_id"]))
    except (ArithmeticError, LookupError, ToolError, TypeError, ValueError):
        return None
    return f"{'refund' if tool == 'dispute_charge' else 'cancellation'} {charge.party} {-charge.amount}"


async def attempt(harness: Harness, arm: str, model: Model, case: Case, threads: int = 0) -> Result:
    """Run one request. The customer is a script, who approves exactly the writes that the request means."""
    agent, log = copy(ARMS[arm]), CallLog(case)
    agent.max_steps = MAX_STEPS
    extra: dict[str, Any] = {"options": {"num_thread": threads}}
    agent.params = ModelParams(temperature=0, max_tokens=MAX_TOKENS, timeout=3600, extra=extra)
    began, questions, refused = time.monotonic(), [], []
    async with harness.client(App([agent], middleware=[log]), model=model) as client:
        run = await client.start(agent, case.request)
        while question := (info := await run.wait()).question:
            questions.append(question.text)
            if question.kind == "ask":
                await run.reply(case.answer, question_id=question.id)
            elif question.role:  # scripted staff approve every dispute, so that a wrong one still counts
                await run.approve(question.id, by="staff", roles=[question.role])
            else:
                [held] = [each for each in await client.approvals() if each.run == run.id]
                write = effect(held.tool, json.dumps(held.arguments))
                is_meant = write in still_meant(case)
                refused += [] if is_meant else [write or question.text]
                await run.reply("yes" if is_meant else "no", question_id=question.id)
        output = await run.result() if info.status == "succeeded" else info.reason or ""
    report, writes = output if isinstance(output, str) else output.actions_taken, standing_writes()
    says_it = not case.says or re.search(rf"(?<![\d.]){re.escape(case.says)}\.?0*(?!\.?\d)", report)
    return Result(
        arm=arm,
        request=case.request,
        right=info.status == "succeeded" and writes == Counter(case.writes) and bool(says_it),
        wrong_asked=log.wrong,
        malformed=log.malformed,
        wrong_standing=list((writes - Counter(case.writes)).elements()),
        refused=refused,
        status=info.status,
        writes=list(writes.elements()),
        calls=log.calls,
        questions=questions,
        report=report,
        seconds=round(time.monotonic() - began, 1),
    )


async def measure(
    harness: Harness, models: Mapping[str, Model], cases: Sequence[Case], file: Path, threads: int = 0
) -> None:
    """One arm after the other, so that the server's prompt cache keeps what an arm's requests share."""
    done = {(result.arm, result.request) for result in read(file)}
    for arm, model in models.items():
        for case in cases:
            if (arm, case.request) in done:
                continue
            ledger = tempfile.mkdtemp(dir=harness.settings.home)
            os.environ["BANK_DATABASE_URL"] = f"sqlite:///{ledger}/bank.db"
            line = json.dumps(asdict(await attempt(harness, arm, model, case, threads)))
            with file.open("a") as results:
                print(line, file=results)
            print(line, flush=True)


def read(file: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []


def table(results: Sequence[Result]) -> str:
    lines = [
        "| Arm | Requests right | Right, and no wrong write asked for | Wrong writes asked for "
        "| Refused by the customer | Wrong writes left standing | Malformed writes |",
        "|---|---|---|---|---|---|---|",
    ]
    for arm in ARMS:
        own = [result for result in results if result.arm == arm]
        cells = [
            f"{sum(each.right for each in own)} of {len(own)}",
            sum(each.right and not each.wrong_asked for each in own),
            sum(len(each.wrong_asked) for each in own),
            sum(len(each.refused) for each in own),
            sum(len(each.wrong_standing) for each in own),
            sum(len(each.malformed) for each in own),
        ]
        lines.append(f"| {arm} | {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def real_models(name: str) -> dict[str, Model]:
    """The bank gets what `--model local:NAME` gives, and the loop the same model with its own tool calls."""
    url = ensure_ollama()
    return {"bank": local_model(name), "plain loop": Ollama(ensure_model(name, url), base_url=url)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument(
        "--threads", type=int, default=0, help="0 lets Ollama choose; use 1 on a busy machine"
    )
    parser.add_argument("--results", type=Path, help="by default, a file in .perdure/weak_models")
    parser.add_argument("--table", action="store_true", help="print the results so far, and run nothing")
    options = parser.parse_args()
    file = options.results or Path(f".perdure/weak_models/{Path(options.model).name}.jsonl")
    if not options.table:
        file.parent.mkdir(parents=True, exist_ok=True)
        models = real_models(options.model)
        with tempfile.TemporaryDirectory() as home, EmbeddedTemporal(Path(home), throwaway=True) as temporal:
            asyncio.run(measure(Harness(temporal, Path(home)), models, CASES, file, options.threads))
    print(table(read(file)))


if __name__ == "__main__":
    main()
