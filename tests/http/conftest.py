from contextlib import asynccontextmanager

import pytest

from perdure.http import Api, BearerJWT, Limits
from tests.http import kit


@pytest.fixture
def served(perdure):
    """`async with served(...) as http`: the kit's agents behind JWTs, called as ada."""
    kit.ledger.clear()

    @asynccontextmanager
    async def serve(*script, worker=True, **limits):
        async with perdure.client(kit.app, model=script, worker=worker) as client:
            limits = Limits(**{"rate": 100_000, **limits})
            api = Api(client, authenticate=BearerJWT(secret=kit.SECRET), limits=limits)
            async with kit.serving(api.server(), headers=kit.bearer("ada")) as http:
                yield http

    return serve
