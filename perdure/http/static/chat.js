// The chat: the choice of an agent and of a conversation, around that conversation.

import { get, path, query } from "./api.js";
import { conversation } from "./conversation.js";
import { h, randomId, update } from "./dom.js";
import { labelled } from "./fields.js";
import { hasEnded, relative, title } from "./format.js";
import { poll } from "./live.js";
import { store, stored } from "./storage.js";
import { summary } from "./values.js";
import { badge, empty } from "./widgets.js";

let isChoosing = false; // arrow keys change the agent at each press, so its list must keep the focus

export function chat({ caller, agents, parts, signal }) {
  const [wanted, given] = parts[0] ? parts : (stored(`chat ${caller.user}`) ?? []);
  const agent = agents.find(({ name }) => name === wanted) ?? (!parts[0] && agents[0]);
  if (!agents.length)
    return empty("No agent is open to you", "Each of this app's agents needs a role that you lack.");
  if (!agent)
    return empty("There is no such agent for you", "", h("a", { href: "#/chat" }, "See the others"));
  const session = given || randomId();
  store(`chat ${caller.user}`, [agent.name, session]);
  history.replaceState(null, "", path`#/chat/${agent.name}/${session}`);

  const list = h("nav.sessions", { "aria-label": "Conversations" });
  const latest = new Map(); // each session's newest run

  function note(runs) {
    for (const run of runs.toReversed()) if (run.session) latest.set(run.session, run);
    const newest = [...latest.values()].sort((a, b) => new Date(b.created_at) - new Date(a.created_at));
    update(list, newest, () =>
      newest.length ? newest.map(link) : h("p.muted.small", "Your conversations will be listed here."),
    );
  }

  function link(run) {
    const asked = run.question?.kind === "approval" ? "A step needs approval" : run.question?.text;
    const text = asked || summary(run.result) || title(run.status);
    return h(
      "a",
      { href: path`#/chat/${agent.name}/${run.session}`, "aria-current": run.session === session && "page" },
      h("span.clipped", text),
      h("small.line", relative(run.created_at), !hasEnded(run) && badge(run.status)),
    );
  }

  const load = async () =>
    note(await get(`runs${query({ agent: agent.name, user: caller.user, limit: 100 })}`));
  poll(signal, 60, load, (error) => update(list, error.message, () => h("p.muted.small", error.message)));

  const choice = h(
    "select",
    { autofocus: isChoosing },
    agents.map(({ name }) => h("option", { value: name, selected: name === agent.name }, title(name))),
  );
  isChoosing = false;
  choice.addEventListener("change", () => {
    isChoosing = true;
    location.hash = path`#/chat/${choice.value}`;
  });
  const toggle = h("button.phone-only", { "aria-expanded": "false" }, "History");
  toggle.addEventListener("click", () => (toggle.ariaExpanded = toggle.ariaExpanded === "false"));
  const fresh = h("a.button", { href: path`#/chat/${agent.name}` }, "New chat");
  return h(
    "div.chat",
    h("aside", h("div.picker", labelled("Agent", choice), fresh, toggle), list),
    conversation({ caller, agent, session, signal, loaded: note }),
  );
}
