"""`App(mask=)`: people's text changes before the store or Temporal has it."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

import pytest
from pydantic import BaseModel, Field

from perdure import Agent, App, ask_user, node
from perdure.engine.client.starting import valid_input
from perdure.errors import DefinitionError, InputError
from perdure.http import Api, Identity
from perdure.store.tables import metadata
from perdure.testing import call

CARD = "4242424242424242"


def hide(text):
    return re.sub(r"\d{4,}", "#", text)


class Year(StrEnum):
    THIS = "2026"


@dataclass(frozen=True)
class Line:
    text: str


class Claim(BaseModel):
    lines: list[Line]
    more: dict[str, Any]
    tags: set[str]
    amount: Decimal
    day: date
    year: Year
    order: str = Field(default="1", pattern=r"^\d+$")


@node
def file_claim(claim: Claim) -> None: ...


claims, clerk = Agent("claims", strategy=file_claim), Agent("clerk", tools=[ask_user])
app = App([claims, clerk], mask=hide)


def test_each_string_of_a_typed_input_is_masked_and_nothing_else():
    kept = {"amount": "12345.00", "day": "2026-12-25", "year": "2026", "order": "1"}
    claim = Claim(lines=[Line(f"Card {CARD}")], more={CARD: [CARD, 12345]}, tags={CARD}, **kept)
    changed = {"lines": [{"text": "Card #"}], "more": {"#": ["#", 12345]}, "tags": ["#"]}
    assert valid_input(app, claims, claim) == changed | kept
    assert CARD in claim.lines[0].text
    with pytest.raises(InputError, match="order"):
        valid_input(app, claims, dict(claim) | {"order": CARD})
    with pytest.raises(DefinitionError, match="must return a string"):
        valid_input(App([clerk], mask=lambda text: None), clerk, CARD)


async def test_no_way_in_leaves_the_text_in_the_store_or_in_temporal(perdure):
    script = [call(ask_user, question="One?"), call(ask_user, question="Two?"), "Done."]
    async with perdure.client(app, model=script) as client:
        for _ in range(2):  # a repeated request is still known for the same one
            run = await Api(client).start(
                clerk, f"A {CARD}", Identity("ada"), session="s", key=perdure.settings.task_queue
            )
        await run.wait()
        await run.reply(f"B {CARD}")
        await run.wait()
        await client.start(clerk, f"C {CARD}", user="ada", session="s")
        await run.result()
        assert [m.text for m in await run.transcript() if "#" in m.text] == ["A #", "B #", "C #"]

        await client.schedules.create("masked", clerk, f"D {CARD}", every=timedelta(days=999))
        schedule = await client.temporal.get_schedule_handle("schedule/masked").describe()
        await client.schedules.delete("masked")
        history = await run.workflow.fetch_history()
        rows = [client.app.store.database.rows(table.select()) for table in metadata.tables.values()]
    kept = f"{schedule.raw_description} {history.events} {rows}"
    assert "D #" in kept and "B #" in kept and CARD not in kept
