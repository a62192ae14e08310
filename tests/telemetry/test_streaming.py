import asyncio

import pytest

from perdure import Event
from perdure.http import Api
from perdure.text import PREVIEW
from tests.http.kit import follow, serving
from tests.models.server import MockProvider, Say, Truncated
from tests.telemetry.shop import app, staller, talker


def shown(events):
    """What a reader that obeys `discard` has on its screen after each event."""
    screens = [""]
    for kind, text in events:
        if kind in ("text", "discard"):
            screens.append(screens[-1] + text if kind == "text" else "")
    return screens[1:]


@pytest.mark.slow
async def test_text_from_another_process_arrives_as_it_is_written_and_a_retry_discards_it(
    perdure, workers, tmp_path
):
    long = "word " * PREVIEW + "far-past-the-preview"
    with MockProvider(Truncated(Say("A false start")), Say(long)) as provider:
        env = {**provider.env, "GO": tmp_path / "go"}
        first, second = (workers.spawn("tests.telemetry.shop:app", **env) for _ in range(2))
        async with perdure.client(app, worker=False) as client, serving(Api(client).server()) as http:

            async def both_ways(run, on_text=None):
                by_http, seen = asyncio.create_task(follow(http, run.id)), []
                async for news in run.follow():
                    if isinstance(news, Event):
                        seen.append((news.kind, news.text))
                        if news.kind == "text" and on_text:
                            await on_text()
                assert [(kind, data["text"]) for _, kind, data in await by_http if kind != "status"] == seen
                history = (await run.workflow.fetch_history()).events
                return shown(seen), b"".join(event.SerializeToString() for event in history)

            screens, history = await both_ways(await client.start(talker, "Talk"))
            assert screens[-1] == long
            assert (b"far-past-the-preview" in history, b"false start" in history) == (False, False)

            async def kill_the_speaker_once():
                if first.is_alive and second.is_alive:
                    (activity,) = (await run.describe()).raw_description.pending_activities
                    workers.with_pid(int(activity.last_worker_identity.partition("@")[0])).kill()
                else:
                    env["GO"].touch()

            await asyncio.gather(first.ready(), second.ready())
            run = await client.start(staller, "Talk")
            screens, history = await both_ways(run, kill_the_speaker_once)
            assert screens == ["Half ", "", "Half ", "Half and the rest."]
            assert b"Half " not in history
