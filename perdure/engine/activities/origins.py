"""Logging where each text of a run came from. An entry is saved with the step that met the text."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import JsonValue

from perdure.agents.basic_nodes import CodeNode, WaitFor
from perdure.agents.marks import Mark, has_mark, leaves
from perdure.agents.nodes import Node
from perdure.agents.subtasks import Subtask
from perdure.agents.tools import BaseTool, Tool
from perdure.agents.values import ValueType, shown
from perdure.engine.payloads import Outcome
from perdure.engine.runtime.stack import read
from perdure.engine.runtime.step import Step
from perdure.messages import UserMessage
from perdure.origins.indexing import input_source, result_source
from perdure.redaction import hide
from perdure.store.journal import CallResult, MarkedFields
from perdure.store.origins import Kind, Origin


def log_origin(step: Step, kind: Kind, source: str = "", texts: Iterable[str] = (), **more: Any) -> None:
    origin = Origin(kind=kind, source=source, texts=tuple(map(hide, texts)), head=step.state.head, **more)
    step.work.origins.append((step.root_step, origin))


def log_input(step: Step) -> None:
    """Of the run. A sub-agent's or a branch's may be a model's work, and grounds nothing."""
    level, source = step.stack[0], input_source(step.run.agent)
    shape, ref = level.node.input, level.frame.input
    log_origin(step, "start", source)
    input = read(step.work, shape, ref, f"input of {level.node.name}")
    if marked := split(shape, input):
        _log_marked(step, "input", source, marked)
    else:
        log_origin(step, "user" if isinstance(input, str) else "input", source, value=ref)
    last = next(step.work.chain(step.state.head)).value.entry if step.state.head else None
    if isinstance(last, UserMessage) and last.attachments:
        log_origin(step, "untrusted", "an attachment")


def log_replies(step: Step) -> None:
    if step.state.forked_at is not None and step.id == "1":
        log_origin(step, "start")
    outcomes = step.input.outcomes
    is_relayed = any(level.node.relays_questions for level in step.stack)
    answers = [each.text for each in outcomes if each.kind == "answer" and not is_relayed]
    if said := [*answers, *step.input.messages]:
        log_origin(step, "user", texts=said)
    if reasons := [each.text for each in outcomes if each.kind == "declined"]:
        log_origin(step, "rejection", texts=reasons)
    if any(step.input.attached) or any(each.attached for each in outcomes):
        log_origin(step, "untrusted", "an attachment")


def log_instructions(step: Step, subtask: Subtask[Any, Any], text: str) -> None:
    """Once in a subtask, unless a function gives them."""
    is_fixed = isinstance(subtask.instructions or step.stack[-1].agent.instructions, str)
    if text and not (is_fixed and step.input.outcomes):
        log_origin(step, "instructions", value=step.work.put(hide(text)))


def log_task(step: Step, subtask: Subtask[Any, Any], input: Any, task: UserMessage) -> None:
    """A prompt grounds nothing, but it may bring untrusted text."""
    if (marked := split(subtask.input, input)) and marked.untrusted:
        log_origin(step, "untrusted", f"the input of {subtask.name}", marked.untrusted)
    if task.attachments:
        log_origin(step, "untrusted", "an attachment")


def log_node_end(step: Step, node: Node[Any, Any], outcome: Outcome) -> None:
    """No node's output grounds a value, since it may be made of what a model wrote."""
    if outcome.failed:
        if isinstance(node, CodeNode):
            log_origin(step, "untrusted", f"an error of {node.name}", value=outcome.ref)
    elif isinstance(node, WaitFor):
        log_origin(step, "untrusted", f"the signal {node.signal.__name__}", value=outcome.ref)
    elif isinstance(node, Subtask):
        log_origin(step, "output", value=outcome.ref)
    elif isinstance(node, CodeNode) and not _is_plain(node.output):
        output = read(step.work, node.output, outcome.ref, f"output of {node.name}")
        if (marked := split(node.output, output)) and marked.untrusted:
            log_origin(step, "untrusted", f"the output of {node.name}", marked.untrusted)


def log_call(step: Step, tool: BaseTool, arguments: dict[str, JsonValue], *, by_model: bool) -> None:
    """For a call that is being made. One that was refused has shown its arguments to no tool."""
    if texts := [leaf.text for leaf in leaves([value for _, value in chosen(tool, arguments)])]:
        log_origin(step, "passed" if by_model else "passed_by_code", texts=texts)


def log_result(step: Step, tool: Tool[..., Any], result: CallResult, outcome: Outcome) -> None:
    """The entry points to the stored result where it can, so that a large one is not stored twice."""
    source, data = result_source(tool.name), shown(result.result)
    if not result.succeeded:
        log_origin(step, "untrusted", f"an error of {tool.name}", [result.refusal or result.failure or ""])
    elif result.marked and not is_wholly_untrusted(tool, result):
        _log_marked(step, "result", source, result.marked)
    else:
        kind: Kind = "untrusted" if is_wholly_untrusted(tool, result) else "result"
        if outcome.kind != "result":
            log_origin(step, kind, source, value=outcome.ref)
        elif step.input.approved:  # the message may begin with a note on the approver's edits
            log_origin(step, kind, source, (leaf.text for leaf in leaves(data)))
        else:
            log_origin(step, kind, source, message=outcome.ref, is_json=not isinstance(data, str))


def is_wholly_untrusted(tool: Tool[..., Any], result: CallResult) -> bool:
    """A result that an operator typed was never split by its marks."""
    return result.is_untrusted or not tool.trusted or (tool.has_untrusted and result.marked is None)


def as_changed(tool: Tool[..., Any], results: list[CallResult], reported: CallResult) -> CallResult:
    """Class what middleware made of a tool's results. Its own code may have mixed their parts."""
    if same := next((each for each in results if each.succeeded and each.result == reported.result), None):
        return reported.model_copy(update={"marked": same.marked, "is_untrusted": same.is_untrusted})
    untrusted = [not r.succeeded or r.is_untrusted or bool(r.marked and r.marked.untrusted) for r in results]
    may_be = any(untrusted) if results else tool.has_untrusted
    return reported.model_copy(update={"is_untrusted": may_be})


def split(shape: ValueType[Any], value: Any) -> MarkedFields | None:
    """None if neither the type nor the value has a mark."""
    found = list(leaves(value, shape.annotation))
    if not any(leaf.is_marked for leaf in found) and not has_mark(shape.annotation, Mark.UNTRUSTED):
        return None
    trusted = dict.fromkeys(hide(leaf.text) for leaf in found if not leaf.is_marked)
    untrusted = dict.fromkeys(hide(leaf.text) for leaf in found if leaf.is_marked)
    return MarkedFields(trusted=tuple(trusted), untrusted=tuple(untrusted))


def chosen(tool: BaseTool, arguments: dict[str, JsonValue]) -> Iterator[tuple[str, Any]]:
    """The arguments that are not at their defaults, which are the app's own."""
    declared = tool.arguments.schema.get("properties", {})
    for name, value in tool.arguments.reveal(arguments).items():
        parameter = declared.get(name)
        if not isinstance(parameter, dict) or parameter.get("default", ...) != value:
            yield name, value


def _is_plain(shape: ValueType[Any]) -> bool:
    return shape.annotation in (str, int, float, bool, None, type(None))


def _log_marked(step: Step, kind: Kind, source: str, marked: MarkedFields) -> None:
    if marked.trusted:
        log_origin(step, kind, source, marked.trusted, had_marks=True)
    if marked.untrusted:
        log_origin(step, "untrusted", source, marked.untrusted)
