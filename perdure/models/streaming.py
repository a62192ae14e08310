"""Passes the pieces of a reply to a request's stream."""

from collections.abc import Hashable

from perdure.models.base import ReplyStream, TextStream


class StreamWriter:
    """Skips empty pieces, and those that the stream has no method for. The stream may be None."""

    def __init__(self, stream: TextStream | None) -> None:
        self._stream = stream
        self._reply_stream = stream if isinstance(stream, ReplyStream) else None
        self._calls: dict[Hashable, tuple[int, str]] = {}

    def text(self, text: str | None) -> None:
        if text and self._stream:
            self._stream.write(text)

    def reasoning(self, text: str | None) -> None:
        if text and self._reply_stream:
            self._reply_stream.write_reasoning(text)

    def call(self, key: Hashable, arguments: str | None, name: str | None = None) -> None:
        """A piece of the call that the provider knows by `key`. Only its first piece needs the `name`."""
        if name and key not in self._calls:
            self._calls[key] = len(self._calls), name
        elif not (arguments and key in self._calls):
            return
        if self._reply_stream:
            self._reply_stream.write_call(*self._calls[key], arguments or "")
