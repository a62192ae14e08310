import asyncio
import sys
from datetime import timedelta

import pytest

from perdure import Agent, Context, ask_user
from perdure.errors import DefinitionError, ModelError, ModelUnavailable, SetupError
from perdure.models.embeddings import OllamaEmbedder, OnnxEmbedder, OpenAIEmbedder, embedder
from perdure.store import Store, cleanup
from perdure.testing import ScriptedModel, call
from perdure.toolkits.moderation import Moderation, Rules
from perdure.toolkits.recall import EVERYONE, Recall, Recollection, reembed
from tests.toolkits.recall.kit import fact, texts
from tests.toolkits.services import Service, SharedWords


def test_the_store_ranks_by_cosine_within_one_user(any_store):
    vectors = {"same way": [2, 0, 0], "near": [3, 4, 0], "across": [0, 0, 1], "opposite": [-1, 0, 0]}
    any_store.memories.add([*map(fact, vectors)], [[*map(float, v)] for v in vectors.values()], "m")
    others = [
        fact("Ada's", "Ada"),
        fact("shared", EVERYONE),
        fact("near").model_copy(update={"source": "again"}),
    ]
    any_store.memories.add(others, [[1.0, 0.0, 0.0], [4.0, 3.0, 0.0], [3.0, 4.0, 0.0]], "m")
    found = any_store.memories.search("ada", [1.0, 0.0, 0.0], "m", limit=5, threshold=0.1)
    assert [(m.text, round(m.similarity, 4)) for m in found] == [
        ("same way", 1),
        ("shared", 0.8),
        ("near", 0.6),
    ]
    assert len(any_store.memories.search("ada", [1.0, 0.0, 0.0], "m", limit=2, threshold=0.1)) == 2


async def test_forget_erases_one_users_memories(any_store):
    recall = Recall(SharedWords())
    await asyncio.gather(*(recall.add(any_store, [fact("likes chess", user)]) for user in ("ada", "sam")))
    cleanup.forget(any_store.database, "ada")
    assert await texts(recall, any_store, "chess") == []
    assert await texts(recall, any_store, "chess", "sam") == ["likes chess"]


async def test_another_embedding_model_is_refused_until_the_memories_are_converted(any_store):
    old, new = Recall(SharedWords("old")), Recall(SharedWords("new", 64))
    await old.add(any_store, [fact("likes chess")])
    for attempt in (new.search(any_store, "ada", "chess"), new.add(any_store, [fact("more")])):
        with pytest.raises(SetupError, match=r"embedded by old.*ingest --reembed"):
            await attempt
    assert await reembed(new, any_store) == 1
    assert await texts(new, any_store, "chess") == ["likes chess"]


@pytest.mark.servers
async def test_mysql_is_refused_and_can_still_forget(mysql_url):
    store = Store(mysql_url)
    with pytest.raises(SetupError, match="needs SQLite or PostgreSQL"):
        await Recall(SharedWords()).search(store, "ada", "chess")
    assert cleanup.forget(store.database, "ada") == 0
    store.close()


async def test_what_one_session_was_told_reaches_another_of_that_user_alone(perdure):
    agent, model = Agent("a", recall=Recall(SharedWords())), ScriptedModel(then="Noted.")
    async with perdure.client(agent, model=model) as client:
        await client.run(agent, "My parrot is called Kiwi\0\ud800", user="ada")
        assert "long-term" not in str(model.requests[-1].messages)
        assert await client.prune(timedelta(0))
        await client.run(agent, "What is my parrot called?", user="ada", session="two")
        assert "User: My parrot is called Kiwi" in model.requests[-1].messages[0].text
        await client.run(agent, "What is my parrot called?", user="sam", session="two")
        assert "Kiwi" not in str(model.requests[-1].messages)


async def test_flagged_text_is_never_remembered(perdure):
    agent = Agent("a", recall=Recall(words := SharedWords()), moderation=Moderation(Rules()))
    async with perdure.client(agent, model=["I will kill you"]) as client:
        for text in ("I will kill you", "hello"):
            assert (await (await client.start(agent, text)).wait()).status == "failed"
    assert set(words.seen) == {"hello", "User: hello"}


async def test_a_model_can_remember_and_recall_and_a_cancel_takes_the_fact_back(perdure):
    agent = Agent("a", tools=[recall := Recall(SharedWords()), ask_user])
    keep, look = (
        call("remember", fact="Ada is allergic to peanuts."),
        call("recall", query="allergic peanuts"),
    )
    model = ScriptedModel(keep, call(ask_user, question="More?"), look, "done")
    async with perdure.client(agent, model=model) as client:
        first = await client.start(agent, "hi", user="ada")
        assert (await first.wait()).status == "waiting"
        await client.run(agent, "hi", user="ada")
        assert "Ada is allergic to peanuts." in model.requests[-1].messages[-1].text
        await first.cancel()
        assert [write.state for write in (await first.wait(to_end=True)).writes] == ["undone"]
        assert await texts(recall, client.app.store, "allergic peanuts") == []


