"""Hosted Chat Completions servers, each with its address and its quirks."""

import re
from collections.abc import Iterator, Sequence

from perdure.messages import AssistantMessage, Message
from perdure.models.base import ModelParams
from perdure.models.providers.base import Json
from perdure.models.providers.openai_chat import OpenAIChat
from perdure.models.providers.portable import AUDIO_FORMATS, IMAGES, PDF, Dialect


class Gemini(OpenAIChat):
    provider = "gemini"
    key_variable = "GEMINI_API_KEY"
    url_variable = "GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com/v1beta/openai"
    dialect = Dialect(
        media_types=("image/png", "image/jpeg", "image/webp", *AUDIO_FORMATS), files_in_results=False
    )

    def _assistant(self, message: AssistantMessage) -> Json:
        turn = super()._assistant(message)
        # A reply's first call must be signed. Google's placeholder stands in for another model's calls.
        signed = turn.pop("extra_content", {}).get("google", {}).get("thought_signature")
        for call in turn.get("tool_calls", [])[:1]:
            signature = signed or "skip_thought_signature_validator"
            call.setdefault("extra_content", {"google": {"thought_signature": signature}})
        return turn


class OpenRouter(OpenAIChat):
    provider = "openrouter"
    key_variable = "OPENROUTER_API_KEY"
    url_variable = "OPENROUTER_BASE_URL"
    default_url = "https://openrouter.ai/api/v1"
    dialect = Dialect(media_types=(*IMAGES, PDF, *AUDIO_FORMATS, "video/*"), files_in_results=False)
    can_force_calls = False  # some of the models behind it refuse

    def _options(self, params: ModelParams, *, has_tools: bool) -> Json:
        reasoning = params.effort and {"effort": params.effort}
        return super()._options(params, has_tools=has_tools) | {
            "reasoning_effort": None,
            "reasoning": reasoning,
        }


class DeepSeek(OpenAIChat):
    provider = "deepseek"
    key_variable = "DEEPSEEK_API_KEY"
    url_variable = "DEEPSEEK_BASE_URL"
    default_url = "https://api.deepseek.com"
    dialect = Dialect(media_types=(), files_in_results=False)
    can_force_calls = False  # not while thinking
    has_schema_mode = False

    def _options(self, params: ModelParams, *, has_tools: bool) -> Json:
        off = {"reasoning_effort": None, "thinking": {"type": "disabled"}} if params.effort == "none" else {}
        return super()._options(params, has_tools=has_tools) | off

    def _assistant(self, message: AssistantMessage) -> Json:
        return {"reasoning_content": ""} | super()._assistant(message)


class Mistral(OpenAIChat):
    provider = "mistral"
    key_variable = "MISTRAL_API_KEY"
    url_variable = "MISTRAL_BASE_URL"
    default_url = "https://api.mistral.ai/v1"
    dialect = Dialect(
        media_types=IMAGES,
        files_in_results=False,
        call_id=re.compile(r"[A-Za-z0-9]{9}"),
        generated_id_length=9,
    )

    def _options(self, params: ModelParams, *, has_tools: bool) -> Json:
        # It refuses fields that it does not know, and reports usage unasked.
        return {"temperature": params.temperature, "max_tokens": params.max_tokens}

    def _turns(self, messages: Sequence[Message]) -> Iterator[Json]:
        previous = None
        for turn in super()._turns(messages):
            if (previous, turn["role"]) == ("tool", "user"):  # an order that it refuses
                yield {"role": "assistant", "content": "Noted."}
            previous = turn["role"]
            yield turn
