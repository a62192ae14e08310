"""The files that people send. They go to the store as one message, and Temporal gets only its id."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from perdure.base_app import BaseApp
from perdure.engine.payloads import State
from perdure.errors import InputError
from perdure.messages import ATTACHMENT_LIMIT, Attachment, UserMessage
from perdure.store import Store
from perdure.store.content import content_id
from perdure.store.runs import RunRecord
from perdure.store.unit_of_work import UnitOfWork
from perdure.text import preview

FILES, NAME_LIMIT = 20, 255
MEDIA_TYPE = re.compile(r"(image|audio|video)/[a-z0-9.+-]{1,100}|application/pdf")


def checked_files(files: Sequence[Attachment]) -> tuple[Attachment, ...]:
    """Refuse now what a provider would refuse later, which would pause the run."""
    if len(files) > FILES:
        raise InputError(f"There are {len(files):,} attachments, past the limit of {FILES}.")
    checked, size = [], 0
    for file in files:
        if not isinstance(file, Attachment):
            raise InputError(f"An attachment is an Attachment, not a {type(file).__name__}.")
        name, media_type = preview(file.name, 60), file.media_type.strip().lower()
        if len(file.name) > NAME_LIMIT:
            raise InputError(f"An attachment's name has at most {NAME_LIMIT} characters, unlike {name!r}.")
        if not MEDIA_TYPE.fullmatch(media_type):
            raise InputError(f"The media type of {name} is not that of an image, a PDF, audio or video.")
        data = file.data.replace("\r", "").replace("\n", "")
        if (size := size + len(data) * 3 // 4 - data[-2:].count("=")) > ATTACHMENT_LIMIT:
            raise InputError(f"The attachments are past the limit of {ATTACHMENT_LIMIT:,} bytes.")
        try:
            is_empty = not base64.b64decode(data, validate=True)
        except ValueError:
            raise InputError(f"The data of {name} must be base64, with no `data:` prefix.") from None
        if is_empty:
            raise InputError(f"The attachment {name} is empty.")
        checked.append(Attachment(media_type=media_type, data=data, name=file.name))
    return tuple(checked)


def files_message(app: BaseApp, files: Sequence[Attachment], at: datetime) -> UserMessage:
    return UserMessage(text="Attached:", attachments=app.masked(tuple(files)), at=at)


def store_files(app: BaseApp, run: RunRecord, files: Sequence[Attachment]) -> str:
    """Store a reply's files, and give the id of their message."""
    work = UnitOfWork(app.store, run.uuid)
    ref = work.put(files_message(app, checked_files(files), datetime.now(UTC)))
    work.commit(lambda locked: None)
    return ref


def input_files(store: Store, run: RunRecord) -> tuple[Attachment, ...]:
    """The files that came with a run's input. They end the conversation that it starts with."""
    last = next(store.content.chain(State.model_validate(run.start).head), None)
    if last is None or last.value.id != content_id(run.uuid, "value", last.value.body):
        return ()  # an earlier turn stored that message
    return last.value.entry.attachments if isinstance(last.value.entry, UserMessage) else ()
