"""Embedding models: texts in, vectors out."""

from __future__ import annotations

import asyncio
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from perdure.errors import ModelError, ModelUnavailable, SetupError, missing_extra
from perdure.models.providers.errors import Rejection
from perdure.text import preview

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

    from perdure.models.providers.base import Transport

DEFAULT = "Xenova/all-MiniLM-L6-v2"
OLLAMA_DEFAULT = "nomic-embed-text"
FILES = ("tokenizer.json", "onnx/model.onnx")
TOKENS = 512  # BERT's limit
TIMEOUT = 120

Vectors = list[list[float]]


class Embedder(ABC):
    name: str  # vectors are compared only with others made under the same name

    @abstractmethod
    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One vector for each text."""


def embedder(spec: str | None = None) -> Embedder:
    """The model that `spec`, or else `PERDURE_EMBEDDINGS`, names. This loads and contacts nothing."""
    return _named(spec or os.environ.get("PERDURE_EMBEDDINGS", "").strip() or "local")


@cache
def _named(spec: str) -> Embedder:
    provider, _, name = (part.strip() for part in spec.partition(":"))
    kinds = {"local": OnnxEmbedder, "openai": OpenAIEmbedder, "ollama": OllamaEmbedder}
    if provider.lower() == "off":
        raise SetupError("Long-term memory is off, since PERDURE_EMBEDDINGS says so.")
    if (kind := kinds.get(provider.lower())) is None:
        raise SetupError(f"There is no embedding model {spec!r}. Write local, openai or ollama, and :NAME.")
    made: Embedder = kind(name) if name else kind()
    return made


class OnnxEmbedder(Embedder):
    """A sentence-transformers model with mean pooling, from Hugging Face or a folder, run in this process."""

    def __init__(self, model: str = DEFAULT) -> None:
        self.name, self._model = f"local:{model}", model
        self._loaded: tuple[CompiledTokenizer, Any] | None = None
        self._loading = threading.Lock()

    async def embed(self, texts: Sequence[str]) -> Vectors:
        # One by one: padding a batch to its longest text costs a CPU more than batching saves.
        return await asyncio.to_thread(lambda: [self._vector(text) for text in texts])

    def _vector(self, text: str) -> list[float]:
        with self._loading:
            tokenizer, session = self._loaded = self._loaded or self._load()
        tokens = tokenizer.encode(text)
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask}
        inputs = {each.name: [known.get(each.name, tokens.type_ids)] for each in session.get_inputs()}
        vector: list[float] = session.run(None, inputs)[0][0].mean(axis=0).tolist()
        return vector

    def _load(self) -> tuple[CompiledTokenizer, Any]:
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation

            vocabulary, weights = map(self._file, FILES)
        except ImportError:
            raise missing_extra("Long-term memory", "recall") from None
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=TOKENS)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # a worker has other work
        return tokenizer.compile(), onnxruntime.InferenceSession(weights, options)

    def _file(self, name: str) -> str:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            if (folder := Path(self._model).expanduser()).is_dir():
                return str((folder / name).resolve(strict=True))
            cached = try_to_load_from_cache(self._model, name)
            return cached if isinstance(cached, str) else str(hf_hub_download(self._model, name))
        except Exception as error:  # the hub's errors have no base in common
            raise SetupError(
                f"Cannot get {name} of the embedding model {self._model}: {preview(str(error), 200)} "
                f"PERDURE_EMBEDDINGS=local:FOLDER names a folder that has {' and '.join(FILES)}."
            ) from None


class OpenAIEmbedder(Embedder):
    def __init__(
        self,
        model: str = "text-embedding-3-small",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
    ) -> None:
        from perdure.models.providers.openai_services import OpenAIService

        self._service = OpenAIService(
            model, base_url=base_url, api_key=api_key, context_window=context_window, transport=transport
        )
        self.name = self._service.name

    async def embed(self, texts: Sequence[str]) -> Vectors:
        async with self._service.sdk() as client:
            try:
                reply = await client.embeddings.create(model=self._service.model, input=list(texts))
                vectors = [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
            except (ValueError, AttributeError, TypeError):  # the SDK does not check what it is sent
                vectors = []
        return _checked(self, vectors, texts)


class OllamaEmbedder(Embedder):
    def __init__(self, model: str = OLLAMA_DEFAULT, *, base_url: str | None = None) -> None:
        self.name, self._model, self._base_url = f"ollama:{model}", model, base_url

    async def embed(self, texts: Sequence[str]) -> Vectors:
        import httpx
        import ollama

        try:
            async with ollama.AsyncClient(self._base_url, timeout=TIMEOUT) as client:
                vectors = (await client.embed(self._model, list(texts), truncate=False)).embeddings
        except ollama.ResponseError as error:
            if error.status_code in (404, 501):
                raise ModelError(
                    f"Ollama has no embedding model {self._model}. Get one: ollama pull {OLLAMA_DEFAULT}"
                ) from None
            rejection = Rejection(error.error, error.status_code)
            raise rejection.explained(self.name, preview(error.error), "OLLAMA_API_KEY") from None
        except (ConnectionError, httpx.HTTPError) as error:
            raise ModelUnavailable(f"The connection to {self.name} failed: {preview(str(error))}") from None
        except (ValueError, TypeError):
            vectors = []
        return _checked(self, vectors, texts)


def _checked(model: Embedder, reply: object, texts: Sequence[str]) -> Vectors:
    try:
        vectors: Vectors = TypeAdapter(list[list[FiniteFloat]]).validate_python(reply)
    except ValidationError:
        vectors = []
    if len(vectors) != len(texts) or not all(map(any, vectors)) or len(set(map(len, vectors))) > 1:
        raise ModelError(f"{model.name} did not answer with a vector for each text.")
    return vectors
