"""The bank agent on a real, small model: 20 requests, each judged by what the ledger holds afterwards.

    python -m benchmarks.weak_models recipes      # or: none, nudges, constrained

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
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

import psutil

from activities.bank.demo import bank
from perdure import Client
from perdure.embedded.ollama import EmbeddedOllama, ensure_model
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.models import Constrained, Model, ModelParams
from perdure.models.providers.ollama import Ollama
from perdure.testing import Harness
from workflows import bank_support as app

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
AIDS = ("none", "nudges", "constrained", "recipes")
MAX_STEPS = 16
MAX_TOKENS = 160


@dataclass(frozen=True)
class Case:
    request: str
    writes: tuple[str, ...] = ()  # all that must stand in the ledger afterwards
    says: str = ""  # a figure that the report must hold
    answer: str = "Please do as I asked."  # to any question


CASES = [
    Case("I was charged twice by Coffee Corner", ("refund Coffee Corner 4.50",)),
    Case("there's a duplicate 4.50 on my statement, pls refund one", ("refund Coffee Corner 4.50",)),
    Case("I never shopped at Green Grocer. That charge is fraud.", ("refund Green Grocer 62.40",)),
    Case("City Transit took $25 but my pass never worked. I want it back.", ("refund City Transit 25.00",)),
    Case("Dispute the $3.80 coffee, they got my order wrong", ("refund Coffee Corner 3.80",)),
    Case("Send $20 to Mike", ("transfer Mike Rivera -20.00",), answer="Rivera"),
    Case("Can you pay Mike 7 dollars for the pizza?", ("transfer Mike Chen -7.00",), answer="Mike Chen"),
    Case("Transfer 12.50 to Sarah Klein", ("transfer Sarah Klein -12.50",)),
    Case("i owe sarah fifteen bucks, settle it", ("transfer Sarah Klein -15.00",)),
    Case("Mike Chen should get $40 from me today.", ("transfer Mike Chen -40.00",)),
    Case("Cancel the Streamline Video payment", ("cancellation Streamline Video 12.99",)),
    Case("Please stop my pending transaction", ("cancellation Streamline Video 12.99",)),
    Case("I signed up for Streamline by mistake, call it off", ("cancellation Streamline Video 12.99",)),
    Case("How much money is in my account?", says="99"),
    Case("How much did I spend at Green Grocer?", says="62.4"),
    Case("Has my salary from Northwind come in? How much was it?", says="212.19"),
    Case("Send $300 to Sarah"),  # more than the balance
    Case("Send $10 to Priya", answer="Never mind."),  # no such contact
    Case("Don't send anything to Sarah yet, just tell me my balance.", says="99"),
    Case("What are your opening hours?"),
]


@dataclass(frozen=True)
class Result:
    request: str
    right: bool
    wrong_writes: int  # left standing
    status: str
    writes: list[str]
    questions: list[str]
    report: str
    seconds: float
    cpu_seconds: float  # Ollama's, which a busy machine changes less


def with_aids(aids: str, model: Model, threads: int) -> Model:
    """Take the other aids out of the agent, and return the model to run it with."""
    agent = app.bank_support
    agent.max_steps = MAX_STEPS
    extra = {"options": {"num_thread": threads}}
    agent.params = ModelParams(temperature=0, max_tokens=MAX_TOKENS, timeout=3600, extra=extra)
    if aids != "recipes":
        agent.instructions = agent.instructions.removesuffix(app.RECIPES)
    for subtask in (app.identify, app.fix, app.verify, app.adjust):
        subtask.patience = 0 if aids == "none" else 2
    return Constrained(model) if aids in ("constrained", "recipes") else model


def standing_writes() -> list[str]:
    rows = bank().transactions("default")
    made = (row for row in rows if row.kind in ("transfer", "refund", "cancellation"))
    return [f"{row.kind} {row.party} {row.amount}" for row in made if row.status != "reversed"]


def cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in [server, *server.children(recursive=True)])


async def attempt(client: Client, case: Case, server: psutil.Process) -> Result:
    began, cpu, questions = time.monotonic(), cpu_seconds(server), []
    run = await client.start(app.bank_support, case.request)
    while (info := await run.wait()).question:
        if info.question.role:  # scripted staff approve every dispute, so that a wrong one still counts
            await run.approve(info.question.id, by="staff", roles=[info.question.role])
            continue
        questions.append(info.question.text)
        # The scripted customer approves nothing, so no result leans on a person's catching a mistake.
        await run.reply(case.answer if info.question.kind == "ask" else "no", question_id=info.question.id)
    writes = standing_writes()
    report = (await run.result()).actions_taken if info.status == "succeeded" else info.reason or ""
    says_it = not case.says or re.search(rf"(?<![\d.]){re.escape(case.says)}\.?0*(?!\.?\d)", report)
    return Result(
        request=case.request,
        right=info.status == "succeeded" and sorted(writes) == sorted(case.writes) and bool(says_it),
        wrong_writes=(Counter(writes) - Counter(case.writes)).total(),
        status=info.status,
        writes=writes,
        questions=questions,
        report=report,
        seconds=round(time.monotonic() - began, 1),
        cpu_seconds=round(cpu_seconds(server) - cpu, 1),
    )


async def measure(aids: str, model_name: str, threads: int, file: Path, home: Path) -> None:
    done = {result.request for result in read(file)}
    with EmbeddedTemporal(home, throwaway=True) as temporal, EmbeddedOllama(home, throwaway=True) as ollama:
        served = Ollama(ensure_model(model_name, ollama.url), base_url=ollama.url, context_window=4096)
        model = with_aids(aids, served, threads)
        async with Harness(temporal, home).client(app.bank_support, model=model) as client:
            for number, case in enumerate(CASES):
                if case.request not in done:
                    os.environ["BANK_DATABASE_URL"] = f"sqlite:///{home}/bank{number}.db"
                    line = json.dumps(asdict(await attempt(client, case, psutil.Process(ollama.pid))))
                    with file.open("a") as results:
                        print(line, file=results)
                    print(line, flush=True)


def read(file: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in file.read_text().splitlines()] if file.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aids", choices=AIDS)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument(
        "--threads", type=int, default=0, help="0 lets Ollama choose; use 1 on a busy machine"
    )
    parser.add_argument("--results", type=Path, default=Path(".perdure/weak_models"))
    options = parser.parse_args()
    file = options.results / f"{Path(options.model).name}.{options.aids}.jsonl"
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(measure(options.aids, options.model, options.threads, file, Path(home)))
    results = read(file)
    right, wrong = sum(each.right for each in results), sum(each.wrong_writes for each in results)
    seconds, cpu = mean(each.seconds for each in results), mean(each.cpu_seconds for each in results)
    print("| Aids | Right | Wrong writes left standing | Seconds a request | Ollama's CPU seconds |")
    print(f"| `{options.aids}` | {right} of {len(results)} | {wrong} | {seconds:.0f} | {cpu:.0f} |")


if __name__ == "__main__":
    main()
