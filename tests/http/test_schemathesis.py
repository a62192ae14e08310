import asyncio
import json
import os

import pytest

from perdure.http import Api, BearerJWT, Limits
from perdure.testing import ScriptedModel, call
from tests.http.kit import SECRET, app, serving, token
from tests.http.process import PROGRAMS

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "8")

# Most requests go to a run that exists, and a stream may be endless.
CONFIG = """
max-stream-events = 1

[dictionaries.runs]
values = {ids}

[parameters]
"path.id" = {{ dictionary = "runs", probability = 0.8 }}
"query.meta" = "tenant=acme"  # no pattern can say that a value is printable
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
async def test_generated_requests_get_the_answers_that_openapi_promises(perdure, tmp_path, monkeypatch):
    view = Api.view  # a turn behind a question would sit out its whole wait
    monkeypatch.setattr(Api, "view", lambda api, run, caller, wait: view(api, run, caller, min(wait, 0.05)))
    model = ScriptedModel(then=call("pay", amount=500))
    async with perdure.client(app, model=model) as client:
        inputs = {"quote": {"item": "tea"}, "asker": "?", "clerk": "Pay"}
        runs = [await client.start(agent, input) for agent, input in inputs.items()]
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(ids=json.dumps([run.id for run in runs])))
        api = Api(client, authenticate=BearerJWT(secret=SECRET), limits=Limits(rate=10**6))
        async with serving(api.server()) as http:
            process = await asyncio.create_subprocess_exec(
                *(
                    "schemathesis",
                    "run",
                    str(http.base_url.join("/openapi.json")),
                    "--checks=all",
                    "--seed=1",
                ),
                *("--phases=coverage,fuzzing", f"--max-examples={EXAMPLES}", "--request-timeout=60"),
                f"--header=Authorization: Bearer {token('olga', operator=True, exp=2**32)}",
                cwd=tmp_path,
                env={**os.environ, "PATH": PROGRAMS},
            )
            assert await process.wait() == 0
