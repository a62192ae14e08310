// One session: its turns, and the form for the next message. All that it shows is read from the server.

import { get, path, query } from "./api.js";
import { composer } from "./composer.js";
import { arrange, fill, h, update } from "./dom.js";
import { hasEnded, title } from "./format.js";
import { poll } from "./live.js";
import { turn } from "./turn.js";
import { empty, loading, problem } from "./widgets.js";

const TURNS = 50;
const MOST_TURNS = 200;

export function conversation({ caller, agent, session, signal, loaded }) {
  const url = path`agents/${agent.name}/sessions/${session}/messages`;
  const [top, foot] = [h("div", loading()), h("div.dock")];
  const log = h("div.turns", { role: "log", "aria-label": "Messages" });
  const scroller = h("div.thread", top, log);
  const turns = new Map();
  const noticed = new Map(); // by a notice's text, the one turn that shows it
  let [limit, schema, form] = [TURNS];

  async function load() {
    schema ??= await get(path`agents/${agent.name}/schema`);
    // In this order, a run that has ended never lacks its last message.
    const runs = await get(`runs${query({ session, user: caller.user, limit })}`);
    const askedAt = performance.now();
    const messages = runs.length ? await get(url + query({ turns: limit })) : [];
    const isAsked = runs.some((run) => run.questions.some(({ kind, role }) => kind === "approval" && !role));
    const approvals = isAsked ? await get(`approvals${query({ user: caller.user, limit: 200 })}`) : [];
    if (signal.aborted) return;

    const oldestFirst = runs.toReversed();
    const open = oldestFirst.find((run) => run.questions.length) ?? oldestFirst.find((run) => !hasEnded(run));
    for (const run of oldestFirst) {
      if (!turns.has(run.id))
        turns.set(run.id, turn({ id: run.id, caller, schema, signal, refresh, noticed }));
      const own = (each) => each.run === run.id;
      turns
        .get(run.id)
        .show({ run, messages: messages.filter(own), approvals: approvals.filter(own), askedAt });
    }
    turns.get((open ?? runs[0])?.id)?.follow();
    arrange(
      log,
      oldestFirst.map((run) => turns.get(run.id).element),
    );
    update(top, [runs.length > 0, runs.length === limit, limit], () =>
      runs.length
        ? earlier(runs)
        : empty(title(agent.name), agent.description || "Write a message to begin."),
    );
    if (!form) {
      form = composer({ url, name: `draft ${caller.user} ${url}`, schema: schema.input, sent });
      fill(foot, form.element);
      form.show(open);
      if (document.activeElement.matches("main")) form.focus();
    }
    form.show(open);
    loaded(runs);
  }

  function earlier(runs) {
    if (runs.length < limit) return null;
    if (limit === MOST_TURNS) return h("p.muted.small", `Only the last ${MOST_TURNS} turns are shown.`);
    return h("button", { onclick: () => refresh((limit = MOST_TURNS)) }, "Show earlier messages");
  }

  // It follows new text only while the reader is at the end.
  let isAtEnd = true;
  let lastTop = 0;
  scroller.addEventListener("scroll", () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    isAtEnd = scrollHeight - scrollTop - clientHeight < 40 || (isAtEnd && scrollTop >= lastTop);
    lastTop = scrollTop;
  });
  const observer = new ResizeObserver(() => isAtEnd && scroller.scrollTo(0, scroller.scrollHeight));
  for (const element of [log, scroller]) observer.observe(element);
  const sent = () => refresh((isAtEnd = true));

  const refresh = poll(signal, 20, load, (error, retry) => {
    update(top, error.message, () => problem(error, retry));
    isAtEnd = false;
    scroller.scrollTo(0, 0);
  });
  return h(
    "section.conversation",
    { "aria-label": `Chat with ${title(agent.name)}` },
    h("h1.visually-hidden", title(agent.name)),
    scroller,
    foot,
  );
}
