"""A minute without the store, without Temporal, and inside a tool: side by side, to pay for it once."""

import asyncio

import pytest

from perdure.embedded.temporal import EmbeddedTemporal
from perdure.testing import Harness
from tests.engine.durability.clerk import app
from tests.engine.durability.kit import reaches, results
from tests.fixtures.databases import Postgres

OUTAGE = 60


async def outlast(server, name, harness, world, **settings):
    """The server goes while one write is in flight, one run is between writes, and one waits."""
    world.trap(f"after pay {name}-flying1", "hold")
    world.trap(f"after look {name}-reading", "hold")
    async with harness.client(app, **settings) as client:
        waiting = await client.start("clerk", f"ask more; pay {name}-waiting")
        flying = await client.start("clerk", f"pay {name}-flying1; pay {name}-flying2")
        reading = await client.start("clerk", f"look {name}-reading; pay {name}-read")
        await reaches(waiting, "waiting")
        await world.sprung(f"after pay {name}-flying1")
        await world.sprung(f"after look {name}-reading")

        await asyncio.to_thread(server.stop)
        world.release(f"after pay {name}-flying1")
        world.release(f"after look {name}-reading")
        await asyncio.sleep(OUTAGE)
        await asyncio.to_thread(server.start)

        await waiting.wait()
        await waiting.reply("go on")
        for run in (waiting, flying, reading):
            await reaches(run, "succeeded")
        assert await results(flying) == [f"paid {name}-flying1", f"paid {name}-flying2"]
    paid = sorted(effect for effect in world.effects(name) if effect.startswith("pay"))
    assert paid == [f"pay {name}-{what}" for what in ("flying1", "flying2", "read", "waiting")]


async def block(harness, world):
    world.trap("before pay blocked", "hold")
    async with harness.client(app, task_queue=f"{harness.settings.task_queue}-blocked") as client:
        run = await client.start("clerk", "pay blocked")
        await world.sprung("before pay blocked")
        await asyncio.sleep(OUTAGE)
        world.release("before pay blocked")
        await reaches(run, "succeeded")
    assert world.effects("blocked") == ["pay blocked"]


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_runs_go_on_after_a_minute_without_the_store_or_temporal_or_in_a_tool(perdure, world, tmp_path):
    temporal = EmbeddedTemporal(tmp_path / "temporal", throwaway=True)
    with temporal as endpoint, Postgres(tmp_path / "postgres") as postgres:
        async with asyncio.TaskGroup() as both:
            both.create_task(outlast(postgres, "store", perdure, world, database_url=postgres.url))
            both.create_task(outlast(temporal, "temporal", Harness(endpoint, tmp_path), world))
            both.create_task(block(perdure, world))
