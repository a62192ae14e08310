// One run in a conversation: what was said, what it waits for, and the receipt of its writes.

import { path, post } from "./api.js";
import { approvalCard } from "./approval.js";
import { arrange, h, update } from "./dom.js";
import { hasEnded, title } from "./format.js";
import { actAs } from "./identity.js";
import { follow } from "./live.js";
import { cancel } from "./operations.js";
import { Progress } from "./progress.js";
import { parsedOrText, readable } from "./values.js";
import { errorLine, once, writeList } from "./widgets.js";

const ENDINGS = {
  failed: "This could not be finished",
  cancelled: "Cancelled",
  paused: "Paused until an operator has looked at it",
};

export function turn({ id, caller, schema, signal, refresh, noticed }) {
  const [notices, said, waits, outcome, label, steps, actions] = [
    "div",
    "div.stack",
    "div.stack",
    "div.stack",
    "span",
    "ol.steps",
    "span.line",
  ].map((tag) => h(tag));
  const progress = new Progress(id);
  const bubbles = new Map();
  let state, isFollowing, frame;

  async function startFollowing() {
    if (isFollowing || (progress.isComplete && hasEnded(state.run))) return;
    isFollowing = true;
    await follow(signal, id, progress.last, receive);
    isFollowing = false;
  }

  function receive(kind, data) {
    const gist = (run) =>
      JSON.stringify([run.status, run.reason, run.questions, run.unread, run.writes, run.retrying]);
    if (kind === "answered" || (kind === "status" && gist(data) !== gist(state.run))) refresh();
    if (kind === "status") progress.isComplete = hasEnded(data);
    else progress.add(data);
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  function bubble(message, index) {
    if (!bubbles.has(message.id)) bubbles.set(message.id, h(`div.message.${message.role}`));
    update(bubbles.get(message.id), message, () =>
      content(message, index === 0 && schema.input.type !== "string"),
    );
    return bubbles.get(message.id);
  }

  function draw() {
    const { run, approvals, askedAt } = state;
    const messages = hasEnded(run) ? state.messages : progress.merge(state.messages, askedAt);
    const unlisted = run.questions.filter(
      ({ kind, text }) => kind === "ask" && !messages.some((message) => message.text === text),
    );
    const asked = unlisted.map((question) => ({ id: question.id, role: "assistant", text: question.text }));
    const unread = run.unread.map((text, index) => ({
      id: `unread-${index}`,
      role: "user",
      text,
      note: hasEnded(run) ? "Not read" : "Not read yet",
    }));
    arrange(said, [...messages, ...asked, ...unread].map(bubble));

    for (const text of progress.notices) if (!noticed.has(text)) noticed.set(text, id);
    const own = progress.notices.filter((text) => noticed.get(text) === id);
    update(notices, own, () => own.map((text) => h("p.aside-note", text)));
    const held = run.questions.filter(({ kind }) => kind === "approval");
    update(waits, [held, approvals], () =>
      held.map((question) =>
        waitFor(
          question,
          approvals.find(({ id }) => id === question.id),
        ),
      ),
    );
    update(outcome, [run.status, run.reason, run.writes, run.retrying, held.length], () => [
      statusNotice(run),
      receipt(run),
    ]);

    const isBusy = ["running", "undoing"].includes(run.status);
    const doing = run.status === "undoing" ? "Stopping" : progress.current;
    update(label, isBusy && doing, () => (isBusy ? [h("span.spinner"), doing] : "Steps"));
    update(steps, [progress.steps, progress.isComplete], () => progress.list());
    update(actions, [hasEnded(run), run.writes.length], () => [
      hasEnded(run) && !run.writes.length && h("span", "No writes were made"),
      !hasEnded(run) && h("button.link", { onclick: stop }, "Cancel"),
      caller.operator && h("a", { href: path`#/runs/${id}` }, "Open the run"),
    ]);
  }

  function stop() {
    const send = async (action) => refresh(await post(path`runs/${id}/${action}`));
    cancel(state.run, caller.operator || schema.user_can_undo, send);
  }

  function waitFor(question, approval) {
    if (question.role) {
      const tryIt = h(
        "button",
        { onclick: () => actAs(caller.user === "kim" ? "lee" : "kim", "#/inbox") },
        "Open the inbox as someone else",
      );
      const text = "Someone else must approve this step. You can close this page and come back.";
      return h(
        "div.notice.warn",
        h("strong", `Waiting for ${question.role}`),
        h("span", text),
        !caller.authenticated && h("div", tryIt),
      );
    }
    if (approval) return approvalCard(approval, caller, refresh);
    // An approval that version 0.1 opened has only its question.
    const [card, errors] = [h("div.card.stack.approval"), errorLine()];
    const decide = (approved) =>
      once(card, errors, async () =>
        refresh(await post(path`runs/${id}/approve`, { question_id: question.id, approved })),
      );
    const buttons = h(
      "div.buttons",
      h("button.primary", { onclick: decide(true) }, "Approve"),
      h("button", { onclick: decide(false) }, "Reject"),
    );
    card.append(h("p.text", question.text), errors, buttons);
    return card;
  }

  const details = h(
    "details",
    { ontoggle: () => details.open && startFollowing() },
    h("summary", label),
    steps,
  );
  return {
    element: h("article.turn", notices, said, waits, outcome, h("footer", details, actions)),
    follow: startFollowing,
    show(next) {
      state = next;
      draw();
    },
  };
}

function content({ role, text, result, attachments = [], note }, isStructured) {
  const data = result ?? (isStructured ? parsedOrText(text) : text);
  const isCard = result != null && typeof result === "object" && typeof result.text !== "string";
  return [
    h("span.visually-hidden", role === "user" ? "You:" : "Agent:"),
    h(isCard ? "div.card" : "div.body", readable(data)),
    attachments.length > 0 &&
      h(
        "div.chips",
        attachments.map(({ name }) => h("span.chip", name)),
      ),
    note && h("small", note),
  ];
}

function statusNotice({ status, reason, retrying, questions }) {
  if (retrying)
    return h(
      "p.notice.warn",
      h("strong", "This is taking longer than usual"),
      h("span.text", retrying.reason),
    );
  if (!ENDINGS[status] && (!reason || questions.length)) return null;
  const tone = { failed: "bad", paused: "warn" }[status] ?? "plain";
  return h(
    `p.notice.${tone}`,
    h("strong", ENDINGS[status] ?? title(status)),
    reason && h("span.text", reason),
  );
}

function receipt({ writes }) {
  const heading = h("header.line", h("h2", "Receipt"), h("small", "From the record, not from the model"));
  return (
    writes.length > 0 && h("section.card.receipt", { "aria-label": "Receipt" }, heading, writeList(writes))
  );
}
