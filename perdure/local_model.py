"""The model `local`: a real one that needs no key."""

from functools import cache

from perdure.embedded.progress import Progress
from perdure.models.base import Model


def local_model(name: str, progress: Progress | None = None) -> Model:
    """Start Ollama and get the model, if need be. An empty name means the default."""
    from perdure.embedded.ollama import ensure_model, ensure_ollama, trained_for_tools
    from perdure.models.constrained.model import Constrained
    from perdure.models.providers.ollama import Ollama

    url = ensure_ollama(progress)
    model = ensure_model(name, url, progress)
    served = Ollama(model, base_url=url)
    return served if trained_for_tools(model, url) else Constrained(served)


@cache
def keep_ollama_running() -> None:
    """For any Ollama model, since the server that answers may be one that another app has started."""
    from perdure.embedded.ollama import EmbeddedOllama

    EmbeddedOllama().use()
