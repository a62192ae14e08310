"""The `openai` SDK's client, for the Responses API and for every Chat Completions server."""

import os
from abc import abstractmethod
from collections.abc import AsyncGenerator
from typing import Any, ClassVar

import httpx2
import openai
from pydantic_core import to_json

from perdure.models.providers.base import CONNECT_TIMEOUT, Json, Provider, events_of
from perdure.models.providers.errors import Rejection

OPENAI_URL = "https://api.openai.com/v1"


class OpenAISDK(Provider[openai.AsyncOpenAI]):
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    default_url: ClassVar[str] = OPENAI_URL
    path: ClassVar[str]

    @abstractmethod
    def _as_event(self, reply: Json) -> Json:
        """A whole reply, from a server that does not stream, as a stream's only event."""

    @property
    def _is_reasoning_model(self) -> bool:
        """Whether this is one of OpenAI's reasoning models, which refuse some of the older parameters."""
        return self.model.startswith(("gpt-5", "gpt-6", "o1", "o3", "o4"))

    def _connect(self, base_url: str | None, key: str | None) -> openai.AsyncOpenAI:
        if not key and not base_url:
            raise self._missing_key()
        return openai.AsyncOpenAI(
            api_key=key or "none",  # the SDK insists on one, though a local server needs none
            base_url=self._checked_url(base_url or self.default_url),
            max_retries=0,
            timeout=openai.Timeout(None, connect=CONNECT_TIMEOUT),
            default_headers=None if self.default_url == OPENAI_URL else _without_openai_headers(),
            http_client=openai.DefaultAsyncHttpxClient(**self._http_options()),
        )

    async def _post(self, client: openai.AsyncOpenAI, body: Json) -> AsyncGenerator[Json, None]:
        try:
            # `post` takes and gives plain JSON: no model is built for each event, and no unknown field lost.
            stream = await client.post(
                self.path,
                content=to_json(body),  # the SDK's encoder walks the whole transcript in Python
                options={"security": {"bearer_auth": True}},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[Any],
            )
            async with stream:
                async for event in events_of(stream, self._as_event):
                    yield event
        except openai.APIStatusError as error:
            raise Rejection(error.body, error.status_code, error.response.headers) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise ConnectionError(f"{str(error.__cause__ or '') or error} ({client.base_url})") from None
        except openai.APIError as error:
            raise Rejection(error.body) from None


def _without_openai_headers() -> dict[str, Any]:
    """The SDK adds headers from OPENAI_ variables, which must not reach another provider."""
    custom = (line.partition(":")[0].strip() for line in os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines())
    names = {"OpenAI-Organization", "OpenAI-Project", *custom}
    return {name: openai.omit for name in names if name.lower() not in ("", "authorization")}
