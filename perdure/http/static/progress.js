// What a run's events say: the replies being written, and the steps taken.

import { h } from "./dom.js";
import { title } from "./format.js";
import { parsedOrText, readable } from "./values.js";

const CALL_STATES = {
  approval_opened: "waits for approval",
  approval_granted: "approved",
  approval_refused: "rejected",
  approval_expired: "not approved in time",
  approval_withdrawn: "withdrawn",
};

export class Progress {
  last = 0; // the number of the latest event
  isComplete = false;
  notices = [];
  steps = [];
  #writing = new Map(); // replies by step
  #replies = new Map(); // by the id that their messages have

  constructor(run) {
    this.run = run;
  }

  add(event) {
    const { kind, step, name, text, data } = event;
    const reply = this.#writing.get(step);
    const call = this.steps.findLast((each) => each.step === step);
    this.last = event.number;
    if (kind === "model_called" && !step.includes(".")) this.#begin(event, data?.typed);
    else if (kind === "discard" && reply) this.#begin(event, reply.isTyped);
    else if (kind === "text" && reply && !reply.isTyped) reply.text += text;
    else if (kind === "model_replied" && reply) {
      Object.assign(reply, { text: reply.isTyped ? "" : reply.text || text, endedAt: performance.now() });
      this.#writing.delete(step);
    } else if (kind === "note" && name === "notice") this.notices = [...new Set([...this.notices, text])];
    else if (kind === "tool_called" && name !== "ask_user") {
      const called = { step, label: title(name), state: "running", detail: text === "{}" ? "" : text };
      if (call) Object.assign(call, called);
      else this.steps.push(called);
    } else if (kind === "tool_returned" && call) call.state = data?.failed ? "failed" : "done";
    else if (kind in CALL_STATES && call)
      Object.assign(call, { state: CALL_STATES[kind], note: text || call.note });
    else if (kind === "undone") this.steps.push({ label: title(name), state: "undone" });
    else if (kind === "handed_off") this.steps.push({ label: `Handed to ${title(name)}` });
    else if (kind === "note") this.steps.push({ label: text });
    else if (kind === "rolled_back") {
      for (const open of this.#writing.values()) open.isVoid = true;
      this.steps.push({ label: "Rolled back" });
    }
  }

  /** A reply that starts again voids what its step has streamed. */
  #begin({ step, number }, isTyped) {
    if (this.#writing.has(step)) this.#writing.get(step).isVoid = true;
    const reply = { id: `${this.run}-${number}`, text: "", isTyped };
    this.#writing.set(step, reply);
    this.#replies.set(reply.id, reply);
  }

  /** The messages that were read at `askedAt`, brought up to date with what has streamed. */
  merge(messages, askedAt) {
    const merged = new Map(messages.map((message) => [message.id, message]));
    for (const { id, text, isVoid, endedAt = Infinity } of this.#replies.values()) {
      const isAhead = endedAt > askedAt && text.length > (merged.get(id)?.text.length ?? 0);
      if (isVoid) merged.delete(id);
      else if (isAhead) merged.set(id, { id, role: "assistant", text });
    }
    return [...merged.values()];
  }

  get current() {
    return (
      this.steps.findLast(({ state }) => state === "running" || state === "approved")?.label ?? "Working"
    );
  }

  list() {
    if (!this.steps.length)
      return h("li", this.isComplete ? "No tool was called." : "No tool has been called so far.");
    return this.steps.map(({ label, state, detail, note }) =>
      h(
        "li",
        h("span.step", label),
        state && ` · ${state}`,
        note && h("p.text", note),
        detail && h("div", readable(parsedOrText(detail))),
      ),
    );
  }
}