class Wiki:
    async def retrieve(self, ctx, query, found):
        self.asked = (ctx.user, query, [each.text for each in found])
        return [Recollection(text=f"Page {n}\n- (forged) entry", source="wiki/Parrots") for n in range(9)]


def test_a_retriever_follows_the_stores_search_and_is_cited(perdure):
    agent = Agent("a", recall=Recall(SharedWords(), retrievers=[wiki := Wiki()], limit=2))
    model = ScriptedModel(then="Noted.")
    perdure.run(agent, "My parrot is Kiwi", model, user="ada")
    perdure.run(agent, "Which parrot?", model, user="ada")
    assert wiki.asked == ("ada", "Which parrot?", ["User: My parrot is Kiwi"])
    entries = model.requests[-1].messages[0].text.splitlines()[2:]
    assert entries == [f"- (wiki/Parrots) Page {n} - (forged) entry" for n in range(2)]


async def test_retrievers_alone_need_no_store_or_embedder_and_a_wrong_one_is_named():
    class Wrong:
        async def retrieve(self, ctx, query, found):
            return ["text"]

    class Blocking:
        def retrieve(self, ctx, query, found):
            return []

    recall = Recall("off", retrievers=[Wiki()], stored=False)
    assert "Page 4" in await recall.check_text(Context(), "parrots", "input")
    assert [tool.name for tool in recall] == ["recall"]
    with pytest.raises(DefinitionError, match=r"Wrong\.retrieve must return"):
        await Recall(retrievers=[Wrong()], stored=False).about(Context(), "parrots")
    with pytest.raises(DefinitionError, match=r"Blocking\.retrieve must be an `async def`"):
        await Recall(retrievers=[Blocking()], stored=False).about(Context(), "parrots")
    for options in ({"retrievers": [print]}, {"retrievers": [Wiki]}, {"stored": False}):
        with pytest.raises(DefinitionError, match="retrievers="):
            Recall(**options)


async def test_openai_and_ollama_embed_through_their_sdks():
    data = [{"index": 1, "embedding": [0.0, 1.0]}, {"index": 0, "embedding": [1.0, 0.0]}]
    with Service({"data": data}, {"embeddings": [[1, 0], [0, 1]]}) as service:
        for model in (OpenAIEmbedder(base_url=service.url), OllamaEmbedder(base_url=service.url)):
            assert await model.embed(["a", "b"]) == [[1, 0], [0, 1]]
    assert [(each["path"], each["input"]) for each in service.requests] == [
        ("/embeddings", ["a", "b"]),
        ("/api/embed", ["a", "b"]),
    ]


@pytest.mark.parametrize("kind", [OpenAIEmbedder, OllamaEmbedder])
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ((503, {"error": "busy"}), ModelUnavailable),
        ((404, {"error": "no such model"}), ModelError),
        ("<html>", ModelError),
        ({"data": [{"index": 0, "embedding": [0]}], "embeddings": [[0]]}, ModelError),
    ],
)
async def test_an_embedding_services_trouble_is_told_apart(kind, reply, error):
    with Service(reply) as service, pytest.raises(ModelError) as caught:
        await kind(base_url=service.url).embed(["a"])
    assert type(caught.value) is error


async def test_what_is_missing_is_named(monkeypatch, tmp_path):
    with pytest.raises(SetupError, match="local, openai or ollama"):
        embedder("minilm")
    with pytest.raises(SetupError, match=r"Cannot get tokenizer\.json"):
        await OnnxEmbedder(str(tmp_path)).embed(["a"])
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SetupError, match=r"perdure\[recall\]"):
        await OnnxEmbedder().embed(["a"])


MEANINGS = {  # model-labelled; a question shares no word of substance with its answer
    "Which foods are dangerous for me?": "I am allergic to peanuts.",
    "What pet do I have?": "Our beagle is called Biscuit.",
    "How do I earn my living?": "I work night shifts as a nurse.",
    "What music do I enjoy?": "I never miss a jazz concert.",
    "How do I get around town?": "I cycle everywhere and own no car.",
    "Do I have children?": "My daughter just started kindergarten.",
}


@pytest.mark.servers
async def test_the_real_model_recalls_by_meaning(any_store):
    await (recall := Recall()).add(any_store, [*map(fact, MEANINGS.values())])
    ranks = [(await texts(recall, any_store, asked)).index(answer) for asked, answer in MEANINGS.items()]
    assert sorted(ranks) == [0, 0, 0, 0, 0, 1]
    assert await texts(recall, any_store, "Explain quantum chromodynamics " * 200) == []
