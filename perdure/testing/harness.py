"""Running agents in a test."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from copy import copy
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from temporalio.client import Client as Temporal

from perdure.agents.agent import Agent
from perdure.agents.options import UnknownOption
from perdure.app import App
from perdure.embedded.temporal import Endpoint
from perdure.engine.client.client import Client
from perdure.engine.client.status import RunInfo
from perdure.engine.connection import Connection
from perdure.engine.converters import data_converter
from perdure.errors import RunError
from perdure.settings import Settings
from perdure.store import Store
from perdure.testing.scripted import Script, as_model

In = TypeVar("In")
Out = TypeVar("Out")

DEADLINE = 120


class Harness:
    """A real Temporal server, with a store and a task queue for this test alone."""

    def __init__(self, endpoint: Endpoint, home: Path) -> None:
        self.endpoint = endpoint
        self.settings = Settings(
            home=home, database_url=None, task_queue=f"test-{uuid4().hex}", model=None, shutdown_grace=0
        )
        self.info: RunInfo | None = None  # of the last `run`

    def run(
        self,
        agent: Agent[In, Out],
        input: In,
        model: Script | None = None,
        *,
        replies: Sequence[str] = (),
        user: str = "default",
        session: str | None = None,
        metadata: Mapping[str, str] | None = None,
        deps: object = None,
    ) -> Out:
        """Run an agent to its end, giving `replies` to its questions. Raises unless it succeeds."""

        async def drive() -> Out:
            async with asyncio.timeout(DEADLINE), self.client(agent, model=model, deps=deps) as client:
                run = await client.start(agent, input, user=user, session=session, metadata=metadata)
                answers = list(replies)
                while (info := await run.wait()).status == "waiting" and info.question and answers:
                    await run.reply(answers.pop(0), question_id=info.question.id)
                self.info = info
                if not info.has_ended:
                    raise RunError(f"The run is {info.status}: {info.reason or info.question}")
                return await run.result()

        return asyncio.run(drive())

    @asynccontextmanager
    async def client(
        self,
        *agents: Agent[Any, Any] | App,
        model: Script | None = None,
        worker: bool = True,
        deps: object = None,
        **settings: object,
    ) -> AsyncIterator[Client]:
        """A client of an app, or of some agents, with a worker. `model` stands in for every model.

        `deps` replaces what the app's lifespan would yield, and the lifespan is then not entered.
        """
        app = self.app(*agents, model=model, **settings)
        if deps is not None:
            app.lifespan = nullcontext(deps)
        temporal = await Temporal.connect(self.endpoint.address, data_converter=data_converter(app.codec))
        client = Client(Connection(app, temporal, self.endpoint.ui_url))
        try:
            async with client.worker() if worker else nullcontext():
                yield client
        finally:
            app.store.close()

    def app(self, *agents: Agent[Any, Any] | App, model: Script | None = None, **settings: object) -> App:
        """A copy of an app, or a new one of some agents, on this test's store and queue."""
        given = agents[0] if isinstance(agents[0], App) else App(a for a in agents if isinstance(a, Agent))
        app = copy(given)
        if unknown := settings.keys() - Settings.model_fields.keys():
            raise UnknownOption(f"There is no setting {', '.join(sorted(unknown))}.")
        app.settings = self.settings.model_copy(update=settings)
        app.store = Store(app.settings.store_url)
        app.override = None if model is None else as_model(model)
        return app

    @property
    def env(self) -> dict[str, str]:
        """The variables that put another process on this test's server, store and queue."""
        return {
            "TEMPORAL_ADDRESS": self.endpoint.address,
            "PERDURE_HOME": str(self.settings.home),
            "PERDURE_DATABASE_URL": self.settings.store_url,
            "PERDURE_TASK_QUEUE": self.settings.task_queue,
        }
