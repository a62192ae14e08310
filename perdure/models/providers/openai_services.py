"""A client for OpenAI's embeddings and moderation, with the key and error handling of its chat adapter."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import openai

from perdure.errors import ModelUnavailable
from perdure.models.providers.errors import Rejection
from perdure.models.providers.openai import OpenAI

TIMEOUT = 60


class OpenAIService(OpenAI):
    @asynccontextmanager
    async def sdk(self) -> AsyncIterator[openai.AsyncOpenAI]:
        """The SDK's client. Its errors are raised from the block as `ModelError` or a subclass."""
        try:
            yield (await self._client()).with_options(timeout=TIMEOUT)
        except openai.APIStatusError as error:
            rejection = Rejection(error.body, error.status_code, error.response.headers)
            raise rejection.explained(self.name, self._redacted(rejection), self.key_variable) from None
        except openai.APIConnectionError as error:
            raise ModelUnavailable(f"The connection to {self.name} failed: {self._redacted(error)}") from None
