"""Claude on Amazon Bedrock."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anthropic

from perdure.errors import ModelError, missing_extra
from perdure.models.providers.anthropic import Anthropic, Client
from perdure.models.providers.base import Json

try:
    from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
except ImportError:
    raise missing_extra("Bedrock", "bedrock") from None


class Bedrock(Anthropic):
    """Uses `AWS_BEARER_TOKEN_BEDROCK` or else AWS's usual credentials, in the region `AWS_REGION`."""

    provider = "bedrock"
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"

    def _mark_for_cache(self, body: Json, mark: Json) -> None:
        # A mark on the last block works for every Claude model there; one on the request does not.
        body["messages"][-1]["content"][-1]["cache_control"] = mark

    def _connect(self, base_url: str | None, key: str | None) -> Client:
        try:
            return anthropic.AsyncAnthropicBedrock(api_key=key, base_url=base_url, **self._client_options())
        except (ValueError, BotoCoreError) as error:
            raise ModelError(f"{self.name} is not set up: {self._redacted(error)}") from None

    async def _post(self, client: Client, body: Json) -> AsyncGenerator[Json, None]:
        body = {"anthropic_version": "bedrock-2023-05-31"} | body  # Bedrock refuses the SDK's default
        try:
            async with aclosing(super()._post(client, body)) as events:
                async for event in events:
                    yield event
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise ModelError(f"{self.name} could not get AWS credentials: {self._redacted(error)}") from None
