import pytest

from tests.engine.durability.clerk import app
from tests.engine.durability.world import World


@pytest.fixture(autouse=True)
def world(tmp_path_factory, monkeypatch):
    world = World(tmp_path_factory.mktemp("world"))
    monkeypatch.setenv("WORLD", str(world.folder))
    yield world
    world.release()


@pytest.fixture
async def client(perdure):
    """Of the clerk, with a worker in this process."""
    async with perdure.client(app) as client:
        yield client


@pytest.fixture
async def remote(perdure):
    """Of the clerk, with no worker."""
    async with perdure.client(app, worker=False) as client:
        yield client
