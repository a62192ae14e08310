"""Tokens saved and facts kept by each method of compression, on made-up bank conversations.

    python benchmarks/compression.py --model anthropic:claude-haiku-5-5
    python benchmarks/compression.py --model ollama:llama3.2 --turns 20 --seeds 1 --max-tokens 400

A fact is kept if its value is still in the conversation, in any letter case. That does not show that the
notes say the right thing about it, or that they invent nothing: read them with --notes.
"""

import argparse
import asyncio
import json
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from perdure import App, Compression, Concept, Facts, Summary
from perdure.errors import ModelError
from perdure.memory.exchanges import is_summary
from perdure.memory.history import estimate_tokens
from perdure.memory.transcribe import transcribe
from perdure.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from perdure.models import Model, ModelParams, Request, Response

START = datetime(2026, 1, 1, tzinfo=UTC)
SHOPS = ("Corner Grocer", "City Transit", "Bean There", "Fuel Stop", "Page Turner", "Noodle Bar")

METHODS: dict[str, Compression] = {
    "all": Summary(),
    "last": Summary(keep=8),
    "since": Summary(),  # keeps the last fifth of the time, which depends on the conversation
    "chunks": Summary(chunk=20, words=60),
    "facts": Facts(
        [
            Concept("city", "The city that the customer has moved to"),
            Concept("email", "The customer's email address"),
            Concept("payees", "Each person whom money was sent to", many=True),
            Concept("disputes", "The id of each dispute that was opened", many=True),
        ]
    ),
}


def turn(said: str, tool: str, arguments: object, result: object, reply: str) -> list[Message]:
    call = ToolCall(id="", name=tool, arguments=json.dumps(arguments))
    return [
        UserMessage(kind="task", text=said),
        AssistantMessage(calls=(call,)),
        ToolResult(call_id="", name=tool, text=json.dumps(result, separators=(",", ":"))),
        AssistantMessage(text=reply),
    ]


def routine(dice: random.Random) -> list[Message]:
    rows = [{"merchant": shop, "amount": f"{dice.uniform(3, 90):.2f}"} for shop in dice.sample(SHOPS, 5)]
    reply = f"Your latest payment was ${rows[0]['amount']} at {rows[0]['merchant']}. Nothing looks unusual."
    return turn("What did I spend lately?", "get_transactions", {"limit": 5}, rows, reply)


def planted(dice: random.Random) -> dict[str, list[Message]]:
    """Six turns, each by the value that should be remembered of it."""
    city = dice.choice(("Tucson", "Duluth", "Spokane", "Savannah"))
    email = f"{dice.choice(('kestrel', 'marmot', 'juniper'))}@example.com"
    turns = {
        city: turn(f"I have moved to {city}.", "update_profile", {"city": city}, "ok", "Noted."),
        email: turn(f"Write to me at {email}.", "update_profile", {"email": email}, "ok", "Noted."),
    }
    for name in dice.sample(("Okafor", "Lindqvist", "Tanaka", "Moreau", "Castillo"), 2):
        sent = {"recipient": name, "amount": dice.randrange(10, 90)}
        turns[name] = turn(
            f"Send ${sent['amount']} to {name}.", "transfer_money", sent, "sent", "It is sent."
        )
    for number in dice.sample(range(1000, 10_000), 2):
        id, shop = f"D-{number}", dice.choice(SHOPS)
        said, reply = f"{shop} charged me twice.", f"I have opened dispute {id}."
        turns[id] = turn(said, "open_dispute", {"merchant": shop}, {"dispute_id": id}, reply)
    return turns


def conversation(seed: int, length: int) -> tuple[list[Message], list[str]]:
    """A session of `length` turns and then a new task, with the facts planted in it."""
    dice = random.Random(seed)
    facts = planted(dice)
    turns = [*facts.values(), *(routine(dice) for _ in range(length - len(facts)))]
    dice.shuffle(turns)
    messages = [
        *(message for each in turns for message in each),
        UserMessage(kind="task", text="Hello again."),
    ]
    dated = [m.model_copy(update={"at": START + timedelta(minutes=n)}) for n, m in enumerate(messages)]
    return dated, list(facts)


class Counted(Model):
    def __init__(self, model: Model, tally: Counter[str]) -> None:
        self.name, self.context_window = model.name, model.context_window
        self._model, self._tally = model, tally

    async def complete(self, request: Request) -> Response:
        response = await self._model.complete(request)
        self._tally["read"] += sum(usage.input_tokens for usage in response.usage)
        return response


async def measure(name: str, model: Model, options: argparse.Namespace) -> str:
    """One row of the table."""
    tally = Counter[str]()
    params = ModelParams(temperature=0, max_tokens=options.max_tokens, timeout=3600)
    for seed in range(options.seeds):
        before, facts = conversation(seed, options.turns)
        method = replace(METHODS[name], params=params)
        if name == "since":
            method = replace(method, keep=START + timedelta(minutes=len(before) * 0.8))
        try:
            after = await method.compress(before, Counted(model, tally))
        except ModelError as error:
            return f"| {name} | failed: {error} | | | {tally['read']:,} |"
        notes = transcribe(filter(is_summary, after)).lower()
        verbatim = transcribe(message for message in after if not is_summary(message)).lower()
        at_risk = [fact for fact in facts if fact.lower() not in verbatim]
        lost = [fact for fact in at_risk if fact.lower() not in notes]
        tally.update(before=estimate_tokens(before), after=estimate_tokens(after))
        tally.update(facts=len(facts), at_risk=len(at_risk), lost=len(lost))
        if options.notes:
            print(f"\n{name}, seed {seed}, lost {lost}:\n{transcribe(filter(is_summary, after))}\n")
    saved = f"{1 - tally['after'] / tally['before']:.0%} ({tally['before']:,} to {tally['after']:,})"
    kept, noted = (f"{tally[key] - tally['lost']} of {tally[key]}" for key in ("facts", "at_risk"))
    return f"| {name} | {saved} | {kept} | {noted} | {tally['read']:,} |"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True, help="the summariser: provider:name, or a role")
    parser.add_argument("--turns", type=int, default=60, help="in each conversation; 6 hold a fact")
    parser.add_argument("--seeds", type=int, default=3, help="how many conversations")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--max-tokens", type=int, help="for each reply; a small model may never stop")
    parser.add_argument("--notes", action="store_true", help="print what the model wrote")
    options = parser.parse_args()
    if options.turns < 6 or options.seeds < 1:
        parser.error("it takes at least 6 turns and 1 seed")
    model = await asyncio.to_thread(App([]).model, options.model, options.model)
    print(f"Summarised by {model.name}: {options.seeds} conversations of {options.turns} turns.\n")
    print("| Method | Tokens saved (estimated) | Facts kept | Of those summarised | Tokens read |")
    print("|---|---|---|---|---|")
    for name in options.methods:
        print(await measure(name, model, options), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
