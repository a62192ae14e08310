"""Runs that the release began finish on today's code. The judge is a log of effects outside Perdure."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from perdure.embedded.temporal import EmbeddedTemporal
from perdure.testing import Harness
from tests.engine.durability.world import World
from tests.fixtures.workers import ROOT, Workers, eventually
from tests.upgrade.app import app
from tests.upgrade.cases import CASES, SHORT_SLEEP, effects, for_each, take

RELEASE = "76df9b5"
ALL = [*CASES, SHORT_SLEEP]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the release's package, which a Python that starts there finds first."""
    archive = subprocess.run(["git", "archive", RELEASE, "perdure"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout lacks the release's commit, {RELEASE}. Fetch the whole history.")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def harness(request, tmp_path):
    """With an empty store, for the release to set up, and a server where no run's id is taken."""
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with EmbeddedTemporal(tmp_path, throwaway=True) as endpoint:
        harness = Harness(endpoint, tmp_path)
        harness.settings = harness.settings.model_copy(update={"database_url": url})
        yield harness


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD", str(tmp_path))
    return World()


def expected(*, after_upgrade):
    texts = {c.id: c.effects.replace("|", ",") if after_upgrade else c.effects.split("|")[0] for c in ALL}
    return {id: [each.strip() for each in text.split(",") if each.strip()] for id, text in texts.items()}


async def finish_the_schedule(client, world, upgraded_at):
    await eventually(lambda: client.list(agent="scheduled", status="succeeded", since=upgraded_at))
    await client.schedules.delete("often")

    async def each_run_has_stamped_once():
        runs = await client.list(agent="scheduled", limit=1000)
        return sorted(world.effects("often")) == sorted(f"stamp {run.id}" for run in runs)

    await eventually(each_run_has_stamped_once)


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_runs_of_every_kind_begun_on_the_release_finish_with_each_write_made_once(
    release, harness, world, tmp_path
):
    with Workers(harness.env, tmp_path) as workers:
        old = await workers.start("tests.upgrade.app:app", cwd=release)
        subprocess.run(
            [sys.executable, "-m", "tests.upgrade.release", str(old.pid)],
            env=os.environ | harness.env | {"PYTHONPATH": str(ROOT)},
            cwd=release,
            check=True,
        )
        await old.exited()
        assert {case.id: effects(case.id) for case in ALL} == expected(after_upgrade=False)

        for trap in tmp_path.glob("*.trap"):
            trap.unlink()
        upgraded_at = datetime.now(UTC)
        async with harness.client(app) as client:
            await finish_the_schedule(client, world, upgraded_at)
            await for_each(ALL, lambda case: take(case.after, client, case))
            assert {case.id: effects(case.id) for case in ALL} == expected(after_upgrade=True)
            assert [run.id for run in await client.list(limit=1000) if not run.has_ended] == []

        too_old = workers.spawn("tests.upgrade.app:app", cwd=release)
        assert await too_old.exited() == 1
        assert "newer" in too_old.output
