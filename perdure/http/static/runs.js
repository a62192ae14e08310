// The operator's list of runs. Its filters are in the address, so a list can be linked to.

import { get, path, query } from "./api.js";
import { h, update } from "./dom.js";
import { labelled } from "./fields.js";
import { time, title } from "./format.js";
import { poll } from "./live.js";
import { badge, empty, loading, problem } from "./widgets.js";

const PAGE = 50;
const STATUSES = ["running", "waiting", "paused", "retrying", "undoing", "succeeded", "failed", "cancelled"];
const WRITE_STATES = ["done", "unknown", "standing", "undone", "refused", "started", "rehearsed"];

export function runList({ agents, parameters, signal }) {
  const results = h("div.stack", loading());
  const filters = Object.fromEntries(parameters);

  async function load() {
    const asked = filters;
    const { status, since } = asked;
    const search = query({
      ...asked,
      ...(status === "retrying" && { status: null, retrying: true }),
      since: since && new Date(`${since}T00:00`).toISOString(),
      limit: PAGE,
    });
    const runs = await get(`runs${search}`);
    update(results, [runs, search], () => (runs.length ? [table(runs), older(runs, asked)] : nothing(asked)));
  }

  function apply(event) {
    event.preventDefault();
    for (const [name, value] of new FormData(form)) filters[name] = value.trim();
    delete filters.after;
    history.replaceState(null, "", `#/runs${query(filters)}`);
    refresh();
  }

  const input = (name, type) => h("input", { name, type, value: filters[name], autocomplete: "off" });
  const select = (name, values) =>
    h(
      "select",
      { name },
      h("option", { value: "" }, "Any"),
      values.map((value) => h("option", { value, selected: value === filters[name] }, title(value))),
    );
  const form = h(
    "form.filters",
    { role: "search", onchange: apply, onsubmit: apply },
    labelled("Status", select("status", STATUSES)),
    labelled(
      "Agent",
      select(
        "agent",
        agents.map((agent) => agent.name),
      ),
    ),
    labelled("Has a write that is", select("write_state", WRITE_STATES)),
    labelled("User", input("user", "text")),
    labelled("Session", input("session", "text")),
    labelled("Since", input("since", "date")),
  );
  const refresh = poll(signal, 10, load, (error, retry) =>
    update(results, error.message, () => problem(error, retry)),
  );
  return h(
    "div.page",
    h("header", h("h1", "Runs"), h("p.muted", "Every user's runs, newest first.")),
    form,
    results,
  );
}

function table(runs) {
  const row = (run) =>
    h(
      "tr",
      h("td", h("a.code", { href: path`#/runs/${run.id}` }, run.id)),
      h("td", badge(run.retrying ? "retrying" : run.status)),
      h("td", title(run.agent)),
      h("td", run.user),
      h("td.muted", tally(run.writes)),
      h("td.muted", time(run.created_at)),
    );
  const head = ["Run", "Status", "Agent", "User", "Writes", "Started"].map((name) =>
    h("th", { scope: "col" }, name),
  );
  return h("div.card.flush", h("table.runs", h("thead", h("tr", head)), h("tbody", runs.map(row))));
}

function tally(writes) {
  return Object.entries(Object.groupBy(writes, (write) => write.state))
    .map(([state, { length }]) => `${length} ${state}`)
    .join(", ");
}

function older(runs, filters) {
  return (
    runs.length === PAGE &&
    h(
      "div",
      h("a.button", { href: `#/runs${query({ ...filters, after: runs.at(-1).cursor })}` }, "Older runs"),
    )
  );
}

function nothing(filters) {
  if (query(filters)) return empty("No run matches", "", h("a", { href: "#/runs" }, "Clear the filters"));
  return empty(
    "No runs yet",
    "Each message to an agent starts one.",
    h("a", { href: "#/chat" }, "Start a chat"),
  );
}
