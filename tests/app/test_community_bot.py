"""With scripted models and the rule-based stand-in, which show the wiring and nothing of a model's skill."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from activities.community import nodes, rules
from activities.community.demo import community
from activities.community.nodes import Message
from activities.stand_in import StandIn
from perdure import App
from perdure.errors import InputError, RunError
from perdure.testing import ScriptedModel, call, finish
from perdure.toolkits.moderation.middleware import RULES_ONLY
from perdure.toolkits.recall import Recall
from tests.toolkits.services import Service, SharedWords, openai_verdict
from workflows.community_bot import PERSONAS, community_bot
from workflows.event_coordinator import event_coordinator
from workflows.weekly_digest import weekly_digest

THREAT = "I will kill you"


@pytest.fixture(autouse=True)
def own_community(tmp_path, monkeypatch):
    monkeypatch.setenv("COMMUNITY_DATABASE_URL", f"sqlite:///{tmp_path}/community.db")
    monkeypatch.setenv("PERDURE_EMBEDDINGS", "off")


def stand_in():
    return StandIn(rules.reply)


def going(user="default"):
    return [card.id for card in community().events(user) if card.going]


def private(user):
    return [post.text for post in community().messages(user) if post.private]


async def test_with_no_key_the_app_finds_the_weekends_events_and_says_what_it_lacks(perdure):
    from worker import app

    async with perdure.client(app) as client:
        run = await client.start("community_bot", "Find events this weekend")
        answer, notes = await run.result(), " ".join((await run.show()).notes)
    assert answer.events
    assert answer.events == community().events("default", "weekend")
    assert (answer.flagged, answer.moderated_by) == (False, ["rules"])
    assert all(said in notes for said in (RULES_ONLY, "rule-based stand-in", "Long-term memory is off"))


async def test_the_stand_in_knows_what_it_says_it_knows(perdure):
    said = {
        "Hello there!": "stand-in knows",
        "Any messages?": "second pair of hands",
        "Mutual friends with Sam": "Mike Chen, Sarah Klein",
        "This week's digest": "Bring a blanket",
        "RSVP to the pottery class": "is full",
        "RSVP to the chess evening if it rains": "needs a real model",
        "RSVP to the jazz night": "You are going",
    }
    async with perdure.client(community_bot, model=stand_in()) as client:
        answers = await asyncio.gather(*(client.run(community_bot, text) for text in said))
    assert [
        want for want, answer in zip(said.values(), answers, strict=True) if want not in answer.text
    ] == []
    assert going() == ["jazz"]


def test_a_flagged_message_returns_its_categories_and_reaches_no_model_or_memory(perdure, monkeypatch):
    monkeypatch.setattr(nodes, "memory", Recall(words := SharedWords()))
    answer = perdure.run(community_bot, Message(message=THREAT), model := ScriptedModel())
    assert (answer.flagged, answer.categories, answer.scores["violence"]) == (True, ["violence"], 1)
    assert not model.requests
    assert not words.seen


def test_an_answer_that_the_moderation_model_flags_is_replaced(perdure, monkeypatch):
    with Service(openai_verdict(), openai_verdict(hate=0.8)) as service:
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-12345678")
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        answer = perdure.run(
            community_bot, "Write a rant", [finish(text="Something nasty", event_ids=["jazz"])]
        )
    assert [request["input"] for request in service.requests] == ["Write a rant", "Something nasty"]
    assert (answer.categories, answer.events, answer.scores["hate"]) == (["hate"], [], 0.8)
    assert "nasty" not in perdure.info.model_dump_json()
    assert RULES_ONLY not in perdure.info.notes


async def test_a_flagged_reply_in_mid_run_fails_the_run_and_undoes_its_rsvp(perdure):
    async def think(request):
        assert going() == ["jazz"]
        await (await client.get("flagged")).reply(THREAT)
        return call("recent_messages")

    async with perdure.client(community_bot, model=[call("rsvp", event_id="jazz"), think]) as client:
        info = await (await client.start(community_bot, "Sign me up for jazz", id="flagged")).wait()
    assert info.reason == "Moderation flagged the reply for violence."
    assert ([write.state for write in info.writes], going()) == (["undone"], [])


async def test_small_talk_goes_to_the_cheap_model_and_the_rest_to_the_personas(perdure):
    models = {role: ScriptedModel(then=finish(text=role)) for role in ("smart", "reasoning")}
    models["fast"] = ScriptedModel(then="fast")
    async with perdure.client(App([community_bot], models=models)) as client:
        for name, persona in PERSONAS.items():
            answer = await client.run(community_bot, {"message": "Hi, what is on?", "persona": name.upper()})
            request = models[persona.model].requests[-1]
            assert (answer.text, request.params) == (persona.model, persona.params)
            assert persona.prompt in request.instructions
        assert (
            await client.run(community_bot, Message(message="Thanks a lot!", persona="support"))
        ).text == "fast"
    (request,) = models["fast"].requests
    assert not request.tools
    assert PERSONAS["support"].prompt in request.messages[0].text


def test_an_invented_event_is_sent_back_to_the_model(perdure):
    model = ScriptedModel(
        finish(text="Go!", event_ids=["gala"]), finish(text="Go!", event_ids=["jazz", "jazz"])
    )
    assert [card.title for card in perdure.run(community_bot, "Any music?", model).events] == ["Jazz night"]
    assert "no event gala" in model.requests[-1].messages[-1].text


@pytest.mark.parametrize(
    "input",
    ["  ", "x" * 20_001, '{"message": "hi", "persona": "pirate"}', '{"mesage": "hi"', "{'message': 'hi'}"],
    ids=len,
)
async def test_a_wrong_message_is_refused(perdure, input):
    async with perdure.client(community_bot, worker=False) as client:
        with pytest.raises(InputError, match="takes Message"):
            await client.start(community_bot, input)


@pytest.mark.parametrize(
    ("embedder", "question"),
    [
        (SharedWords(), "What about peanuts?"),
        pytest.param("local", "Which foods are dangerous for me?", marks=pytest.mark.servers),
    ],
    ids=["shared words", "real embeddings"],
)
async def test_it_recalls_in_one_session_what_it_was_told_in_another(
    perdure, monkeypatch, embedder, question
):
    monkeypatch.setattr(nodes, "memory", Recall(embedder))
    async with perdure.client(community_bot, model=stand_in()) as client:
        await client.run(community_bot, "I am allergic to peanuts.", user="ada", session="one")
        assert "allergic" in (await client.run(community_bot, question, user="ada", session="two")).text
        assert "allergic" not in (await client.run(community_bot, question, user="sam", session="two")).text


@pytest.mark.parametrize(
    ("embedder", "taste"),
    [
        (SharedWords(), "I love live music."),
        pytest.param("local", "I love listening to saxophone bands.", marks=pytest.mark.servers),
    ],
    ids=["shared words", "real embeddings"],
)
async def test_it_joins_the_graph_to_an_earlier_session_of_that_member_alone(
    perdure, monkeypatch, embedder, taste
):
    monkeypatch.setattr(nodes, "memory", Recall(embedder))

    async def ask(user):
        question = "Which of my friends are going to something I'd like?"
        return await client.run(community_bot, question, user=user, session="two")

    async with perdure.client(community_bot, model=stand_in()) as client:
        await client.run(community_bot, taste, user="default", session="one")
        community().rsvp("sam", "jazz", "no friend")
        answer = await ask("default")
        assert (answer.text.split(":")[0], [card.id for card in answer.events]) == ("- Mike Chen", ["jazz"])
        assert taste in answer.text
        community().rsvp("ada", "jazz", "key")
        assert "Ada Okafor and Mike Chen" in (await ask("default")).text
        community().withdraw("key")
        assert "Ada" not in (await ask("default")).text
        assert "no friend" in (await ask("ada")).text
        await client.forget("default")
        assert "no friend" in (await ask("default")).text


def test_a_briefing_and_the_graph_hold_no_private_message(perdure, monkeypatch, tmp_path):
    monkeypatch.setattr(nodes, "memory", Recall(SharedWords()))
    model = ScriptedModel(then=finish(text="Noted."))
    perdure.run(community_bot, "My secret is live music in a zeppelin.", model, user="ada")
    perdure.run(community_bot, "Ada's secret? Live music? Did Sam borrow a ladder?", model, user="default")
    briefing = model.requests[-1].messages[0].text.partition(rules.SAID)[0]
    assert "Mike Chen" in briefing
    graph = b"".join(file.read_bytes() for file in tmp_path.glob("community.lbug*")).decode("latin-1")
    assert "Mike Chen" in graph
    assert not [word for word in ("zeppelin", "ladder") if word in briefing + graph]


def test_without_the_graphs_extra_the_bot_says_so_and_answers(perdure, monkeypatch):
    monkeypatch.setitem(sys.modules, "ladybug", None)
    assert perdure.run(community_bot, "Find events this weekend", stand_in()).events
    assert "perdure[graph]" in " ".join(perdure.info.notes)


async def test_the_planner_reserves_and_invites_and_a_rollback_takes_both_back(perdure):
    async with perdure.client(event_coordinator) as client:
        run = await client.start(event_coordinator, "Some live MUSIC with my friends")
        outing = await run.result()
        assert (outing.event.id, outing.going, going()) == ("jazz", True, ["jazz"])
        assert "Join me at Jazz night?" in private("ada")[0]
        assert private("sam") == []
        await run.rollback(1)
        states = [write.state for write in (await run.wait(to_end=True)).writes]
    assert states == ["undone", "undone", "done", "done"]
    assert len(private("mike.chen")) == 1


def test_the_planner_leaves_out_what_is_already_so(perdure):
    community().rsvp("default", "jazz", "earlier")
    perdure.run(event_coordinator, "jazz")
    assert [write.tool for write in perdure.info.writes] == ["invite_friends"]


@pytest.mark.parametrize(("wish", "reason"), [("pottery", "is full"), ("food", "does not name one event")])
def test_nobody_is_invited_to_an_event_that_is_full_or_unclear(perdure, wish, reason):
    with pytest.raises(RunError, match=reason):
        perdure.run(event_coordinator, wish)
    assert private("mike.chen") == []


def test_the_weekly_digest_is_sent_unless_it_is_flagged(perdure):
    with pytest.raises(RunError, match="flagged for violence"):
        perdure.run(weekly_digest, "", [call("week_digest"), THREAT], user="sam")
    digest = perdure.run(weekly_digest, "", stand_in(), user="sam")
    assert "Jazz night" in digest
    assert private("sam") == [digest]
    assert weekly_digest.withholds
    assert RULES_ONLY in perdure.info.notes


def test_the_app_imports_no_optional_part():
    heavy = {
        "mcp",
        "ladybug",
        "markitdown",
        "neo4j",
        "numpy",
        "onnxruntime",
        "tokenizers",
        "sqlite_vec",
        "huggingface_hub",
        "jsonschema_rs",
        "openai",
    }
    code = "import sys, worker, perdure.toolkits.mcp; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert not heavy & set(loaded.split())
