import pytest
from sqlalchemy import select

from perdure import Agent, Memory, Summary, ask_user, write_tool
from perdure.errors import WrongState
from perdure.store.tables import metadata
from perdure.testing import call
from tests.memory.kit import Scribe


@write_tool
def save(text: str) -> str:
    """Save a text."""
    return f"saved {text}" + " ok" * 400


agent = Agent("a", tools=[ask_user, save], cache=60, memory=Memory(compression=Summary(), threshold=400))


def dump(store):
    return {
        name: [dict(row) for row in store.database.rows(select(t))] for name, t in metadata.tables.items()
    }


async def test_forget_leaves_no_row_and_no_byte_of_the_user_and_spares_the_others(perdure):
    lines = [
        "Hello.",
        call(ask_user, question="Which zebra?"),
        call(save, text="zebra"),
        "The zebra is saved.",
    ]
    model = Scribe(*lines, then=lambda request: str(len(request.messages)), notes="A zebra.")
    async with perdure.client(agent, model=model) as client:
        store = client.app.store
        await client.run(agent, "Hi.", user="bob", session="s")
        before = dump(store)

        run = await client.start(agent, "My zebra.", user="ada-lovelace", session="s")
        await run.wait()
        with pytest.raises(WrongState, match="Cancel them first"):
            await client.forget("ada-lovelace")
        await client.run(agent, "That zebra.", user="ada-lovelace", session="s")
        assert model.read
        grown = {name for name, rows in dump(store).items() if rows != before[name]}
        assert grown >= {f"perdure_{name}" for name in ("values", "writes", "events", "charges", "replies")}

        await client.forget("ada-lovelace")
        assert dump(store) == before
        for file in perdure.settings.home.glob("store.db*"):
            assert b"zebra" not in (content := file.read_bytes()) and b"lovelace" not in content
        assert await client.run(agent, "Who am I?", user="ada-lovelace", session="s") == "1"
        assert await client.run(agent, "And I?", user="bob", session="s") == "3"
