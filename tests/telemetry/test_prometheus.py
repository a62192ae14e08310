import asyncio
import re
import socket

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from perdure import Agent, App, Ask, Steps, each, node, strategy, write_tool
from tests.engine.durability.kit import reaches
from tests.fixtures.workers import ROOT, eventually


@write_tool(approval=True)
def pay() -> str:
    raise ConnectionError


@strategy
async def paying(steps: Steps, input: str) -> str:
    return await steps.call(pay)


@node
async def stall(input: str) -> str:
    await asyncio.sleep(600)
    return input


app = App(
    [Agent("payer", strategy=paying), Agent("asker", strategy=each(Ask())), Agent("slow", strategy=stall)]
)


@pytest.mark.slow
async def test_a_worker_serves_slots_waits_and_unknown_writes_also_after_a_restart(perdure, workers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    settings = {"PERDURE_METRICS_PORT": port, "PERDURE_TOOL_SLOTS": 7}

    def scrape():
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=60).text
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def figures(*names, kind=None):
        samples = [each for each in scrape() if each.labels.get("perdure_kind") == kind]
        return [sum(each.value for each in samples if each.name == f"perdure_{name}") for name in names]

    first = await workers.start(f"{__name__}:app", **settings)
    async with perdure.client(app, worker=False) as client:
        approved, waiting = [await client.start("payer", "Pay") for _ in range(2)]
        asked, cancelled = [await client.start("asker", ["One?", "Two?"]) for _ in range(2)]
        await eventually(lambda: figures("waits_open", kind="question") == [4])
        await approved.reply("yes", question_id=(await reaches(approved, "waiting")).question.id)
        await asked.reply("Yes.", question_id=(await reaches(asked, "waiting")).question.id)
        await cancelled.cancel()
        for run, status in ((approved, "paused"), (waiting, "waiting"), (cancelled, "cancelled")):
            await reaches(run, status)
        for kind in ("question", "approval"):
            await eventually(
                lambda k=kind: figures("waits_open", "wait_duration_seconds_count", kind=k) == [1, 1]
            )
        first.kill()

        await workers.start(f"{__name__}:app", **settings)
        assert figures("writes_unknown") == [1]
        for kind in ("question", "approval"):
            count, age = figures("waits_open", "waits_oldest_seconds", kind=kind)
            assert (count, 0 < age < 600) == (1, True)
        slow = await client.start("slow", "Wait")
        await eventually(lambda: figures("slots_used", "slots_limit", kind="tool") == [1, 7])
        alerts = (ROOT / "docs/guides/observability.md").read_text().partition("```yaml")[2]
        served = {name for sample in scrape() for name in (sample.name, *sample.labels)}
        assert set(re.findall(r"(?:perdure|gen_ai)_\w+", alerts)) <= served
        await slow.workflow.terminate()
