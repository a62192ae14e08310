from .base import Model, ModelParams, ReplyStream, Request, Response, TextStream
from .constrained.model import Constrained
from .embeddings import Embedder, OllamaEmbedder, OnnxEmbedder, OpenAIEmbedder
from .prices import Price, cost
from .providers.anthropic import Anthropic
from .providers.bedrock import Bedrock
from .providers.ollama import Ollama
from .providers.openai import OpenAI
from .providers.openai_chat import OpenAIChat
from .providers.presets import DeepSeek, Gemini, Mistral, OpenRouter
from .providers.pydantic_ai import PydanticAI
from .structured_output import Structured, structured
from .wrappers import Fallback, Limited, Router

__all__ = [
    "Anthropic", "Bedrock", "Constrained", "DeepSeek", "Embedder", "Fallback", "Gemini", "Limited", "Mistral",
    "Model", "ModelParams", "Ollama", "OllamaEmbedder", "OnnxEmbedder", "OpenAI", "OpenAIChat",
    "OpenAIEmbedder", "OpenRouter", "Price", "PydanticAI", "ReplyStream", "Request", "Response", "Router",
    "Structured", "TextStream", "cost", "structured",
]  # fmt: skip
