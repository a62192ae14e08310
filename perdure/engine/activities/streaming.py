"""A reply's text reaches readers through the store, so it never enters Temporal's history."""

from uuid import uuid4

from perdure.engine.runtime.step import Step


class StoredStream:
    def __init__(self, step: Step) -> None:
        self._step = step
        self.pending: list[str] = []
        self._has_text = step.info.attempt > 1  # an earlier attempt may have died in mid-reply

    def __enter__(self) -> None:
        self.discard()

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        """The text of a request that failed is void."""
        if kind:
            self.discard()
        self.flush()

    def write(self, text: str) -> None:
        self.pending.append(text)

    def discard(self) -> None:
        self.pending.clear()
        if self._has_text:
            self._step.report("discard", data={"key": uuid4().hex})
        self._has_text = False

    def flush(self) -> None:
        if text := "".join(self.pending):
            self._step.report("text", text, data={"key": uuid4().hex})
            self._has_text = True
        self.pending.clear()
