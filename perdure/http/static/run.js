// One run as an operator sees it.

import { get, path, query } from "./api.js";
import { h, update } from "./dom.js";
import { count, dollars, hasEnded, time, title } from "./format.js";
import { poll } from "./live.js";
import { operations } from "./operations.js";
import { transcript } from "./transcript.js";
import { argumentList, exact, facts, readable } from "./values.js";
import { badge, loading, problem, writeList } from "./widgets.js";

const section = (heading, ...content) =>
  h("section.card.stack", { "aria-label": heading }, h("h2", heading), content);

export function runDetails({ parts: [id], signal }) {
  const [head, notices, outcome, messages, side] = [
    "header.run-head",
    "div.stack",
    "div.stack.wide",
    "div",
    "div.stack.wide",
  ].map((tag) => h(tag));
  const body = h("div.stack.wide", loading());
  const columns = h("div.columns", h("div.stack.wide", outcome, messages), side);
  let withheld = false;
  let known;

  async function load() {
    const run = await get(path`runs/${id}/details`);
    update(body, "run", () => [head, notices, columns]);
    update(head, [run.status, run.reason, run.writes, run.checkpoints], () => heading(run, refresh));
    update(notices, [run.status, run.reason, run.retrying, run.questions, run.unread], () => noticesOf(run));
    update(outcome, [run.result, run.writes, run.approvals], () => [
      run.result != null && section("Result", h("div", readable(run.result))),
      section(
        "Writes",
        run.writes.length
          ? writeList(run.writes, writeDetails)
          : h("p.muted", "This run has made no writes."),
      ),
      run.approvals.length > 0 && section("Approvals", h("ul.writes", run.approvals.map(approval))),
    ]);
    update(side, run, () => [about(run), cost(run)]);

    const state = JSON.stringify([run, withheld]);
    if (state === known) return;
    const told = await get(path`runs/${id}/transcript` + query({ withheld }));
    known = state;
    const reveal = !withheld && (() => refresh((withheld = true)));
    update(messages, [told, withheld], () => section("Transcript", transcript(told, reveal)));
  }

  const refresh = poll(signal, 3, load, (error, retry) =>
    update(body, error.message, () => problem(error, retry)),
  );
  return h("div.page", h("a.back", { href: "#/runs" }, "← All runs"), body);
}

function heading(run, refresh) {
  const link =
    /^https?:\/\//.test(run.url) &&
    h("a.button", { href: run.url, target: "_blank", rel: "noreferrer" }, "Open in Temporal ↗");
  return [
    h("div", h("div.line", h("h1", title(run.agent)), badge(run.status)), h("p.code.muted", run.id)),
    h("div.buttons", operations(run, refresh), link),
  ];
}

function noticesOf(run) {
  const notice = (tone, label, text) => h(`p.notice.${tone}`, h("strong", label), h("span.text", text));
  const asked = (question) => (question.role ? `Waits for ${question.role}` : `Waits for ${run.user}`);
  return [
    run.reason &&
      notice(["failed", "paused"].includes(run.status) ? "bad" : "plain", title(run.status), run.reason),
    run.retrying && notice("warn", "Retrying", run.retrying.reason),
    run.questions.map((question) => notice("warn", asked(question), question.text)),
    run.unread.map((text) => notice("plain", hasEnded(run) ? "Never read" : "Not yet read", text)),
  ];
}

function writeDetails(write) {
  const result = write.result != null && h("details", h("summary", "Result"), exact(write.result));
  return [
    h("p.muted.small", `Step ${write.step}`, write.approved_by && ` · approved by ${write.approved_by}`),
    result,
  ];
}

function approval(each) {
  const who = each.decided_by ? `Decided by ${each.decided_by}` : `For ${each.role ?? each.user} to decide`;
  const isEdited =
    each.approved_arguments && JSON.stringify(each.approved_arguments) !== JSON.stringify(each.arguments);
  return h(
    "li",
    h("div.line", h("strong", title(each.tool)), badge(each.state)),
    argumentList(each.arguments),
    isEdited && [h("p.small", "Changed to"), argumentList(each.approved_arguments)],
    h(
      "p.muted.small.text",
      `${who} · `,
      time(each.ended_at ?? each.opened_at),
      each.reason && ` · ${each.reason}`,
    ),
  );
}

function about(run) {
  const filter = (name, text) =>
    text && h("a", { href: `#/runs${query({ user: run.user, [name]: text })}` }, text);
  return section(
    "Details",
    facts([
      ["Handed to", run.handed_to && title(run.handed_to)],
      ["User", filter("user", run.user)],
      ["Session", filter("session", run.session)],
      ["Started", time(run.created_at)],
      ["Sleeps until", run.sleeps_until && time(run.sleeps_until)],
      ["Rehearsal", run.is_rehearsal && "It calls no write tool."],
      ...Object.entries(run.metadata),
    ]),
  );
}

function cost(run) {
  const line = ({ calls, dollars: amount }) => `${dollars(amount)} · ${count(calls, "call")}`;
  return section(
    "Cost",
    h(
      "div",
      h("p.figure", dollars(run.cost.dollars)),
      h("p.muted.small", `${count(run.cost.calls, "model call")} · ${count(run.cost.tokens, "token")}`),
    ),
    facts([
      ...Object.entries(run.cost_by_node).map(([node, each]) => [node, line(each)]),
      ["Session", run.session_cost && line(run.session_cost)],
    ]),
  );
}
