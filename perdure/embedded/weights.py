"""Safetensors weights, from Hugging Face or a folder, imported into Ollama."""

import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ollama
from filelock import BaseFileLock, FileLock

from perdure.embedded.programs import cache_folder
from perdure.embedded.progress import Progress
from perdure.errors import SetupError, missing_extra

FILES = ("*.safetensors", "*.json", "*.jinja", "tokenizer.model")
QUANTISE_ABOVE = 1_000_000_000  # bytes; smaller models are quick enough, and have no quality to spare
QUANTISATION = "q4_K_M"

# Ollama offers tools only through a template that mentions them, and those it picks on import do not.
CHATML = """\
{{- if or .System .Tools }}<|im_start|>system
{{ .System }}
{{- if .Tools }}

You can call these tools:
<tools>
{{- range .Tools }}
{{ json .Function }}
{{- end }}
</tools>

To call one, answer in exactly this form:
<tool_call>{"name": "tool_name", "arguments": {"argument": "value"}}</tool_call>
{{- end }}<|im_end|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}
{{- if .ToolCalls }}
{{- range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}\
</tool_call>{{ end }}
{{- end }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>{{ .Content }}</tool_response><|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""

_HUB_NAME = re.compile(r"(?:(?:https://)?huggingface\.co/)?(\w[\w-]*/\w[\w.-]*)/?")


@dataclass(frozen=True)
class Weights:
    name: str  # in Ollama
    label: str
    fetch: Callable[[Progress], Path]

    def lock(self) -> BaseFileLock:
        return FileLock(cache_folder() / "imports" / f"{_digest(self.name)}.lock")

    def import_into(self, client: ollama.Client, progress: Progress) -> None:
        files = _files(self.fetch(progress))
        size = sum(file.stat().st_size for file in files if file.suffix == ".safetensors")
        if not size:
            raise SetupError(
                f"{self.label} has no .safetensors files. For GGUF on Hugging Face, write hf.co/OWNER/MODEL."
            )
        progress(f"Importing {self.label}", 0, 0)
        chatml = any(_has_chatml_template(file) for file in files)
        steps = client.create(
            self.name,
            files={file.name: client.create_blob(file) for file in files},
            quantize=QUANTISATION if size > QUANTISE_ABOVE else None,
            template=CHATML if chatml else None,
            parameters={"stop": ["<|im_start|>", "<|im_end|>"]} if chatml else None,
            stream=True,
        )
        for step in steps:
            progress(f"Importing {self.label}", step.completed or 0, step.total or 0)


def recognise(wanted: str) -> Weights | None:
    """The weights that a folder or a Hugging Face name stands for. None for a name that Ollama can pull."""
    folder = Path(wanted).expanduser()
    if (folder / "config.json").is_file():
        # Named after the files as they are now, so that a model trained again is imported again.
        stats = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in _files(folder)]
        return Weights(_name(folder.resolve().name, repr(stats)), wanted, lambda progress: folder)
    if folder.is_absolute() or wanted.startswith("."):
        raise SetupError(f"{wanted} is not a model's folder: one with config.json and .safetensors files.")
    if match := _HUB_NAME.fullmatch(wanted):
        repo = match[1]
        return Weights(_name(repo.split("/")[1], repo.lower()), repo, lambda report: _download(repo, report))
    return None


def _download(repo: str, progress: Progress) -> Path:
    try:
        from huggingface_hub import snapshot_download
        from tqdm.asyncio import tqdm_asyncio
    except ImportError:
        raise missing_extra("A model from Hugging Face", "local") from None

    class Bar(tqdm_asyncio):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def display(self, *args: Any, **options: Any) -> None:
            # Of the hub's three bars, this one counts the bytes on disk.
            if self.desc.startswith("Reconstruct"):
                progress(f"Getting {repo}", int(self.n), int(self.total or 0))

    progress(f"Getting {repo}", 0, 0)
    try:
        return Path(
            snapshot_download(repo, allow_patterns=list(FILES), ignore_patterns="*/*", tqdm_class=Bar)
        )
    except Exception as error:  # the hub's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"Could not get {repo} from Hugging Face: {cause}\nCheck the name and the network; a gated "
            f"model needs HF_TOKEN. For a model in Ollama's library, add its tag: {repo}:latest"
        ) from error


def _files(folder: Path) -> list[Path]:
    return sorted(file for pattern in FILES for file in folder.glob(pattern))


def _has_chatml_template(file: Path) -> bool:
    return (
        file.name in ("tokenizer_config.json", "chat_template.jinja") and b"<|im_start|>" in file.read_bytes()
    )


def _name(label: str, identity: str) -> str:
    """A name that changes with the recipe, so that an import made another way is never taken for this one."""
    stem = re.sub(r"[^a-z0-9.]+", "-", label.lower())[:60].strip("-.") or "model"
    return f"{stem}:{_digest(identity + CHATML + QUANTISATION)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
