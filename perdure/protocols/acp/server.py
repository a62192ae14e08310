"""The methods of ACP, for one agent and one user."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from acp import RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from perdure.errors import InputError, NotFound, PerdureError
from perdure.protocols.acp.editor import Editor
from perdure.protocols.acp.prompts import may_embed, read_prompt
from perdure.protocols.acp.session import ServedAgent, Session
from perdure.redaction import redact
from perdure.text import explain, preview

PROTOCOL_VERSION = 1
INVALID_PARAMS, INTERNAL_ERROR, NOT_FOUND = -32602, -32603, -32002
OWN_SESSION = re.compile(r"acp-[0-9a-f]{32}")
LAST_ANSWERS = 0.1  # seconds, for requests that came just before the input ended

Routes = dict[str, tuple[type[BaseModel], Callable[[Any], Awaitable[BaseModel | None]]]]


class AcpServer:
    def __init__(self, served: ServedAgent) -> None:
        self._served = served
        self._sessions: dict[str, Session] = {}
        self._is_closing = False
        self._takes_embedded = may_embed(served.client.app, served.agent)
        # The SDK's own router lets the keys of `_meta` replace a request's parameters.
        self._requests: Routes = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "authenticate": (schema.AuthenticateRequest, self._authenticate),
            "session/new": (schema.NewSessionRequest, self._new_session),
            "session/load": (schema.LoadSessionRequest, self._load_session),
            "session/prompt": (schema.PromptRequest, self._prompt),
        }
        self._notifications: Routes = {"session/cancel": (schema.CancelNotification, self._cancel)}

    async def serve(self, input: BinaryIO, output: BinaryIO) -> None:
        """Until the input ends. Open turns stay open."""
        self._connection = Connection(self._handle, *await _streams(input, output), listening=False)
        try:
            await self._connection.main_loop()
            await asyncio.sleep(LAST_ANSWERS)
        finally:
            self._is_closing = True
            for session in self._sessions.values():
                session.close()
            await self._connection.close()

    async def _handle(self, method: str, params: object, is_notification: bool) -> BaseModel | None:
        route = (self._notifications if is_notification else self._requests).get(str(method))
        if route is None:
            if is_notification:
                return None
            raise RequestError.method_not_found(method)
        try:
            request = route[0].model_validate(params)
        except ValidationError as error:
            raise RequestError(INVALID_PARAMS, f"The parameters are wrong: {explain(error)}.") from None
        try:
            return await route[1](request)
        except PerdureError as error:
            code = INVALID_PARAMS if isinstance(error, InputError) else INTERNAL_ERROR
            raise RequestError(
                NOT_FOUND if isinstance(error, NotFound) else code, redact(str(error))
            ) from None

    async def _initialize(self, request: schema.InitializeRequest) -> schema.InitializeResponse:
        takes = schema.PromptCapabilities(image=True, audio=False, embedded_context=self._takes_embedded)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=takes,
                mcp_capabilities=schema.McpCapabilities(http=False, sse=False),
            ),
            agent_info=schema.Implementation(
                name="perdure", title=self._served.agent.name, version=version("perdure")
            ),
            auth_methods=[],
        )

    async def _authenticate(self, request: schema.AuthenticateRequest) -> None:
        raise InputError("This agent has no method of authentication, and needs none.")

    async def _new_session(self, request: schema.NewSessionRequest) -> schema.NewSessionResponse:
        id = f"acp-{uuid4().hex}"
        self._sessions[id] = self._session(id, request)
        return schema.NewSessionResponse(session_id=id)

    async def _load_session(self, request: schema.LoadSessionRequest) -> schema.LoadSessionResponse:
        id = request.session_id
        session = self._session(id, request)
        runs = await session.runs()
        if not runs and not OWN_SESSION.fullmatch(id):  # a session is stored with its first prompt
            raise NotFound(f"There is no session {preview(id, 60)!r}.")
        if earlier := self._sessions.pop(id, None):
            earlier.close()
        await session.load(runs)
        self._sessions[id] = session
        return schema.LoadSessionResponse()

    def _session(self, id: str, request: schema.NewSessionRequest | schema.LoadSessionRequest) -> Session:
        cwd = Path(request.cwd)
        if not cwd.is_absolute():
            raise InputError(f"cwd must be an absolute path, unlike {preview(request.cwd, 200)!r}.")
        unused = [server.name for server in request.mcp_servers or ()]
        return Session(self._served, Editor(self._connection, id), cwd, unused)

    async def _prompt(self, request: schema.PromptRequest) -> schema.PromptResponse:
        if (session := self._sessions.get(request.session_id)) is None:
            raise NotFound(f"The session {preview(request.session_id, 60)!r} is not open. Create or load it.")
        answer = session.prompt(read_prompt(request.prompt, session.cwd, self._takes_embedded))
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            if self._is_closing or answer.cancelled():
                raise
        await session.cancel()  # the editor has sent $/cancel_request
        return await answer

    async def _cancel(self, notification: schema.CancelNotification) -> None:
        if session := self._sessions.get(notification.session_id):
            await session.cancel()


async def _streams(input: BinaryIO, output: BinaryIO) -> tuple[asyncio.StreamWriter, asyncio.StreamReader]:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    try:
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), input)
        writing = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), output
        )
    except ValueError:
        raise InputError("Standard input and output must be pipes, as when an editor starts this.") from None
    return asyncio.StreamWriter(*writing, None, loop), reader
