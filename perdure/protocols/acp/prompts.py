"""Between an editor's content blocks and a user's message."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from acp import schema

from perdure.agents.agent import Agent, called_agent
from perdure.agents.subtasks import Subtask
from perdure.base_app import BaseApp
from perdure.errors import InputError
from perdure.messages import Attachment
from perdure.middleware.guard import Guard
from perdure.protocols.acp.editor import code_block, text_block
from perdure.updates import UserText

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


@dataclass(frozen=True)
class Prompt:
    text: str
    attachments: tuple[Attachment, ...]


def may_embed(app: BaseApp, agent: Agent[Any, Any]) -> bool:
    """Not where origins count, since an embedded file would pass for the user's own words."""
    nodes = list(agent.strategy.walk())
    agents = (agent, *filter(None, map(called_agent, nodes)))
    middleware = (*app.middleware, *(each for one in agents for each in one.middleware))
    is_guarded = any(isinstance(each, Guard) for each in middleware)
    return not is_guarded and not any(isinstance(node, Subtask) and node.has_grounded for node in nodes)


def read_prompt(blocks: Sequence[Block], cwd: Path, takes_embedded: bool) -> Prompt:
    """A resource is named where it was mentioned, and its text follows the user's own. No link is fetched."""
    words, embedded, files = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_name(block.uri, cwd))
            case schema.ImageContentBlock():
                files.append(Attachment(media_type=block.mime_type, data=block.data, name="image"))
            case schema.EmbeddedResourceContentBlock(resource=resource) if takes_embedded:
                words.append(name := _name(resource.uri, cwd))
                if isinstance(resource, schema.TextResourceContents):
                    embedded.append(f"\n\n{name}:\n{code_block(resource.text)}")
                else:
                    kind = resource.mime_type or "unknown"
                    files.append(Attachment(media_type=kind, data=resource.blob, name=Path(name).name))
            case _:
                raise InputError(f"This agent takes no {block.type} blocks, as its capabilities say.")
    text = ""
    for word in words:
        text += word if not text or text[-1].isspace() or word[:1].isspace() else f" {word}"
    if not text.strip() and not files:
        raise InputError("The prompt is empty.")
    return Prompt(text + "".join(embedded), tuple(files))


def _name(uri: str, cwd: Path) -> str:
    """A file of the session's folder is named as the file tools take it."""
    if not uri.startswith(("file:///", "file://localhost/")):
        return uri
    parts = urlsplit(uri)
    path = Path(unquote(parts.path))
    lines = f" ({parts.fragment})" if parts.fragment else ""
    return f"{path.relative_to(cwd) if path.is_relative_to(cwd) else path}{lines}"


def content_blocks(message: UserText) -> Iterator[Block]:
    if message.text:
        yield text_block(message.text)
    for file in message.attachments:
        if file.media_type.startswith("image/"):
            yield schema.ImageContentBlock(data=file.data, mime_type=file.media_type)
        else:
            uri = f"attachment:{quote(file.name, errors='replace')}"
            blob = schema.BlobResourceContents(uri=uri, blob=file.data, mime_type=file.media_type)
            yield schema.EmbeddedResourceContentBlock(resource=blob)
